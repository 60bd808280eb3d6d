"""Explains the compilations that a log holds, with no run."""

import contextlib
import io
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

from fuseir.analysis.cuts import Segmentation, summaries
from fuseir.analysis.cuts.segments import summary_without_ops
from fuseir.analysis.cuts.structure import origins_of
from fuseir.analysis.passes import passes_in
from fuseir.diagnostics import Diagnostic, FuseirError, first_error, note
from fuseir.explanations import Explanation
from fuseir.ir import Fusion
from fuseir.ir.graph import is_printed
from fuseir.read.attempts import first_worker, read_attempts
from fuseir.read.context import compilations, stages_in_context
from fuseir.read.lines import Lines, Numbered
from fuseir.read.rebuilt import rebuilt, segmenter_logs
from fuseir.words import listing
from fuseir.workflows.loading import select, standard_input, stream_fusions
from fuseir.workflows.options import Listener, Selection, located_in
from fuseir.workflows.select import position

_HEADER_LINES = 2
"""How far above a stage's first line its header may be."""
_KEPT_LINES = 200_000
"""A failure is looked for in so many lines at each end of what follows a compilation."""


class Transcript:
    """A file's fusions, and the text between them, which has the segmenter's log and the errors."""

    def __init__(self, fusions: Sequence[Fusion], text: Lines | None) -> None:
        self._text = text
        self._whole_as: str | None = None
        """The scheduler that took a fusion of which the log shows no IR."""
        self._unfinished: int | None = None
        """The last line of a segmenter's log that does not show the segments."""
        self.fusions = fusions if any(fusion.segments for fusion in fusions) else self._with_segments(fusions)
        self.compilations = compilations(self.fusions)
        """The positions of each one's stages."""

    def explained(self, selection: Selection, said: list[Diagnostic]) -> Explanation | None:
        """The compilation that the selection means. By default the last if it failed, or else the first with a cut.

        None if the file shows no segments, no passes and no fault.
        """
        if not self.fusions:
            return self._without_ir()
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
        self,
        places: Sequence[int],
        selection: Selection | None = None,
        said: list[Diagnostic] | None = None,
        *,
        values: bool = True,
    ) -> Explanation:
        """What the log shows of one compilation. `selection` has the user's facts about its last stage.

        With `values`, torch evaluates the stages that a pass has changed.
        """
        stages = stages_in_context(self.fusions, places)
        last = stages[-1]
        if selection is not None and said is not None:
            last = select([last], selection._replace(fusion=None), said).fusion
            # A part that was cut off or garbled is no ground for a reason or a blame.
            if unread := first_error(last.diagnostics):
                said.append(unread._replace(severity="warning"))
        start, stop = self._span(places)
        first_line = (stages[0].line or 0) - _HEADER_LINES
        found = _with_failure(stages, self._lines(first_line, stop), values)._replace(passes=passes_in(stages))
        if last.segments:
            attempts = read_attempts((line for _, line in self._lines(start, (last.line or 0) + 1)), last.worker)
            segmentation = Segmentation(last, attempts, origins_of(stages, None))
            found = found._replace(segments=summaries(last, segmentation.measure), cuts=segmentation.cuts())
        return found._replace(stages=tuple(stages))

    def _with_segments(self, fusions: Sequence[Fusion]) -> Sequence[Fusion]:
        """The fusions, with the segments that each segmenter's log shows in place of the statements that it quotes."""
        found = list(fusions)
        for numbered in segmenter_logs(self._lines()):
            start, end, lines = numbered[0][0], numbered[-1][0], [line for _, line in numbered]
            worker = first_worker(lines)
            found = [one for one in found if not (_is_a_snippet(one) and start <= (one.line or 0))]
            earlier = [at for at, one in enumerate(found) if is_printed(one) and (one.line or 0) < start]
            before = next((found[at] for at in reversed(earlier) if found[at].worker == worker), None)
            # Only the IR after the passes is the segmenter's own.
            before = before if before and before.stage in ("preseg", "after:PreSegmenter") else None
            attempts = read_attempts(lines, worker)
            if fusion := rebuilt(attempts, before):
                found.insert(earlier[-1] + 1 if earlier else 0, fusion._replace(line=end, worker=worker))
            elif len(attempts) == 1 and attempts[0].accepted_by:
                self._whole_as = attempts[0].accepted_by
            else:
                self._unfinished = end
        return found

    def _without_ir(self) -> Explanation | None:
        found = _with_failure((), self._lines())
        if found.blame is None and self._unfinished:
            message = "the segmenter's log ends before its segments are settled, and the text has no other IR"
            raise FuseirError("cut-off", message, self._unfinished)
        if found.blame is None and self._whole_as:
            return found._replace(segments=(summary_without_ops(self._whole_as),))
        return found if found.blame else None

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

    def _span(self, places: Sequence[int]) -> tuple[int, float]:
        """The lines between a compilation and those of its worker that come before and after it."""
        first, last = self.fusions[places[0]], self.fusions[places[-1]]
        own = [(self.fusions[one[0]], self.fusions[one[-1]]) for one in self.compilations]
        # A scheduled kernel, printed with no header, belongs to the compilation before it.
        spans = [(a.line or 0, b.line or 0) for a, b in own if a.worker == first.worker and b.stage != "scheduled"]
        start = max((end + 1 for _, end in spans if end < (first.line or 0)), default=0)
        return start, min((begin for begin, _ in spans if begin > (last.line or 0)), default=float("inf"))

    def _lines(self, start: int = 0, stop: float = float("inf")) -> Iterator[Numbered]:
        return self._text.between(start, stop) if self._text else iter(())


def _is_a_snippet(fusion: Fusion) -> bool:
    """Whether it may be statements that the segmenter quotes, with or without its answers in between."""
    signs = (found.code == "inferred-boundary" or found.severity == "error" for found in fusion.diagnostics)
    return fusion.stage == "math" and any(signs)


def _with_failure(stages: Sequence[Fusion], lines: Iterable[Numbered], values: bool = True) -> Explanation:
    from fuseir.workflows.blame import blame_log, failure_in

    texts = (line for _, line in lines)
    text = "\n".join([*islice(texts, _KEPT_LINES), *deque(texts, _KEPT_LINES)])
    blame = blame_log(stages, text, values=values)
    # Every failure has a blame, so a healthy log is not searched again.
    failure = failure_in(text) if blame else None
    if failure is None:
        return Explanation(None, blame=blame)
    return Explanation(failure.kind, blame=blame, signature=failure.signature, message=failure.message)


@contextlib.contextmanager
def transcript_of(selection: Selection, said: list[Diagnostic], listener: Listener) -> Iterator[Transcript]:
    """The file, held open. One with no fusion is refused, unless it shows a failure or a decision of nvFuser's."""
    with located_in(selection.file), _seekable(selection) as stream, tempfile.TemporaryFile() as spool:
        text = None if stream is None else Lines(stream, spool)
        read: list[Diagnostic] = []
        try:
            transcript = Transcript(list(stream_fusions(selection, read, listener, stream)), text)
        except FuseirError as failure:
            transcript = Transcript((), text if failure.diagnostic.code in ("no-dump", "other-format") else None)
            if transcript.explained(selection, []) is None:
                raise
        finally:
            # The statements that the segmenter quotes are read here.
            said += [found for found in read if found.code != "stray-statements"]
        yield transcript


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
