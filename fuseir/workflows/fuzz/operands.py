"""Finds the further operands of a call. Tensors that part and meet again are what a compiler most often gets wrong."""

import math
from collections.abc import Sequence
from typing import Any

from fuseir.ir import Const, Tensor, dtypes
from fuseir.ops.samples import Operand
from fuseir.workflows.fuzz.draft import Draft

_CONSTANTS = {dtypes.INTEGER: (1, 2, 2, 3), dtypes.FLOATING: (0.25, 0.5, 1.0, 2.0, -1.5, 0.0)}


def can_play(tensor: Tensor, role: Operand) -> bool:
    return dtypes.category(tensor.dtype) == dtypes.category(role.dtype)


def dtype_for(draft: Draft, role: Operand) -> str:
    """A dtype of the fusion's style for one of a sample's operands, or else the operand's own."""
    alike = [dtype for dtype in draft.style.dtypes if dtypes.category(dtype) == dtypes.category(role.dtype)]
    return draft.chance.choice(alike or [role.dtype])


def scalar_for(draft: Draft, role: Operand) -> Any:
    value = draft.chance.choice(_CONSTANTS[dtypes.DTYPES[role.dtype].category])
    is_input = draft.chance.random() < (0.5 if role.is_input else 0.1)
    return draft.new_scalar_input(value, role.dtype) if is_input else Const(value, role.dtype)


def partner(draft: Draft, x: Tensor, dtype: str) -> Tensor:
    """A tensor to go with `x`: one that is there, one that is made to fit, or a new input. The op may refuse it."""
    chance, shape = draft.chance, draft.shape(x)
    others = [y for y in draft.tensors if y is not x and dtypes.category(y.dtype) == dtypes.category(dtype)]
    fitting, way = [y for y in others if _broadcasts(draft.shape(y), shape)], chance.random()
    if way < 0.55 and fitting:
        return chance.choice(fitting)
    if way < 0.7 and others:
        return fitted(draft, chance.choice(others), shape)
    if 0.7 <= way < 0.78 and x.dtype == dtype:
        return x
    if way < 0.82 and others:
        return chance.choice(others)
    return draft.new_input(_related(draft, shape), dtype)


def _broadcasts(a: Sequence[int], b: Sequence[int]) -> bool:
    return all(one == other or 1 in (one, other) for one, other in zip(a[::-1], b[::-1], strict=False))


def _related(draft: Draft, shape: Sequence[int]) -> list[int]:
    """A shape like this one, as broadcasts, cats, indices and products want it."""
    chance, own = draft.chance, list(shape)
    at = chance.randrange(max(len(own), 1))
    shapes = (
        own,
        own,
        own,
        own[at:],
        [1 if chance.random() < 0.5 else size for size in own],
        [*own[:at], draft.size(), *own[at + 1 :]],
        [*own[:-2], *own[-1:], draft.size()],
        [draft.size(), *own[-1:]],
        [draft.size()],
    )
    return chance.choice(shapes)


def fitted(draft: Draft, x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x`, brought to a shape by ops that only move its elements. Raises Mismatch if they can't."""
    chance, own = draft.chance, draft.shape(x)
    if own == tuple(shape):
        return x
    made: Tensor
    if sorted(own) == sorted(shape) and chance.random() < 0.7:
        left = chance.sample(range(x.rank), x.rank)
        order = [left.pop([own[dim] for dim in left].index(size)) for size in shape]
        made = draft.call("permute", x, order)
    elif math.prod(own) == math.prod(shape):
        made = draft.call("reshape", x, list(shape))
    elif x.rank < len(shape):
        kept = sorted(chance.sample(range(len(shape)), x.rank))
        made = draft.call("broadcast_in_dim", fitted(draft, x, [shape[dim] for dim in kept]), list(shape), kept)
    elif x.rank > len(shape):
        made = fitted(draft, draft.call(chance.choice(("sum", "max")), x, [chance.randrange(x.rank)]), shape)
    elif any(have > want for have, want in zip(own, shape, strict=True)):
        sizes = list(map(min, own, shape))
        starts = [chance.choice((0, have - size)) for have, size in zip(own, sizes, strict=True)]
        ends = [start + size for start, size in zip(starts, sizes, strict=True)]
        made = fitted(draft, draft.call("slice", x, starts, ends), shape)
    else:
        pairs = [chance.sample((0, want - have), 2) for have, want in zip(own, shape, strict=True)]
        made = draft.call("pad", x, [width for pair in reversed(pairs) for width in pair])
    draft.tensors.append(made)
    return made
