"""Explains the compilations that a log holds, with no run."""

import contextlib
import io
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import IO

from fuseir.analysis.cuts import Segmentation, summaries
from fuseir.analysis.cuts.structure import origins_of
from fuseir.analysis.passes import passes_in
from fuseir.diagnostics import Diagnostic, FuseirError, first_error, note
from fuseir.explanations import Explanation
from fuseir.ir import Fusion
from fuseir.ir.graph import is_printed
from fuseir.read.attempts import read_attempts
from fuseir.read.context import compilations, with_contexts
from fuseir.read.source import numbered_lines
from fuseir.words import listing
from fuseir.workflows.loading import select, standard_input, stream_fusions
from fuseir.workflows.options import Listener, Selection, located_in
from fuseir.workflows.select import position

_HEADER_LINES = 2
"""How far above a stage's first line its header may be."""


class Transcript:
    """A file's fusions, and the text between them, which has the segmenter's log and the errors."""

    def __init__(self, fusions: Sequence[Fusion], stream: IO[bytes] | None) -> None:
        self.fusions, self._stream = fusions, stream
        self.compilations = compilations(fusions)
        """The positions of each one's stages."""

    def explained(self, selection: Selection, said: list[Diagnostic]) -> Explanation | None:
        """The compilation that the selection means. By default the last if it failed, or else the first with a cut.

        None if the file shows no segments, no passes and no fault.
        """
        if selection.fusion is not None:
            at = position(self.fusions, selection.fusion, False, said)
            candidates = [places for places in self.compilations if at in places]
        else:
            ranked = sorted(self.compilations, key=self._dullness)
            candidates = [*self.compilations[-1:], *ranked[:1]]
        if not candidates:
            return None
        places, remarks = candidates[0], list[Diagnostic]()
        found = self.explanation(places, selection, remarks)
        if found.blame is None and candidates[-1] != places:
            places, remarks = candidates[-1], []
            found = self.explanation(places, selection, remarks)
        if not (found.segments or found.passes or found.blame):
            return None
        said += remarks
        if selection.fusion is None and (others := self._others(places)):
            message = f"explaining fusion {places[-1]} and its stages; --fusion N picks {listing(others, 6)}"
            said.append(note("other-fusions", message, self.fusions[places[-1]].line))
        return found

    def explanation(
        self, places: Sequence[int], selection: Selection | None = None, said: list[Diagnostic] | None = None
    ) -> Explanation:
        """What the log shows of one compilation. `selection` has the user's facts about its last stage."""
        from fuseir.workflows.blame import blame_log

        scripts = [fusion for fusion in self.fusions if not is_printed(fusion)]
        stages = with_contexts([*(self.fusions[at] for at in places), *scripts])[: len(places)]
        last = stages[-1]
        if selection is not None and said is not None:
            last = select([last], selection._replace(fusion=None), said).fusion
            # A part that was cut off or garbled is no ground for a reason or a blame.
            if unread := first_error(last.diagnostics):
                said.append(unread._replace(severity="warning"))
        before, after = self._text_around(places)
        blame = blame_log(stages, after)
        found = Explanation(blame and "error", passes=passes_in(stages), blame=blame)
        if last.segments:
            origins = origins_of(stages, None)
            segmentation = Segmentation(last, read_attempts(before, last.worker), origins)
            found = found._replace(segments=summaries(last, segmentation.measure), cuts=segmentation.cuts())
        return found._replace(stages=tuple(stages))

    def _dullness(self, places: Sequence[int]) -> tuple[bool, ...]:
        stages = [self.fusions[at] for at in places]
        has_passes = any(stage.stage.startswith("after:") for stage in stages)
        return len(stages[-1].segments) < 2, not stages[-1].segments, not has_passes

    def _others(self, places: Sequence[int]) -> list[str]:
        """The last stage of each other compilation that has something to explain, without repeats."""
        ends = {
            id(self.fusions[one[-1]].ops): one[-1] for one in self.compilations[::-1] if not all(self._dullness(one))
        }
        ends.pop(id(self.fusions[places[-1]].ops), None)
        return list(map(str, sorted(ends.values())))

    def _text_around(self, places: Sequence[int]) -> tuple[list[str], str]:
        """The lines that led to a compilation's last stage, and the text from its first to its worker's next."""
        first, last = self.fusions[places[0]], self.fusions[places[-1]]
        if self._stream is None or first.line is None or last.line is None:
            return [], ""
        own = [(self.fusions[one[0]], self.fusions[one[-1]]) for one in self.compilations]
        # A scheduled kernel, printed with no header, belongs to the compilation before it.
        spans = [(a.line or 0, b.line or 0) for a, b in own if a.worker == first.worker and b.stage != "scheduled"]
        start = max((end for _, end in spans if end < first.line), default=0)
        stop = min((begin for begin, _ in spans if begin > last.line), default=float("inf"))
        self._stream.seek(0)
        lines = [
            pair for pair in takewhile(lambda pair: pair[0] < stop, numbered_lines(self._stream)) if pair[0] > start
        ]
        before = [line for number, line in lines if number < last.line]
        return before, "\n".join(line for number, line in lines if number >= first.line - _HEADER_LINES)


@contextlib.contextmanager
def transcript_of(selection: Selection, said: list[Diagnostic], listener: Listener) -> Iterator[Transcript]:
    with located_in(selection.file), _seekable(selection) as stream:
        read: list[Diagnostic] = []
        try:
            fusions = list(stream_fusions(selection, read, listener, stream))
        finally:
            # The statements that the segmenter quotes are read here.
            said += [found for found in read if found.code != "stray-statements"]
        yield Transcript(fusions, stream)


@contextlib.contextmanager
def _seekable(selection: Selection) -> Iterator[IO[bytes] | None]:
    """The file, in a form that can be read again. None if it is no text to read."""
    content = selection.content
    if isinstance(content, Fusion) or selection.executing.execute:
        yield None
        return
    with contextlib.ExitStack() as held:
        try:
            if content is not None:
                stream: IO[bytes] = io.BytesIO(content.encode(errors="replace"))
            else:
                stream = standard_input() if selection.file == "-" else held.enter_context(open(selection.file, "rb"))
            if selection.file == "-" or not stream.seekable():
                copy = held.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                (stream := copy).seek(0)
        except OSError as failure:
            raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None
        yield stream
