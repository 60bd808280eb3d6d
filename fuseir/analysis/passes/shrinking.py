"""Makes the sizes of two stages small in the same way. No pass depends on how large an axis is."""

import math
from typing import Any

from fuseir.analysis.sizes import Sized, sized
from fuseir.diagnostics import FuseirError
from fuseir.ir import Axis, Const, Example, Expr, Fusion, Tensor
from fuseir.ir.graph import map_values, tensors
from fuseir.ir.values import fold

_SMALL = 3
_MOST_TRIES = 16


def cost(given: Sized) -> int:
    """How many elements an evaluation makes."""
    return sum(math.prod(size or 1 for size in given.sizes.shape_of(x)) for x in tensors(given.fusion))


def _scaled(number: Any, size: int) -> Any:
    if type(number) is not int or not number:
        return number
    factor = 1
    while number % size == 0:
        number, factor = number // size, factor * _SMALL
    return number * factor


def _with_small(fusion: Fusion, size: int) -> Fusion:
    """The fusion with a small number in place of `size`, wherever that is a factor of an integer."""
    memo: dict[Any, Any] = {}

    def leaf(value: Any) -> Any:
        return Const(_scaled(value.value, size), value.dtype) if isinstance(value, Const) else value

    def scalar(value: Any) -> Any:
        return fold(value, leaf, lambda expr, args: Expr(expr.kind, tuple(args), expr.dtype, expr.spelling), memo)

    def axes(given: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(axis._replace(extent=scalar(axis.extent), expanded=scalar(axis.expanded)) for axis in given)

    def changed(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value._replace(axes=axes(value.axes), logical=value.logical and axes(value.logical))
        return scalar(value)

    examples = tuple(
        Example(one.shape and tuple(_scaled(n, size) for n in one.shape), value=_scaled(one.value, size))
        for one in fusion.examples
        if one
    )
    return map_values(fusion, changed)._replace(examples=examples, domains={})


def shrunk(before: Sized, after: Sized, most: int) -> tuple[Sized, Sized] | None:
    """Both stages with a cost of at most `most`, or None if their ops do not fit any such sizes that were tried."""
    tried: set[int] = set()
    while max(cost(before), cost(after)) > most:
        sizes = {size or 0 for x in tensors(before.fusion) for size in before.sizes.shape_of(x)} - tried
        # The smallest are the likeliest to be no product of others.
        size = min((size for size in sizes if size > 2 * _SMALL), default=None)
        if size is None or len(tried) == _MOST_TRIES:
            return None
        tried.add(size)
        try:
            before, after = sized(_with_small(before.fusion, size)), sized(_with_small(after.fusion, size))
        except FuseirError:
            continue
    return before, after
