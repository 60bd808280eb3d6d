"""Estimates the bytes that each launch of a segmented fusion reads and writes, as if no cache held any."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fuseir.analysis.cuts.segments import Measure, summaries
from fuseir.analysis.sizes import Sized
from fuseir.analysis.updates import views_of
from fuseir.explanations import SegmentSummary
from fuseir.ir import Fusion, Op, Tensor
from fuseir.ir.graph import producers
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait

_MAKE_ALIASES = ("pointwise", "reduction", "resize", "no_op")
"""The schedulers that return a view with no copy, beside what they compute."""
_LOOKUPS = ("select", "index_select", "gather", "take_along_axis", "embedding")


class Launch(NamedTuple):
    """A segment that works on the GPU. A call into torch counts as one launch."""

    scheduler: str
    read: int | None
    """None where a size is not known."""
    written: int | None


class Traffic(NamedTuple):
    launches: tuple[Launch, ...] | None
    """None if nvFuser printed no segments."""

    @property
    def kernels(self) -> int | None:
        return None if self.launches is None else len(self.launches)

    @property
    def bytes(self) -> int | None:
        if self.launches is None:
            return None
        return _total([size for launch in self.launches for size in (launch.read, launch.written)])


def _total(sizes: Sequence[float | None]) -> int | None:
    return None if None in sizes else round(sum(size or 0 for size in sizes))


def _part_read(op: Op, operand: Tensor, measure: Measure) -> float:
    """The share of an operand's elements that all of an op's result takes."""
    is_table = op.kind in _LOOKUPS and op.args["x"] == operand
    if not (is_table or has_trait(op, Trait.RESIZES)):
        return 1.0
    whole, part = measure.carried(operand).bytes, measure.carried(op.out).bytes
    return 1.0 if not whole or part is None else min(1.0, part / whole)


def _shares(ops: Sequence[Op], written: set[str], measure: Measure) -> dict[str, float]:
    """How much of each tensor a kernel needs. Its slices are taken not to overlap."""
    whole: defaultdict[str, float] = defaultdict(float, dict.fromkeys(written, 1.0))
    parts: defaultdict[str, float] = defaultdict(float)

    def share(name: str) -> float:
        return min(1.0, whole[name] + parts[name])

    for op in reversed(ops):
        needed = max(share(result.name) for result in op.results)
        for operand in op.tensors:
            if (part := _part_read(op, operand, measure)) < 1:
                parts[operand.name] += needed * part
            else:
                whole[operand.name] = max(whole[operand.name], needed)
    return {name: share(name) for name in {*whole, *parts}}


def _launch(segment: SegmentSummary, ops: Sequence[Op], updates: set[str], measure: Measure) -> Launch:
    written = {value.name for value in segment.outputs}
    if segment.scheduler in _MAKE_ALIASES:
        computed = {result.name for op in ops if not has_trait(op, Trait.VIEW) for result in op.results}
        bases = {value.name for value in segment.inputs} | (written & computed)
        aliases = {op.out.name for op in views_of(ops, bases)} - updates
        # A kernel of views alone is there because one of them takes a copy.
        written = written - aliases or written
    shares = _shares(ops, written, measure)
    read = [x.bytes and x.bytes * shares[x.name] for x in segment.inputs if shares.get(x.name)]
    return Launch(segment.scheduler, _total(read), _total([x.bytes for x in segment.outputs if x.name in written]))


def _completed(printed: Fusion, given: Sized) -> Fusion:
    """A dump with what it does not show: the sizes, and the in-place updates, for which even a view takes a kernel."""
    source = given.fusion
    if len(printed.inputs) != len(source.inputs):
        return printed
    printed = printed._replace(examples=given.sizes.examples)
    if len(printed.outputs) != len(source.outputs):
        return printed
    names = {own.name: theirs.name for own, theirs in zip(source.inputs, printed.inputs, strict=True)}
    pairs = zip(source.outputs, printed.outputs, strict=True)
    return printed._replace(outputs=tuple(theirs._replace(into=own.into and names[own.into]) for own, theirs in pairs))


def traffic(segmented: Fusion | None, given: Sized) -> Traffic:
    """The launches of the stage `segmented` that nvFuser printed for a fusion, with the sizes that it was `given`."""
    if segmented is None or not segmented.segments:
        return Traffic(None)
    segmented = _completed(segmented, given)
    measure, made_by = Measure(segmented), producers(segmented.ops)
    updates = {output.value.name for output in segmented.outputs if output.into}
    order = {op.out.name: at for at, op in enumerate(segmented.ops)}
    return Traffic(
        tuple(
            _launch(segment, [made_by[name] for name in sorted(segment.ops, key=order.__getitem__)], updates, measure)
            for segment in summaries(segmented, measure)
            if segment.runs_as != "nothing"
        )
    )
