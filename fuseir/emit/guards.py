"""Python that stops a program under the nvFuser releases that would get it wrong."""

import json
import textwrap
from collections.abc import Sequence

from fuseir.releases.versions import Affected


def guard_lines(version: str, ranges: Sequence[Affected]) -> list[str]:
    """Statements that raise in an affected release. `version` is an expression that gives its label."""
    lines = [
        f'number, _, commit = str({version}).partition("+git")',
        'release = tuple(int(part) for part in number.partition("+")[0].split(".")[:3])',
    ]
    for low, high, sound_commits, reason in ranges:
        tests = [f"{f'{low} <= ' if low else ''}release{f' <= {high}' if high else ''}"] if low or high else []
        if sound_commits:
            listed = textwrap.wrap(" ".join(sound_commits), 104)
            lines += ["sound_commits = (", *(f'    "{part} "' for part in listed), ").split()"]
            tests.append("commit[:7] not in sound_commits")
        lines += [
            f"if {' and '.join(tests) or True}:",
            "    raise RuntimeError(",
            f'        f"nvFuser {{{version}}}"',
            *(f"        {json.dumps(part)}" for part in textwrap.wrap(f" {reason}", 104, drop_whitespace=False)),
            "    )",
        ]
    return lines


def script_preamble(ranges: Sequence[Affected], module: str) -> list[str]:
    """The guard of a script whose nvFuser is `module`. It is empty if no release is affected."""
    comment = "# Some releases get this fusion wrong and say nothing. A version looks like 0.2.7+git59a951f."
    return [f"import {module}", "", comment, *guard_lines(f"{module}.version()", ranges)] if ranges else []


def refusing_function(ranges: Sequence[Affected], direct: bool) -> str:
    """A guard to paste into any program. With `direct`, it tries the direct API first."""
    first, second = ("nvfuser_direct as nvfuser", "nvfuser") if direct else ("nvfuser", "nvfuser_direct as nvfuser")
    body = ["try:", f"    import {first}", "except ImportError:", f"    import {second}"]
    body += guard_lines("nvfuser.__version__", ranges)
    lines = ["def refuse_affected_nvfuser():", *(f"    {line}" for line in body), "", "", "refuse_affected_nvfuser()"]
    return "\n".join(lines) + "\n"
