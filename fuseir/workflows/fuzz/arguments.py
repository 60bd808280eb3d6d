"""Draws the arguments of a call that are not operands, by the names that nvFuser's frontend gives them.

An argument that has no row here keeps the value that the op's sample gives it.
"""

from collections.abc import Callable
from typing import Any

from fuseir.frontend.definition import DataType
from fuseir.ir import ONE, Const, ScalarValue, Tensor
from fuseir.ir.arithmetic import constant, size_op
from fuseir.workflows.fuzz.draft import Draft

Arguments = dict[str, Any]
Draw = Callable[[Draft, Tensor], Arguments]
"""From the call's first tensor. What it gives need not fit: the frontend refuses that, and it is drawn again."""


def _plain(size: ScalarValue) -> Any:
    return size if (known := constant(size)) is None else known


def _some_axes(draft: Draft, x: Tensor) -> list[int]:
    return sorted(draft.chance.sample(range(x.rank), min(x.rank, draft.chance.choice((1, 1, 1, 1, 2, 2, 3)))))


def _any_axis(draft: Draft, x: Tensor) -> int:
    return draft.chance.randrange(max(x.rank, 1))


def _order(draft: Draft, x: Tensor) -> list[int]:
    return draft.chance.sample(range(x.rank), x.rank)


def _broadcast_axes(draft: Draft, x: Tensor) -> Arguments:
    broadcast = [dim for dim, axis in enumerate(x.dims) if axis.kind == "b"] or [x.rank]
    dims = sorted(draft.chance.sample(broadcast, draft.chance.randint(1, len(broadcast))))
    return {"dims": dims, "squeeze_expanded": any(axis.is_expanded for axis in x.dims)}


def _new_axes(draft: Draft, x: Tensor, counts: tuple[int, ...] = (1, 1, 2)) -> list[bool]:
    flags = [False] * x.rank
    for _ in range(draft.chance.choice(counts)):
        flags.insert(draft.chance.randint(0, len(flags)), True)
    return flags


def _expansion(draft: Draft, x: Tensor) -> Arguments:
    can_expand = [axis.kind == "b" and not axis.is_expanded for axis in x.dims]
    flags, own = _new_axes(draft, x, (0, 0, 1) if any(can_expand) else (1, 1, 2)), iter(range(x.rank))
    sources = [None if flag else next(own) for flag in flags]
    kept = list(map(_plain, x.shape) if draft.chance.random() < 0.8 else draft.shape(x))
    shape = [draft.size() if dim is None or can_expand[dim] else kept[dim] for dim in sources]
    return {"shape": shape, "broadcast_dims": [at for at, flag in enumerate(flags) if not flag]}


def _new_shape(draft: Draft, x: Tensor) -> Arguments:
    """Merges and splits of axes. Sizes that may vary mostly stay so, for the sake of a second call."""
    chance = draft.chance
    shape: list[Any] = list(x.shape) if chance.random() < 0.8 else [Const(size, "int64") for size in draft.shape(x)]
    for _ in range(chance.choice((1, 1, 1, 2, 2, 3))):
        at, move = chance.randrange(max(len(shape), 1)), chance.random()
        size = draft.number(shape[at]) if shape else 1
        factors = [factor for factor in (2, 3, 4, 5, 8, 16) if size % factor == 0 and size != factor]
        if move < 0.45 and at + 1 < len(shape):
            shape[at : at + 2] = [size_op("mul", shape[at], shape[at + 1])]
        elif move < 0.9 and factors:
            factor = Const(chance.choice(factors), "int64")
            shape[at : at + 1] = chance.sample([factor, size_op("div", shape[at], factor)], 2)
        elif move < 0.45 or move > 0.9 or not shape:
            shape.insert(at, ONE)
    sizes = list(map(_plain, shape))
    if sizes and 0 not in draft.shape(x) and chance.random() < 0.2:
        sizes[chance.randrange(len(sizes))] = -1
    return {"new_shape": sizes}


def _widths(draft: Draft, x: Tensor) -> Arguments:
    widths, shape = [0, 0] * x.rank, draft.shape(x)
    for dim in _some_axes(draft, x):
        step = draft.chance.choice((1, 1, 2, 3, 4, shape[dim] // 2 or 1, shape[dim]))
        pairs = ((0, step), (0, step), (step, 0), (step, 0), (step, step), (step, -step), (-step, step), (-step, 0))
        at = 2 * (x.rank - 1 - dim)
        widths[at : at + 2] = draft.chance.choice((*pairs, (0, -step), (1, step)))
    return {"pad_widths": widths}


def _bounds(draft: Draft, x: Tensor) -> Arguments:
    shape, chance = draft.shape(x), draft.chance
    starts, ends = [0] * x.rank, list(map(_plain, x.shape) if chance.random() < 0.5 else shape)
    for dim in _some_axes(draft, x):
        size, any_one = shape[dim], chance.randrange(max(shape[dim], 1))
        half, last = size // 2 or 1, max(size - 1, 1)
        ranges = [(0, half), (size // 2, size), (min(1, last - 1), size), (0, last), (any_one, any_one + 1)]
        ranges += [(any_one, chance.randint(any_one + 1, size + 2))] + [(any_one, any_one)] * (0 in draft.style.sizes)
        starts[dim], ends[dim] = chance.choice(ranges)
    return {"start_indices": starts, "end_indices": ends}


def _flag(name: str) -> Draw:
    return lambda draft, x: {name: draft.chance.random() < 0.5}


def _shape_of(draft: Draft, x: Tensor) -> Arguments:
    return {"shape": list(map(_plain, x.shape))}


DRAWS: dict[str, Draw] = {
    "dim": lambda draft, x: {"dim": _any_axis(draft, x)},
    "dims": lambda draft, x: {"dims": _some_axes(draft, x)},
    "permute.dims": lambda draft, x: {"dims": _order(draft, x)},
    "squeeze.dims": _broadcast_axes,
    "stride_order": lambda draft, x: {"stride_order": _order(draft, x)},
    "is_broadcast_dim": lambda draft, x: {"is_broadcast_dim": _new_axes(draft, x)},
    "shape": _shape_of,
    "broadcast_dims": _expansion,
    "new_shape": _new_shape,
    "pad_widths": _widths,
    "start_indices": _bounds,
    "diagonal": lambda draft, x: {"diagonal": draft.chance.randint(-2, 2)},
    "correction": lambda draft, x: {"correction": draft.chance.randint(0, 1)},
    "dtype": lambda draft, x: {"dtype": DataType(draft.chance.choice(draft.style.dtypes))},
    "keepdim": _flag("keepdim"),
    "descending": _flag("descending"),
    "largest": _flag("largest"),
}
"""By a parameter's name, after its function's where that gives it another sense."""
ALWAYS_DRAWN = ("keepdim",)
"""These are drawn even where a sample leaves them out."""
