"""What the patterns ask about views, and how they build them."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fuseir.ir import ONE, ZERO, Op, ScalarValue, Tensor, dtypes, integer
from fuseir.ir.arithmetic import constant
from fuseir.ops import has_trait
from fuseir.ops.inference import Mismatch
from fuseir.ops.refit import axis_groups
from fuseir.ops.resize import zero_of
from fuseir.ops.traits import Trait
from fuseir.rewrite.shapes.cats import is_same_size
from fuseir.rewrite.shapes.draft import ARITHMETIC, Draft

Range = tuple[ScalarValue, ScalarValue]
Window = dict[int, Range]
"""The start and the stop on each axis that a slice cuts."""


def number(size: ScalarValue) -> int:
    """The value of a constant size. Raises Mismatch, which ends a pattern, for any other."""
    if (known := constant(size)) is None:
        raise Mismatch("a size is symbolic")
    return int(known)


def numbers(sizes: Sequence[ScalarValue]) -> list[int]:
    return list(map(number, sizes))


def may_broadcast(op: Op, dim: int) -> bool:
    """Whether only the run-time sizes decide if one of an op's operands is broadcast against another along an axis."""
    axes = [x.dims[dim] for x in op.tensors if not x.dims[dim].is_unit]
    return any(axis.kind == "?" for axis in axes) and len({axis.size for axis in axes}) > 1


def is_upcast(op: Op) -> bool:
    """Whether it is a cast between floats that a cast back undoes. Those of 8 bits lose their infinities."""
    if not has_trait(op, Trait.CASTS):
        return False
    source, target = op.args["x"].dtype, op.out.dtype
    are_floats = dtypes.category(source) == dtypes.category(target) == dtypes.FLOATING
    return are_floats and dtypes.widens(source, target) and dtypes.DTYPES[source].bits >= 16


def window_of(op: Op) -> Window:
    """What a slice keeps. Raises Mismatch if it has steps, or constant bounds outside its operand."""
    window = {}
    for dim, (size, (start, stop, step)) in enumerate(zip(op.args["x"].shape, op.args["ranges"], strict=True)):
        known = [value for value in map(constant, (ZERO, start, stop, size)) if value is not None]
        if constant(step) != 1 or known != sorted(known):
            raise Mismatch("it is no plain slice")
        if constant(start) != 0 or not is_same_size(stop, size):
            window[dim] = start, stop
    return window


def sliced(draft: Draft, x: Tensor, window: Window) -> Tensor:
    if not window:
        return x
    return draft.add(
        "slice", x=x, ranges=tuple((*window.get(dim, (ZERO, size)), ONE) for dim, size in enumerate(x.shape))
    )


def reshaped(draft: Draft, x: Tensor, shape: Sequence[int]) -> Tensor:
    return (
        x
        if list(map(constant, x.shape)) == list(shape)
        else draft.add("reshape", x=x, shape=tuple(map(integer, shape)))
    )


def squeezed(draft: Draft, x: Tensor, dims: Collection[int]) -> Tensor:
    return draft.add("squeeze", x=x, flags=tuple(dim in dims for dim in range(x.rank))) if dims else x


def broadcast(draft: Draft, x: Tensor, dims: Collection[int]) -> Tensor:
    """`x` with new axes, which are `dims` of the result."""
    return draft.add("broadcast", x=x, flags=tuple(dim in dims for dim in range(x.rank + len(dims)))) if dims else x


def expanded(draft: Draft, x: Tensor, sizes: dict[int, ScalarValue]) -> Tensor:
    shape = tuple(sizes.get(dim, size) for dim, size in enumerate(x.shape))
    return x if all(map(is_same_size, shape, x.shape)) else draft.add("expand", x=x, shape=shape)


def unexpanded(draft: Draft, x: Tensor, dims: Collection[int]) -> Tensor:
    """`x` without these broadcast axes. An expanded one may not be empty, or there would be nothing to read."""
    if any(number(x.shape[dim]) == 0 for dim in dims):
        raise Mismatch("an axis is empty")
    return squeezed(draft, x, dims)


def plus_zero(draft: Draft, x: Tensor) -> Tensor:
    """What is left of a sum whose other terms were zeros: it turns -0.0 into 0.0."""
    return x if dtypes.category(x.dtype) == dtypes.INTEGER else draft.add("add", a=x, b=zero_of(x.dtype))


def flagged(op: Op) -> list[int]:
    """The axes that a broadcast adds, or a squeeze removes."""
    return [dim for dim, flag in enumerate(op.args["flags"]) if flag]


def behind_unary(draft: Draft, x: Tensor) -> tuple[Tensor, list[Op]]:
    """The tensor from which pointwise ops make `x` with the help of no other, and those ops in their order."""
    chain = []
    while (op := draft.maker(x, ARITHMETIC)) and len({operand.name for operand in op.tensors}) == 1:
        chain.append(op)
        x = op.tensors[0]
    return x, chain[::-1]


def redone(draft: Draft, chain: Sequence[Op], x: Tensor) -> Tensor:
    """What such a chain makes of another tensor."""
    for op in chain:
        x = draft.replay(op, lambda _, operand=x: operand)  # type: ignore[misc]
    return x


class Regrouping(NamedTuple):
    """A reshape between constant sizes."""

    before: list[int]
    after: list[int]
    groups: list[tuple[list[int], list[int]]]
    """The axes on each side that hold the same elements, less those of size 1."""

    @classmethod
    def between(cls, old: list[int], new: list[int]) -> "Regrouping":
        if not math.prod(old):
            raise Mismatch("it is empty")
        return cls(old, new, axis_groups(old, new))

    @classmethod
    def of(cls, op: Op) -> "Regrouping":
        return cls.between(numbers(op.args["x"].shape), numbers(op.out.shape))

    def inverse(self) -> "Regrouping":
        return Regrouping(self.after, self.before, [(ys, xs) for xs, ys in self.groups])

    @property
    def splits(self) -> bool:
        return any(len(ys) > 1 for _, ys in self.groups)

    @property
    def merges(self) -> bool:
        return any(len(xs) > 1 for xs, _ in self.groups)

    def carried(self, dim: int, positions: Sequence[int]) -> tuple[int, list[int]]:
        """The result's axis, and the positions on it, that divide the elements as these on the operand's axis do."""
        for xs, ys in self.groups:
            if xs[0] == dim:
                old, new = math.prod(self.before[at] for at in xs[1:]), math.prod(self.after[at] for at in ys[1:])
                if not any(position * old % new for position in positions):
                    return ys[0], [position * old // new for position in positions]
        raise Mismatch("the reshape interleaves the parts")
