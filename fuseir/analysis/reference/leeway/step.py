"""What a rule is given: one op, and the spans of its operands."""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.interpreter import Machine
from fuseir.analysis.reference.leeway.span import Span
from fuseir.analysis.reference.precise import doubled, in_double
from fuseir.ir import Fusion, Op, Tensor
from fuseir.ops import SPECS
from fuseir.ops.spec import torch_dtype, working_device

_BLOCK = 1 << 17
"""Elements that a rule takes at a time, so that what it needs meanwhile stays in the cache."""
_BLOCKS = {"cuda": 1 << 25}
"""A GPU must have enough to do for each launch."""
_ADDING = ("add", "sub", "lerp", "reduction", "welford", "scan")


class History(NamedTuple):
    """What a rule must know of the rest of the fusion."""

    coarseness: float
    """A further relative error for each op that computes, where an option has asked for speed over precision."""
    added: frozenset[str]
    """The values that lead to an addition. The compiler may fuse a product with it, and then does not round that."""
    computed: frozenset[str]
    """The names that an op defines, as it does not an input's."""
    cast_errors: dict[str, float]
    """For a tensor at the end of a run of casts, the epsilon of the coarsest one that rounded."""

    @classmethod
    def of(cls, fusion: Fusion, coarseness: float) -> "History":
        added: set[str] = set()
        for op in reversed(fusion.ops):
            if op.kind in _ADDING or any(value.name in added for value in op.outputs):
                added.update(op.uses)
        computed = frozenset(value.name for op in fusion.ops for value in op.outputs)
        return cls(coarseness, frozenset(added), computed, {})


class Step:
    def __init__(self, op: Op, low: Machine, high: Machine, history: History) -> None:
        self.op, self.low, self.high, self.history = op, low, high, history
        self.args = {name: low.read(arg) for name, arg in op.args.items()}
        """The arguments, with the low end for each tensor."""
        self.spans = {
            name: Span(self.args[name], high.read(arg)) for name, arg in op.args.items() if isinstance(arg, Tensor)
        }
        self.dtype = torch_dtype(op.out.dtype)

    @property
    def is_exact(self) -> bool:
        """Whether all its tensors are."""
        return all(self.low.tensors[x.name] is self.high.tensors[x.name] for x in self.op.tensors)

    def part(self, dim: int, block: slice) -> "Step":
        """The same op, on a block of each tensor that has this axis."""

        def cut(span: Span) -> Span:
            if span.low.dim() <= dim or span.low.shape[dim] == 1:
                return span
            at = (*[slice(None)] * dim, block)
            return Span.exactly(span.low[at]) if span.is_exact else Span(span.low[at], span.high[at])

        part = copy.copy(self)
        part.spans = {name: cut(span) for name, span in self.spans.items()}
        part.args = self.args | {name: span.low for name, span in part.spans.items()}
        return part

    def compute(self, **args: Any) -> Any:
        """The op's reference, with these arguments in place of its own."""
        return SPECS[self.op.kind].reference({**self.args, **args}, self.op)  # type: ignore[operator]

    def compute_in_double(self, **args: Any) -> Any:
        given = {name: doubled(arg) for name, arg in {**self.args, **args}.items()}
        return SPECS[self.op.kind].reference(given, in_double(self.op))  # type: ignore[operator]


Rule = Callable[[Step], Span | Sequence[Span]]


def in_blocks(rule: Callable[[Step], list[Span]], step: Step, mixed: Collection[int] = ()) -> list[Span]:
    """Apply a rule to large tensors a block at a time. The op treats all axes but the `mixed` ones apart."""
    shapes = (span.low.shape for span in step.spans.values() if span.low.dim())
    shape = [max(sizes) * all(sizes) for sizes in zip(*shapes, strict=True)]
    apart = [dim for dim, size in enumerate(shape) if size > 1 and dim not in mixed]
    blocks = math.prod(shape) // _BLOCKS.get(working_device().type, _BLOCK)
    if blocks < 2 or not apart:
        return rule(step)
    dim = next((dim for dim in apart if shape[dim] >= blocks), max(apart, key=lambda dim: shape[dim]))
    length = max(shape[dim] // blocks, 1)
    wholes: list[Span] = []
    for start in range(0, shape[dim], length):
        block = slice(start, start + length)
        for index, span in enumerate(rule(step.part(dim, block))):
            kept = dim if span.low.dim() == len(shape) else dim - sum(other < dim for other in mixed)
            if not start:
                sizes = (*span.low.shape[:kept], shape[dim], *span.low.shape[kept + 1 :])
                wholes.append(Span.exactly(span.low.new_empty(sizes)))
            if wholes[index].is_exact and not span.is_exact:
                wholes[index] = Span(wholes[index].low, wholes[index].low.clone())
            for whole, end in zip(wholes[index], span, strict=True):
                whole[(*[slice(None)] * kept, block)] = end
    return wholes


def moved(step: Step) -> list[Span]:
    """The rule for an op that rounds nothing and keeps order: each end comes from that end of the operands."""
    upper = step.low if step.is_exact else step.high
    step.low.step(step.op)
    if upper is step.high:
        upper.step(step.op)
    return [Span(step.low.read(tensor), upper.read(tensor)) for tensor in step.op.results]
