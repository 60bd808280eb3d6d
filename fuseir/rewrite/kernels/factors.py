"""Finds the axes that tensors have in common, through broadcasts and reshapes."""

from collections.abc import Sequence

from fuseir.ir import Axis, ScalarValue, Tensor, integer
from fuseir.ir.arithmetic import constant


def _holds_one(axis: Axis) -> bool:
    """Whether it holds one element, whatever size it shows."""
    return axis.kind == "b" or constant(axis.size) == 1


class Factor:
    """An axis, or a part that a reshape splits from one. Once it is joined or split, it stands for its `parts`."""

    def __init__(self, size: ScalarValue) -> None:
        self.size, self.number = size, constant(size)
        self.parts: list[Factor] = []


def _whole(factors: Sequence[Factor]) -> list[Factor]:
    """The factors that these now stand for, outermost first."""
    pending, found = list(reversed(factors)), []
    while pending:
        factor = pending.pop()
        if factor.parts:
            pending += reversed(factor.parts)
        else:
            found.append(factor)
    return found


def _align(left: Sequence[Factor], right: Sequence[Factor]) -> None:
    """Make two runs of factors the same, splitting as needed, for as far as their sizes have a common split."""
    while True:
        left, right = _whole(left), _whole(right)
        if not (left and right):
            return
        a, b = left[0], right[0]
        if a is b:
            left, right = left[1:], right[1:]
        elif a.number is None or b.number is None:
            # A size that is not constant is a whole axis, and is only ever aligned with one that is as long.
            whole, parts = (a, right) if a.number is None else (b, left)
            whole.parts = [] if whole in parts else list(parts)
            return
        elif a.number == b.number:
            b.parts = [a]
        else:
            small, large = sorted((a, b), key=lambda factor: factor.number)
            if not small.number or large.number % small.number:
                return
            large.parts = [Factor(small.size), Factor(integer(large.number // small.number))]


class Factors:
    """The factors of each axis of each tensor. An axis of one element has none."""

    def __init__(self) -> None:
        self._axes: dict[str, list[list[Factor]]] = {}

    def by_axis(self, tensor: Tensor) -> list[list[Factor]]:
        if tensor.name not in self._axes:
            self._axes[tensor.name] = [[] if _holds_one(axis) else [Factor(axis.size)] for axis in tensor.dims]
        axes = self._axes[tensor.name]
        axes[:] = map(_whole, axes)
        return axes

    def of(self, tensor: Tensor) -> list[Factor]:
        return [factor for axis in self.by_axis(tensor) for factor in axis]

    def follow(self, result: Tensor, operand: Tensor, dims: Sequence[int | None]) -> None:
        """Note which axis of the operand each of the result's is."""
        for own, dim in zip(self.by_axis(result), dims, strict=True):
            if own and dim is not None and (theirs := self.by_axis(operand)[dim]):
                _align(theirs, own)

    def reshape(self, result: Tensor, operand: Tensor) -> None:
        before, after = self.of(operand), self.of(result)
        if all(factor.number for factor in (*before, *after)):
            _align(before, after)
            return
        olds, news = ([dim for dim, axis in enumerate(x.dims) if not _holds_one(axis)] for x in (operand, result))
        if [operand.shape[dim] for dim in olds] == [result.shape[dim] for dim in news]:
            sources = dict(zip(news, olds, strict=True))
            self.follow(result, operand, [sources.get(dim) for dim in range(result.rank)])
