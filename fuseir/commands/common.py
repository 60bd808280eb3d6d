"""The options, the loading and the output that commands share."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, cast

import typer

from fuseir.diagnostics import Diagnostic, FuseirError, note
from fuseir.files import write_atomically
from fuseir.report.terminal import reading_progress, say

if TYPE_CHECKING:
    from fuseir.ir import Example, Fusion
    from fuseir.ops.target import Target
    from fuseir.sizes import Sizes

Command = TypeVar("Command", bound=Callable[..., Any])
_WHICH, _FACTS = "Which fusion", "What a dump leaves out"


class ApiChoice(str, Enum):
    auto = "auto"
    direct = "direct"
    legacy = "legacy"


File = Annotated[
    str, typer.Argument(metavar="FILE", help="A dump, a log, a repro script or fuseir's JSON. `-` is standard input.")
]
OutputPath = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="PATH", help="Write here, not to standard output.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
Api = Annotated[
    ApiChoice,
    typer.Option(help="nvFuser's Python API. `auto` is the one that the release at hand has, or else direct."),
]
FusionNumber = Annotated[
    int | None, typer.Option("--fusion", metavar="N", help="Which fusion of a log, from 0.", rich_help_panel=_WHICH)
]
SegmentNumber = Annotated[
    int | None,
    typer.Option(
        "--segment", metavar="N", help="Take one segment, from 0, as a fusion of its own.", rich_help_panel=_WHICH
    ),
]
InputsPath = Annotated[
    Path | None,
    typer.Option("--inputs", metavar="PATH", help="The inputs, in a .pt or .json file.", rich_help_panel=_FACTS),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="T0=2,5,10", help="An input's sizes, or a scalar's value.", rich_help_panel=_FACTS),
]
Fills = Annotated[
    list[str] | None,
    typer.Option(
        "--fill",
        metavar="T3=VALUE",
        help="A pad's fill value. With no name, that of every such pad.",
        rich_help_panel=_FACTS,
    ),
]
Permutations = Annotated[
    list[str] | None,
    typer.Option("--permute", metavar="T4=1,0,2", help="The order of a permute.", rich_help_panel=_FACTS),
]
Aliases = Annotated[
    list[str] | None,
    typer.Option("--alias", metavar="T5=T0", help="An output that updates an input in place.", rich_help_panel=_FACTS),
]


class Selection(NamedTuple):
    """The file, and the options that say which fusion in it is meant and what its text leaves out."""

    file: str = "-"
    fusion: int | None = None
    segment: int | None = None
    inputs: Path | None = None
    shapes: Sequence[str] | None = None
    fills: Sequence[str] | None = None
    permutations: Sequence[str] | None = None
    aliases: Sequence[str] | None = None


class Loaded(NamedTuple):
    fusion: Fusion
    source: str
    """The name to give in diagnostics."""
    tensors: list[Any] | None
    """The actual inputs, if `--inputs` named a .pt file."""


def source_name(file: str) -> str:
    return "<stdin>" if file == "-" else file


@contextlib.contextmanager
def located_in(file: str) -> Iterator[None]:
    """Errors raised in here are about this file."""
    try:
        yield
    except FuseirError as failure:
        failure.source = failure.source or source_name(file)
        raise


def _fail(diagnostic: Diagnostic, source: str | None) -> typer.Exit:
    say([diagnostic], source)
    return typer.Exit(2)


def reporting_errors(command: Command) -> Command:
    """Turn what a command raises into a message and an exit status."""

    @functools.wraps(command)
    def run(*args: Any, **options: Any) -> Any:
        try:
            try:
                return command(*args, **options)
            finally:
                sys.stdout.flush()
        except FuseirError as failure:
            about_file = failure.diagnostic.line is not None and isinstance(options.get("file"), str)
            raise _fail(
                failure.diagnostic, failure.source or (source_name(options["file"]) if about_file else None)
            ) from None
        except MemoryError:
            raise _fail(FuseirError("too-large", "ran out of memory").diagnostic, None) from None
        except OSError as failure:
            # Python flushes once more as it exits, and would complain again.
            with contextlib.suppress(OSError, ValueError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(failure, BrokenPipeError):
                raise typer.Exit(0) from None
            where = f"{failure.filename}: " if failure.filename else ""
            raise _fail(FuseirError("cannot-write", f"{where}{failure.strerror or failure}").diagnostic, None) from None

    return cast(Command, run)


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
            from fuseir.run.inputs import describe, load_inputs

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
    """`--inputs` describes the segment's own inputs, unless it has as many entries as only the whole fusion takes."""
    from fuseir import select as chosen

    examples, tensors = read_inputs(selection.inputs) if selection.inputs else (None, None)
    with located_in(selection.file):
        fusion = chosen.choose(fusions, selection.fusion, selection.segment is not None, said)
        said += [found for found in fusion.diagnostics if found.severity != "error"]
        fusion = chosen.with_fills(fusion, selection.fills or ())
        fusion = chosen.with_aliases(
            chosen.with_permutations(fusion, selection.permutations or ()), selection.aliases or ()
        )
        if selection.segment is not None:
            return _select_segment(fusion, selection, examples, tensors, said)
        fusion = chosen.with_shapes(_with_examples(fusion, examples), selection.shapes or ())
    return Loaded(fusion, source_name(selection.file), None if selection.shapes else tensors)


def _with_examples(fusion: Fusion, examples: tuple[Example, ...] | None) -> Fusion:
    if examples is not None and not examples and fusion.inputs:
        raise FuseirError("input-mismatch", f"the fusion takes {len(fusion.inputs)} inputs, but none were given")
    return fusion if examples is None else fusion._replace(examples=examples)


def _select_segment(
    whole: Fusion,
    selection: Selection,
    examples: tuple[Example, ...] | None,
    tensors: list[Any] | None,
    said: list[Diagnostic],
) -> Loaded:
    from fuseir import select as chosen

    assert selection.segment is not None
    names = {value.name for value in whole.inputs}
    shapes = selection.shapes or ()
    outer = [text for text in shapes if text.partition("=")[0].strip() in names]
    failure = None
    if examples is None or len(examples) == len(whole.inputs):
        try:
            sized = chosen.with_shapes(_with_examples(whole, examples), outer)
            part = chosen.with_shapes(
                chosen.segment_of(sized, selection.segment, said), [text for text in shapes if text not in outer]
            )
            return Loaded(
                part,
                source_name(selection.file),
                _boundary_values(sized, part, tensors) if tensors and not shapes else None,
            )
        except FuseirError as raised:
            if examples is None or raised.diagnostic.code != "input-mismatch":
                raise
            failure = raised
    part = chosen.segment_of(whole._replace(examples=()), selection.segment, [])
    if failure is not None and examples is not None and len(examples) != len(part.inputs):
        raise failure
    return Loaded(
        chosen.with_shapes(_with_examples(part, examples), shapes),
        source_name(selection.file),
        None if shapes else tensors,
    )


def _boundary_values(whole: Fusion, part: Fusion, tensors: list[Any]) -> list[Any]:
    """What a segment receives when the whole fusion gets these inputs."""
    from fuseir.ir import Output
    from fuseir.ir.graph import defined
    from fuseir.run.interpreter import evaluate

    known = {value.name: value for value in defined(whole)}
    given = dict(zip((value.name for value in whole.inputs), tensors, strict=True))
    made = [value.name for value in part.inputs if value.name not in given]
    if made:
        given |= zip(
            made,
            evaluate(whole._replace(outputs=tuple(Output(known[name]) for name in made)), tensors).outputs,
            strict=True,
        )
    return [given[value.name] for value in part.inputs]


def load(selection: Selection, *, tolerate: Sequence[str] = ()) -> Loaded:
    """Read the file and pick the fusion. An error in it is raised, unless its code is one to tolerate."""
    said: list[Diagnostic] = []
    try:
        loaded = select(list(stream_fusions(selection.file, said)), selection, said)
    finally:
        say(said, source_name(selection.file))
    for found in loaded.fusion.diagnostics:
        if found.severity == "error" and found.code not in tolerate:
            raise FuseirError(found.code, found.message, found.line, loaded.source)
    return loaded


def prepare(fusion: Fusion, source: str) -> tuple[Fusion, Sizes]:
    """The usable fusion with complete examples, and its sizes. Says what had to be assumed or picked."""
    from fuseir.check.axes import lost_faults
    from fuseir.check.usable import assumptions, usable
    from fuseir.sizes import solve

    with located_in(source):
        fusion = usable(fusion)
        sizes = solve(fusion)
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


def refuse_to_overwrite(path: Path | None, *sources: str | Path | None) -> None:
    for source in sources:
        with contextlib.suppress(OSError):
            if path is not None and source not in (None, "-") and path.is_file() and path.samefile(str(source)):
                raise FuseirError("would-overwrite", f"{path} is also an input; write the result to another file")


def write(text: str | Iterable[str], path: Path | None) -> None:
    """Pieces go to standard output as they come. A file appears whole or not at all."""
    pieces = [text] if isinstance(text, str) else text
    if path is not None and str(path) != "-":
        write_atomically(path, "".join(pieces))
        return
    for piece in pieces:
        sys.stdout.write(piece)
        sys.stdout.flush()


def write_json(report: Any, path: Path | None = None) -> None:
    write(json.dumps(report, indent=2) + "\n", path)
