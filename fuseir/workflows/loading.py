"""From a selection to the fusion that a workflow works on."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from fuseir.diagnostics import Diagnostic, FuseirError, first_error
from fuseir.ir import Example, Fusion
from fuseir.read import iter_fusions
from fuseir.read.source import text_chunks
from fuseir.workflows.options import Executing, Listener, Selection, located_in

if TYPE_CHECKING:
    from fuseir.analysis.sizes import Sized
    from fuseir.probe.trial import Trial

NOT_READ = (
    *("unread-statement", "unknown-op", "unread-script", "garbled", "cut-off"),
    *("script-failed", "script-timeout", "missing-module", "unfinished-definition", "never-defined", "bad-call"),
    *("no-outputs", "elided", "script-syntax"),
)
"""The codes which say that a fusion, or a part of one, is missing from what was read."""
_OPEN_INPUTS = "the inputs depend on"
"""How the reader begins its warning of inputs that it does not know. The user's own make that moot."""
_OPEN_ELEMENTS = "an input's elements depend on"
"""The same for their values, which the user's tensors replace in the first call only."""


class Loaded(NamedTuple):
    fusion: Fusion
    source: str
    """The name to give in diagnostics."""
    tensors: list[Any] | None
    """The actual inputs, if the user gave them."""

    def prepared(self, listener: Listener) -> Sized:
        """The fusion, validated and sized. Says what had to be assumed or picked."""
        from fuseir.analysis.caveats import prepare

        with located_in(self.source):
            return prepare(self.fusion, lambda found: listener.say(found, self.source))

    def trial(self, api: str | None, listener: Listener) -> Trial:
        from fuseir.probe.trial import Trial

        return Trial(self.prepared(listener), api, self.tensors, lambda found: listener.say(found, self.source))


class _Supplied(Mapping[str | int, Example]):
    """The user's inputs by name and by position, for a script that leaves its own open. They are read on demand."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    @cached_property
    def _examples(self) -> dict[str | int, Example]:
        selection = self._selection
        given = read_inputs(selection.inputs)[0] if selection.inputs else ()
        examples: dict[str | int, Example] = {}
        examples.update(enumerate(given if selection.tensors is None else _described(selection.tensors)[0]))
        for name, _, sizes in (text.partition("=") for text in selection.shapes or ()):
            # `select` says what is wrong with one that is not sizes.
            examples[name.strip()] = Example(tuple(map(int, re.findall("[0-9]{1,18}", sizes))))
        return examples

    def __getitem__(self, key: str | int) -> Example:
        return self._examples[key]

    def __iter__(self) -> Iterator[str | int]:
        return iter(self._examples)

    def __len__(self) -> int:
        return len(self._examples)

    def __bool__(self) -> bool:
        return True


def standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.isatty():
        raise FuseirError("empty-input", "no input: name a file, or pipe a dump in")
    return sys.stdin.buffer


def stream_fusions(
    selection: Selection, said: list[Diagnostic], listener: Listener, opened: IO[bytes] | None = None
) -> Iterator[Fusion]:
    """Yield every fusion of the selection's file, as it is read. `opened` is that file, if the caller has it open."""
    file, content = selection.file, selection.content
    if not selection.executing.execute and selection.executing != Executing():
        raise FuseirError("bad-usage", "--execute-args, --execute-timeout and --execute-gpu go with --execute")
    if isinstance(content, Fusion):
        yield content
        return
    source: str | IO[bytes] = opened or file
    if content is not None:
        source = io.BytesIO(content.encode(errors="replace"))
    elif file == "-" and opened is None:
        source = standard_input()
    if selection.executing.execute:
        from fuseir.workflows.executing import executed_fusions

        with located_in(file):
            yield from executed_fusions(selection, source, said)
        return
    size = os.path.getsize(file) if content is None and file != "-" and os.path.isfile(file) else None
    with located_in(file), listener.reading(file, size) as progress:
        yield from iter_fusions(source, said, progress, _Supplied(selection))


def _described(tensors: Sequence[Any]) -> tuple[tuple[Example, ...], list[Any]]:
    from fuseir.analysis.reference.inputs import describe, flattened

    # Saving tensors usually moves them to the CPU, so their device says nothing.
    return tuple(example._replace(device=None) for example in describe(tensors)), flattened(tensors)


def read_inputs(path: Path, said: list[Diagnostic] | None = None) -> tuple[tuple[Example, ...], list[Any] | None]:
    """The description of each input, and the inputs themselves if the file holds them."""
    with located_in(str(path)):
        if path.suffix in (".pt", ".pth"):
            from fuseir.analysis.reference.inputs import load_inputs

            return _described(load_inputs(path))
        from fuseir.read.examples import read_examples
        from fuseir.read.json import load_json

        try:
            with path.open("rb") as stream:
                return read_examples(load_json("".join(text_chunks(stream))), said), None
        except OSError as failure:
            raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None


def select(fusions: Sequence[Fusion], selection: Selection, said: list[Diagnostic]) -> Loaded:
    """The fusion or segment that is meant, with the user's facts."""
    from fuseir.workflows.select import choose
    from fuseir.workflows.select.facts import with_aliases, with_examples, with_fills, with_permutations, with_shapes

    examples, tensors = read_inputs(selection.inputs, said) if selection.inputs else (None, None)
    if selection.tensors is not None:
        examples, tensors = _described(selection.tensors)
    shapes = selection.shapes or ()
    tensors = None if shapes else tensors
    with located_in(selection.file):
        fusion = choose(fusions, selection.fusion, selection.segment is not None, said)
        if examples is not None:
            moot = (_OPEN_INPUTS, _OPEN_ELEMENTS) if tensors and len(fusion.executions) < 2 else _OPEN_INPUTS
            kept = (one for one in fusion.diagnostics if not one.message.startswith(moot))
            fusion = fusion._replace(diagnostics=tuple(kept))
        said += [found for found in fusion.diagnostics if found.severity != "error"]
        fusion = with_permutations(with_fills(fusion, selection.fills or ()), selection.permutations or ())
        fusion = with_aliases(fusion, selection.aliases or ())
        if selection.segment is None:
            fusion = with_shapes(with_examples(fusion, examples, said), shapes, said)
        else:
            from fuseir.workflows.select.segment import sized_segment

            fusion, tensors = sized_segment(fusion, selection.segment, shapes, examples, tensors, said)
    return Loaded(fusion, selection.source, tensors)


def numbered(fusions: Sequence[Fusion], selection: Selection, said: list[Diagnostic]) -> tuple[int, Fusion]:
    """What `select` gives, with its number in the file."""
    from fuseir.workflows.select import position

    fusion = select(fusions, selection, said).fusion
    return position(fusions, selection.fusion, selection.segment is not None, []), fusion


def load(selection: Selection, listener: Listener, whole: bool = True) -> Loaded:
    """Read the file and pick the fusion. With `whole`, an error in it is raised."""
    said: list[Diagnostic] = []
    try:
        loaded = select(list(stream_fusions(selection, said, listener)), selection, said)
    finally:
        listener.say(said, selection.source)
    if whole and (failure := first_error(loaded.fusion.diagnostics)):
        raise FuseirError.of(failure, loaded.source)
    return loaded
