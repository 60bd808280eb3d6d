"""The reasons for a cut that show in the IR itself."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fuseir.analysis.cuts.parts import Flow, Part
from fuseir.analysis.cuts.rejections import is_for_torch, reads_elsewhere, worded
from fuseir.analysis.cuts.segments import BY_TORCH, scheduler_of
from fuseir.explanations import Reason
from fuseir.ir import Fusion, Op
from fuseir.ir.graph import number
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.words import in_prose

_PURPOSES = {
    "MarkAliasesPreparePass": ", so that the views after it need no kernel",
    "SegmentInplaceUpdatePass": ", so that an input is updated only after every read of it",
}
_AFTER_A_PASS = ("after", "preseg", "before-segmentation", "segmented")


class Origin(NamedTuple):
    """Who put a `segment_set` in the fusion."""

    by_pass: str | None = None
    is_defined: bool | None = None
    """Whether it is in the fusion as the user defined it, if that is known."""
    line: int | None = None


def _segment_sets(fusion: Fusion) -> list[Op]:
    return [op for op in fusion.ops if has_trait(op, Trait.ENDS_SEGMENT)]


def origins_of(stages: Sequence[Fusion], source: Fusion | None) -> dict[str, Origin]:
    """Where each `segment_set` of a compilation first shows. `source` is the definition, with the user's lines."""
    found: dict[str, Origin] = {}
    for at, stage in enumerate(stages):
        kind, _, name = stage.stage.partition(":")
        new = sorted((op.out.name for op in _segment_sets(stage) if op.out.name not in found), key=number)
        if kind not in _AFTER_A_PASS:
            origin = Origin(is_defined=True)
        else:
            # The first stage of a log may hold those of the definition and of earlier passes.
            origin = Origin(name or None, False) if at else Origin()
        found |= dict.fromkeys(new, origin)
        written = _segment_sets(source) if source and not at else []
        # nvFuser numbers tensors in the order in which they are defined, and those of its passes come after.
        if len(written) == len(new) or (written and not origin.is_defined and len(written) < len(new)):
            found |= {name: Origin(None, True, op.line) for name, op in zip(new, written, strict=False)}
    return found


def requested(flow: Flow, part: Part, origins: Mapping[str, Origin]) -> Iterator[Reason]:
    """A reason for each `segment_set` that a kernel of these ops would span."""
    for op in flow.ops(part):
        if has_trait(op, Trait.ENDS_SEGMENT) and flow.uses(part, name := op.out.name):
            by_pass, is_defined, line = origins.get(name, Origin())
            if by_pass:
                who = f"{by_pass} put it there{_PURPOSES.get(by_pass, '')}"
            elif is_defined:
                who = f"line {line} put it there" if line else "the fusion's definition has it"
            elif is_defined is False:
                who = "a pass put it there, and the log does not show which"
            else:
                who = "the log does not show whether the definition or a pass put it there"
            text = f"{name} is a segment_set, which asks for a cut: {who}"
            yield Reason("segment-set", text, "ir", tensors=(name, op.tensors[0].name), line=line, by_pass=by_pass)


def handed_to_torch(flow: Flow, ends: Sequence[int]) -> Iterator[Reason]:
    by_torch = [flow.parts[at] for at in ends if scheduler_of(flow.fusion.segments[at]) == BY_TORCH]
    for part in by_torch:
        if any(map(is_for_torch, flow.ops(part))):
            yield worded("torch-op", flow, part, "ir")


def detour(fusion: Fusion, producer: int, consumer: int) -> Iterator[Reason]:
    """The reason, if the consumer also depends on the producer by way of other segments."""
    ways: dict[int, list[int]] = {producer: []}
    pending = deque([producer])
    while pending:
        at = pending.popleft()
        for after in (edge.consumer for edge in fusion.edges if edge.producer == at):
            if after == consumer and at != producer:
                way = f"segment{'s' if len(ways[at]) > 1 else ''} {in_prose(list(map(str, ways[at])))}"
                yield Reason("detour", f"{way} must run between the two, so they can't be one", "ir")
                return
            if after not in ways and after != consumer:
                ways[after] = [*ways[at], after]
                pending.append(after)


def likely(flow: Flow, producer: Part, consumer: Part) -> Iterator[Reason]:
    """Reasons that the ops suggest, for a cut of which nvFuser's own log is missing."""
    both = producer | consumer
    for op in flow.ops(consumer):
        if reads_elsewhere(op) and flow.makes(producer, op.tensors[0].name):
            yield worded("input-needed", flow, flow.part([op.tensors[0].name, op.out.name]), "ir")
            return
    reduced = [
        {tuple(axis.kind == "r" for axis in op.out.domain if axis.kind != "b") for op in ops}
        for ops in ([op for op in flow.ops(part) if has_trait(op, Trait.REDUCES)] for part in (producer, consumer))
    ]
    is_resized = any(reads_elsewhere(op) and flow.makes(both, op.tensors[0].name) for op in flow.ops(both))
    if is_resized:
        yield worded("input-needed", flow, both, "ir")
    elif all(reduced) and reduced[0] != reduced[1]:
        yield worded("unlike-reductions", flow, both, "ir")
