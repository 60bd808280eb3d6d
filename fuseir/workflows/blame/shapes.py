"""Finds a segment whose output has another shape in its own IR, before or after its scheduler, than in the whole."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.explanations import Stage
from fuseir.ir import Axis, Fusion, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.probe.outcome import SEGMENTS_END
from fuseir.read import read_text


class Reshaped(NamedTuple):
    stage: Stage
    segment: int
    tensor: str
    evidence: str


def _dims(stage: Fusion, tensor: Tensor) -> Sequence[Axis] | None:
    """The axes that a tensor's consumers see. The brackets of a scheduled one show its loops."""
    if block := stage.domains.get(tensor.name):
        return [axis for axis in block.logical or block.root or () if axis.kind != "r"]
    return None if stage.stage == "scheduled" else tensor.dims


def _change(before: Sequence[Axis], after: Sequence[Axis]) -> str | None:
    for at, (old, new) in enumerate(zip(before, after, strict=True) if len(before) == len(after) else ()):
        was, now = constant(old.size), constant(new.size)
        if old.is_expanded and was != 1 and now == 1:
            return f"its axis {at} is no longer expanded"
        if was != now and None not in (was, now):
            return f"its axis {at} has the size {now}, not {was}"
    return None


def reshaped(whole: Fusion, dump: str) -> Iterator[Reshaped]:
    """Each output of a segment that changes its shape, in a dump that has each segment before and after scheduling."""
    given = {x.name: (at, x) for at, one in enumerate(whole.segments) for x in one.outputs if isinstance(x, Tensor)}
    try:
        stages = read_text(dump.rpartition(SEGMENTS_END)[2])
    except FuseirError:
        return
    for stage in stages:
        for value, *_ in stage.outputs:
            if isinstance(value, Tensor) and value.name in given and (dims := _dims(stage, value)) is not None:
                at, right = given[value.name]
                if change := _change(right.dims, dims):
                    is_scheduled = stage.stage == "scheduled" or bool(stage.domains)
                    when = "its scheduler has run" if is_scheduled else "it is made a fusion of its own"
                    said = f"{value.name} has the right shape in the segmented IR. Once {when}, {change}."
                    yield Reshaped("schedule" if is_scheduled else "segment", at, value.name, said)
                    del given[value.name]
