import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO, TYPE_CHECKING, Annotated

import typer

from fuseir.commands import errors, loading, options, writing
from fuseir.diagnostics import Diagnostic, FuseirError, note
from fuseir.words import count

if TYPE_CHECKING:
    from fuseir.ir import Fusion

_FOUND_AGAIN = ("undefined-value", "undefined-output", "defined-twice", "cycle", "unknown-op")
"""What the reader may say, and the checker works out for itself."""


@contextlib.contextmanager
def _opened(file: str) -> Iterator[IO[bytes]]:
    """The input as a stream that can be read again, to show lines from it."""
    import shutil
    import tempfile

    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise FuseirError("empty-input", "no input: name a file, or pipe a dump in")
    with contextlib.ExitStack() as stack:
        try:
            stream = sys.stdin.buffer if file == "-" else stack.enter_context(open(file, "rb"))
        except OSError as failure:
            raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None
        if file == "-" or not os.path.isfile(file):
            kept = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, kept)
            kept.seek(0)
            stream = kept
        yield stream


def _selected(fusions: Sequence["Fusion"], selection: options.Selection, said: list[Diagnostic]) -> list["Fusion"]:
    """Without --fusion or --segment, all of them. --alias and --permute then apply to each one that they fit."""
    from fuseir.read.context import with_context
    from fuseir.workflows.select.facts import with_aliases, with_permutations

    if selection.fusion is not None or selection.segment is not None:
        return [loading.select(fusions, selection, said).fusion]
    has_script = any(fusion.stage == "script" for fusion in fusions)
    chosen, refusals = [], []
    for at, fusion in enumerate(fusions):
        fusion = with_context(fusions, at) if has_script else fusion
        try:
            fusion = with_aliases(with_permutations(fusion, selection.permutations or ()), selection.aliases or ())
        except FuseirError as refusal:
            refusals.append(refusal)
        chosen.append(fusion)
    if len(refusals) == len(fusions):
        raise refusals[0]
    return chosen


def _unreadable(fusion: "Fusion") -> list[Diagnostic]:
    """The errors that mean that the text was not read whole, so that a finding could be a false alarm."""
    unread = {found.values for found in fusion.diagnostics if found.code == "unread-statement"}
    errors = (found for found in fusion.diagnostics if found.severity == "error")
    return [found for found in errors if found.code not in _FOUND_AGAIN or found.values in unread]


def _findings(fusions: Sequence["Fusion"], release: str | None) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """What the checks find, and why some fusions could not be checked."""
    from fuseir.analysis.check.checker import check

    found: dict[Diagnostic, None] = {}
    unreadable: dict[Diagnostic, None] = {}
    seen = set()
    for fusion in fusions:
        # Repeats of a fusion in a log share their ops.
        if (key := (id(fusion.ops), fusion.outputs)) in seen:
            continue
        seen.add(key)
        if errors := _unreadable(fusion):
            unreadable.update(dict.fromkeys(errors))
            continue
        found.update(dict.fromkeys(check(fusion, release or _stated_release(fusion))))
        found.update(
            dict.fromkeys(one._replace(severity="note") for one in fusion.diagnostics if one.code not in _FOUND_AGAIN)
        )
    return list(found), list(unreadable)


def _stated_release(fusion: "Fusion") -> str | None:
    """A repro script says which release printed it."""
    import re

    return (
        fusion.release if re.fullmatch(r"\d{1,4}(\.\d{1,4}){2}(\+git[0-9a-f]{7,40})?", fusion.release or "") else None
    )


def _show(stream: IO[bytes], source: str, found: list[Diagnostic]) -> None:
    from fuseir.read.source import text_chunks
    from fuseir.report.check import shortened, show_findings, statements

    shown, left_out = shortened(found)
    stream.seek(0)
    chunks = text_chunks(stream)
    head = next(chunks, "")
    # In fuseir's JSON, lines are those of the text that it was made from.
    is_json = head.lstrip().startswith("{") and '"version"' in head[:200]
    show_findings(shown, left_out, source, {} if is_json else statements(chain([head], chunks), shown))


def check(
    file: options.File = "-",
    nvfuser: Annotated[
        str | None,
        typer.Option(metavar="RELEASE", help="Also report what this release is known to get wrong. Installs nothing."),
    ] = None,
    as_json: options.AsJson = False,
    fusion: options.FusionNumber = None,
    segment: options.SegmentNumber = None,
    permute: options.Permutations = None,
    alias: options.Aliases = None,
) -> None:
    """Find broken IR, outputs that alias by accident and known miscompilations, in every fusion of a file.

    Example: fuseir check model.log --nvfuser 0.2.6
    """
    from fuseir.read import iter_fusions
    from fuseir.report.check import tally
    from fuseir.report.terminal import reading_progress

    if nvfuser is not None:
        from fuseir.releases.spec import period_of

        period_of(nvfuser)
    said: list[Diagnostic] = []
    with errors.located_in(file), _opened(file) as stream:
        with reading_progress(file, os.fstat(stream.fileno()).st_size) as progress:
            fusions = list(iter_fusions(stream, said, progress))
        fusions = _selected(
            fusions, options.Selection(file, fusion, segment, permutations=permute, aliases=alias), said
        )
        found, unreadable = _findings(fusions, nvfuser)
        notes = (note(one.code, one.message, one.line) for one in said if one.code not in _FOUND_AGAIN)
        everything = list(dict.fromkeys([*unreadable, *found, *notes]))
        if as_json:
            writing.write_json({"diagnostics": [one.to_json() for one in everything]})
        if unreadable or not as_json:
            _show(stream, errors.source_name(file), unreadable if as_json else everything)
    if not as_json:
        writing.write(f"{count(len(fusions), 'fusion')}: {tally(everything) or 'no faults found'}\n", None)
    if tally(found) or unreadable:
        raise typer.Exit(1 if tally(found) else 2)
