"""From a command's options to the fusion that it works on."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fuseir.commands.errors import located_in, source_name
from fuseir.commands.options import ApiChoice, Selection
from fuseir.diagnostics import Diagnostic, FuseirError, note
from fuseir.report.terminal import reading_progress, say

if TYPE_CHECKING:
    from fuseir.analysis.sizes import Sizes
    from fuseir.ir import Example, Fusion
    from fuseir.ops.target import Target


class Loaded(NamedTuple):
    fusion: Fusion
    source: str
    """The name to give in diagnostics."""
    tensors: list[Any] | None
    """The actual inputs, if `--inputs` named a .pt file."""


def stream_fusions(file: str, said: list[Diagnostic]) -> Iterator[Fusion]:
    from fuseir.read import iter_fusions

    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise FuseirError("empty-input", "no input: name a file, or pipe a dump in")
    size = os.path.getsize(file) if file != "-" and os.path.isfile(file) else None
    with located_in(file), reading_progress(file, size) as progress:
        yield from iter_fusions(sys.stdin.buffer if file == "-" else file, said, progress)


def read_inputs(path: Path) -> tuple[tuple[Example, ...], list[Any] | None]:
    """The description of each input, and the inputs themselves if the file holds them."""
    with located_in(str(path)):
        if path.suffix in (".pt", ".pth"):
            from fuseir.analysis.reference.inputs import describe, load_inputs

            tensors = load_inputs(path)
            # Saving tensors usually moves them to the CPU, so their device says nothing.
            return tuple(example._replace(device=None) for example in describe(tensors)), tensors
        from fuseir.read.examples import read_examples
        from fuseir.read.json import load_json
        from fuseir.read.source import text_chunks

        try:
            with path.open("rb") as stream:
                return read_examples(load_json("".join(text_chunks(stream)))), None
        except OSError as failure:
            raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None


def select(fusions: Sequence[Fusion], selection: Selection, said: list[Diagnostic]) -> Loaded:
    from fuseir.workflows.select import pick

    examples, tensors = read_inputs(selection.inputs) if selection.inputs else (None, None)
    with located_in(selection.file):
        fusion, tensors = pick(
            fusions,
            said,
            index=selection.fusion,
            segment=selection.segment,
            shapes=selection.shapes or (),
            fills=selection.fills or (),
            permutations=selection.permutations or (),
            aliases=selection.aliases or (),
            examples=examples,
            tensors=tensors,
        )
    return Loaded(fusion, source_name(selection.file), tensors)


def load(selection: Selection) -> Loaded:
    """Read the file and pick the fusion. An error in it is raised."""
    said: list[Diagnostic] = []
    try:
        loaded = select(list(stream_fusions(selection.file, said)), selection, said)
    finally:
        say(said, source_name(selection.file))
    for found in loaded.fusion.diagnostics:
        if found.severity == "error":
            raise FuseirError(found.code, found.message, found.line, loaded.source)
    return loaded


def prepare(fusion: Fusion, source: str) -> tuple[Fusion, Sizes]:
    """The usable fusion with complete examples, and its sizes. Says what had to be assumed or picked."""
    from fuseir.analysis.check.axes import lost_faults
    from fuseir.analysis.validate import assumptions
    from fuseir.emit.script import scriptable

    with located_in(source):
        fusion, sizes = scriptable(fusion)
    say([*lost_faults(fusion), *assumptions(fusion), *sizes.diagnostics], source)
    return fusion._replace(examples=sizes.examples), sizes


def target_for(api: ApiChoice, fusion: Fusion) -> Target:
    from importlib.util import find_spec

    from fuseir.ops.target import Target

    if api is not ApiChoice.auto:
        return Target(api.value)
    # Early builds of the direct API lack ops, so the legacy one is the safer where both are installed.
    if find_spec("nvfuser") is not None:
        return Target("legacy")
    if not fusion.style.typed or fusion.style.spaced:
        say([note("old-release", "this dump is from a release with only the legacy API; --api legacy writes for that")])
    return Target("direct")
