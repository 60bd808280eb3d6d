from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import options, writing
from fuseir.diagnostics import Diagnostic, note
from fuseir.report.terminal import Terminal, say
from fuseir.workflows.options import Selection, located_in, source_name

if TYPE_CHECKING:
    from fuseir.ir import Example

_LARGEST_TYPE_LIST = 1 << 20


def _given(path: Path, said: list[Diagnostic]) -> list["Example"]:
    from fuseir.workflows.loading import read_inputs

    examples, tensors = read_inputs(path)
    if tensors is not None:
        said.append(
            note("guard-unchecked", "saving moves tensors between devices, so those of a .pt file are not checked")
        )
    return list(examples)


def _types_in(file: str) -> str | None:
    """The file's text, if it lists TorchScript types and not a fusion."""
    import io
    import sys

    from fuseir.analysis.guard.torchscript import looks_like_types

    try:
        if file == "-" and sys.stdin is not None and not sys.stdin.isatty():
            data = sys.stdin.buffer.read()
            sys.stdin = io.TextIOWrapper(io.BytesIO(data))
        elif Path(file).is_file() and Path(file).stat().st_size <= _LARGEST_TYPE_LIST:
            data = Path(file).read_bytes()
        else:
            return None
    except OSError:
        return None
    text = data[:_LARGEST_TYPE_LIST].decode("utf-8-sig", "replace")
    return text if looks_like_types(text) else None


def guard(
    inputs: Annotated[Path, typer.Option("--inputs", metavar="PATH", help="The inputs, in a .pt or .json file.")],
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE", help="A dump, a script, fuseir's JSON or TorchScript types. `-` is standard input."
        ),
    ] = None,
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE", help="An input's type as TorchScript prints it, in order. FILE is then optional."),
    ] = None,
    no_grad: Annotated[bool, typer.Option("--no-grad", help="Grad mode is off, so no tensor requires grad.")] = False,
    as_json: options.AsJson = False,
    fusion: options.FusionNumber = None,
    segment: options.SegmentNumber = None,
    permute: options.Permutations = None,
) -> None:
    """Say whether inputs fit a fusion, and name every mismatch.

    Example: fuseir guard repro.py --inputs batch.pt --no-grad
    """
    from fuseir.analysis.guard.mismatches import fusion_mismatches, type_mismatches
    from fuseir.analysis.guard.torchscript import read_types
    from fuseir.report.check import tally
    from fuseir.workflows.loading import load

    notes: list[Diagnostic] = []
    given = _given(inputs, notes)
    found: list[Diagnostic] = []
    if expect:
        found += type_mismatches([one for text in expect for one in read_types(text)], given, not no_grad)
    file = file if expect else file or "-"
    if file is not None:
        with located_in(file):
            if (text := _types_in(file)) is not None:
                found += type_mismatches(read_types(text), given, not no_grad)
            else:
                chosen = load(Selection(file, fusion, segment, permutations=permute), Terminal()).fusion
                # --expect has the last word on requires_grad, which is no part of a fusion.
                found += fusion_mismatches(chosen._replace(examples=()) if expect else chosen, given, not no_grad)
    found = list(dict.fromkeys([*found, *notes]))
    if as_json:
        writing.write_json({"diagnostics": [one.to_json() for one in found]})
    else:
        for one in found:
            say([one], file and source_name(file))
        writing.write(f"the inputs do not fit: {tally(found)}\n" if tally(found) else "the inputs fit\n", None)
    if tally(found):
        raise typer.Exit(1)
