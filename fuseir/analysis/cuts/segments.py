"""What each segment takes and gives, in bytes, and whether it launches a kernel."""

import contextlib
import math

from fuseir.analysis.sizes import Sizes, given_examples, solve
from fuseir.analysis.validate import live_part, validate
from fuseir.diagnostics import FuseirError
from fuseir.explanations import Carried, RunsAs, SegmentSummary
from fuseir.ir import Fusion, Op, Scalar, ScalarValue, Segment, Tensor, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import defined, producers, size_names
from fuseir.ir.values import names_in
from fuseir.ops import has_trait
from fuseir.ops.brief import brief
from fuseir.ops.traits import Trait
from fuseir.words import clipped

BY_TORCH = "expr_eval"
_LONGEST_SIZE = 24


class Measure:
    """Gives the sizes that follow from a fusion and its inputs. One that fuseir would have to pick is unknown."""

    def __init__(self, fusion: Fusion) -> None:
        self._values = {value.name: value for value in defined(fusion)}
        self._sizes: Sizes | None = None
        self._given: set[str] = set()
        with contextlib.suppress(FuseirError):
            self._sizes = solve(live_part(validate(fusion)))
            known = (value for value, given in zip(fusion.inputs, given_examples(fusion), strict=True) if given)
            self._given = {self._sizes.equal.root(name) for x in known for name in (x.name, *size_names(x))}

    def size(self, size: ScalarValue) -> int | None:
        if self._sizes is None:
            found = constant(size)
        else:
            size = self._sizes.demands.expand(size)
            is_given = all(self._sizes.equal.root(name) in self._given for name in names_in(size))
            found = self._sizes.value_of(size) if is_given else constant(size)
        return found if type(found) is int else None

    def carried(self, listed: Tensor | Scalar) -> Carried:
        value = self._values.get(listed.name, listed)
        if isinstance(value, Scalar):
            return Carried(value.name, value.dtype, 0)
        sizes = [self.size(axis.size) for axis in value.dims]
        shown = (brief(axis.size) if size is None else str(size) for axis, size in zip(value.dims, sizes, strict=True))
        type_ = f"{value.dtype}[{', '.join(clipped(size, _LONGEST_SIZE) for size in shown)}]"
        # An expanded axis takes no room.
        stored = [1 if axis.is_expanded else size for axis, size in zip(value.dims, sizes, strict=True)]
        known = [size for size in stored if size is not None]
        if value.dtype not in dtypes.DTYPES or (len(known) < len(stored) and 0 not in known):
            return Carried(value.name, type_, None)
        return Carried(value.name, type_, math.prod(known) * dtypes.DTYPES[value.dtype].bits // 8)


def scheduler_of(segment: Segment) -> str:
    return (segment.scheduler or "none").replace("-", "_")


def summaries(fusion: Fusion, measure: Measure | None = None) -> tuple[SegmentSummary, ...]:
    measure, made_by = measure or Measure(fusion), producers(fusion.ops)
    updates = {output.value.name for output in fusion.outputs if output.into}
    found = []
    for segment in fusion.segments:
        ops = [made_by[name] for name in segment.ops if name in made_by and made_by[name].results]
        inputs, outputs = (tuple(map(measure.carried, values)) for values in (segment.inputs, segment.outputs))
        runs_as = _runs_as(scheduler_of(segment), ops, outputs, updates)
        found.append(SegmentSummary(scheduler_of(segment), inputs, outputs, tuple(op.out.name for op in ops), runs_as))
    return tuple(found)


def summary_without_ops(scheduler: str) -> SegmentSummary:
    """The one segment of a fusion of which only the scheduler is known."""
    runs_as: RunsAs = "library" if scheduler == BY_TORCH else "nothing" if scheduler == "no_op" else "kernel"
    return SegmentSummary(scheduler, (), (), (), runs_as)


def _runs_as(scheduler: str, ops: list[Op], outputs: tuple[Carried, ...], updates: set[str]) -> RunsAs:
    are_views = all(has_trait(op, Trait.VIEW) for op in ops) and updates.isdisjoint(x.name for x in outputs)
    if scheduler == BY_TORCH:
        return "nothing" if are_views else "library"
    if scheduler == "communication":
        return "library"
    # `no_op` also takes what has one element, and that needs a kernel.
    is_idle = not ops or (scheduler == "no_op" and (are_views or all(x.bytes == 0 for x in outputs)))
    return "nothing" if is_idle else "kernel"
