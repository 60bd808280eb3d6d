"""Tells where a blamed segment and tensor come from, in terms of what the user is shown."""

from collections.abc import Sequence

from fuseir.analysis.passes.stages import pass_of
from fuseir.explanations import Blame
from fuseir.ir import Fusion, Segment
from fuseir.ir.graph import defined
from fuseir.words import in_prose
from fuseir.workflows.blame.rerun import Rerun
from fuseir.workflows.stages import compilations_in, source_lines


def in_context(found: Blame, again: Rerun, dump: str, said: list[str]) -> Blame:
    """Add the scheduler and the user's line, and count the segments as `dump` does, whose order may be another."""
    whole = again.segmented
    segment = whole.segments[found.segment] if whole and found.segment is not None else None
    if whole and segment and found.stage in ("schedule", "lower", "kernel"):
        said += _written_by_passes(again.stages, segment)
        # A scheduler numbers its own tensors on from those of the whole fusion.
        if found.tensor and all(found.tensor != value.name for value in defined(whole)):
            said.append(f"The error names {found.tensor}, which the scheduler made: it is not in the segmented IR.")
    if found.tensor and found.line is None:
        found = found._replace(line=source_lines(again.source, again.stages).get(found.tensor))
    if segment is None:
        return found
    shown = (stages[-1].segments for stages in compilations_in(dump))
    same = (at for segments in shown for at, one in enumerate(segments) if set(one.ops) == set(segment.ops))
    return found._replace(segment=next(same, found.segment), scheduler=segment.scheduler)


def _written_by_passes(stages: Sequence[Fusion], segment: Segment) -> list[str]:
    """A sentence for each pass that wrote ops of a segment, since a later stage may fail only on what it wrote."""
    writer: dict[str, str | None] = {}
    for at, stage in enumerate(stages):
        for op in stage.ops:
            if op.results and op.kind not in ("set", "segment_set"):
                writer.setdefault(op.out.name, pass_of(stage) if at else None)
    written: dict[str, list[str]] = {}
    for name in segment.ops:
        if by := writer.get(name):
            written.setdefault(by, []).append(name)
    return [f"{by} wrote {in_prose(names)} in this segment." for by, names in written.items()]
