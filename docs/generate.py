"""Writes the pages that follow from the code: python docs/generate.py. A test fails when they are out of date."""

import inspect
import re
from pathlib import Path

import typer.main

from fuseir.cli import app
from fuseir.frontend import CALLS
from fuseir.ops import SPECS
from fuseir.ops.copies import cast_dtypes
from fuseir.ops.spec import Unsupported, printed_name

HERE = Path(__file__).parent
MARK = "<!-- The rest is written by docs/generate.py. -->\n"


def cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def ops():
    lines = [
        "## Ops",
        "",
        "| family | kind | printed as | refused by `run --on torch` | refused by `emit` |",
        "|---|---|---|---|---|",
    ]
    for spec in SPECS.values():
        names = dict.fromkeys(printed_name(name) for form in spec.forms for name in form.names if name)
        if spec.kind == "cast":
            names = filter(cast_dtypes, ("__to_float", "__half2float", "(float)"))
        refusals = (part.reason if isinstance(part, Unsupported) else "" for part in (spec.reference, spec.emit))
        lines.append(f"| {spec.family} | `{spec.kind}` | {cell(code(names))} | {' | '.join(refusals)} |")
    return [*lines, "", "## Calls that a script may make", "", code(sorted(CALLS)) + "."]


def command(name, found):
    if hasattr(found, "commands"):
        return [line for part, inner in found.commands.items() for line in command(f"{name} {part}", inner)]
    arguments = [parameter for parameter in found.params if parameter.param_type_name == "argument"]
    usage = " ".join([name, *(argument.metavar or argument.name.upper() for argument in arguments)])
    about, *examples = re.split(r"\n\s*Examples?: ", inspect.cleandoc(found.help))
    lines = [
        f"## `{usage}`",
        "",
        about.strip(),
        "",
        "```sh",
        *map(str.strip, examples),
        "```",
        "",
        "| | |",
        "|---|---|",
    ]
    shared = []
    for parameter in sorted(found.params, key=lambda one: one not in arguments):
        if parameter in arguments:
            lines.append(f"| `{cell(parameter.metavar or parameter.name.upper())}` | {cell(parameter.help or '')} |")
        elif parameter.opts[0] in SHARED:
            shared.append(parameter.opts[0])
        elif not parameter.hidden:
            value = (
                "" if parameter.is_flag else parameter.metavar or "|".join(getattr(parameter.type, "choices", ["N"]))
            )
            default = getattr(parameter.default, "value", parameter.default)
            told = f"{parameter.help or ''}{f' Default: {default}.' if default and not parameter.is_flag else ''}"
            lines.append(f"| `{cell(' '.join([', '.join(parameter.opts), value]))}` | {cell(told)} |")
    return [*lines, *(["", f"Also {code(shared)}."] if shared else []), ""]


SHARED = ("--fusion", "--segment", "--inputs", "--shape", "--fill", "--permute", "--alias")


def pages():
    made = {"ops.md": ops(), "commands.md": command("fuseir", typer.main.get_command(app))}
    return {
        HERE / name: (HERE / name).read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines).rstrip() + "\n"
        for name, lines in made.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
