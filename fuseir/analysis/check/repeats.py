"""Finds the repeats that nvFuser's MoveRepeatForward pass moves.

The pass takes a reshape that merges an axis with an expanded one, on either side of it, and moves it later. There it
always tiles, so `a a b b` becomes `a b a b`.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fuseir.analysis.known import KnownSizes
from fuseir.ir import Axis, Fusion, Op, Tensor
from fuseir.ir.arithmetic import size_op
from fuseir.ir.graph import users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


class Repeat(NamedTuple):
    reshape: Op
    interleaves: bool
    """Whether the expanded axis is the second of the two that it merges."""
    end: Tensor
    """The tensor that the pass moves it to."""


def _may_repeat(old: Sequence[Axis], new: Sequence[Axis], at: int, interleaves: bool, known: KnownSizes) -> bool:
    """Whether some sizes make `new` of `old` by merging the axis `at` with the next, one of the two being expanded."""
    axis, factor = (old[at], old[at + 1]) if interleaves else (old[at + 1], old[at])
    if axis.kind == "b" or not factor.is_expanded or not known.is_fixed(factor.size):
        return False
    sizes = [one.size for one in old]
    sizes[at : at + 2] = [size_op("mul", axis.size, factor.size)]
    if (known.number(new[at].size) or 0) % (known.number(factor.size) or 1) or known.same(new[at].size, factor.size):
        return False
    return all(known.same(size, after.size) is not False for size, after in zip(sizes, new, strict=True))


def _repeated_axis(op: Op, known: KnownSizes) -> tuple[int, bool] | None:
    """The axis that a reshape makes of an expanded one and another, if it does no more, and whether it interleaves."""
    old, new = op.tensors[0].dims, op.out.dims
    if len(old) > len(new) + 1:
        # Axes of size 1 are squeezed by an op of their own, before the merge.
        old = tuple(axis for axis in old if known.number(axis.size) != 1)
    if len(old) != len(new) + 1:
        return None
    ways = ((at, interleaves) for interleaves in (True, False) for at in range(len(new)))
    return next((way for way in ways if _may_repeat(old, new, *way, known)), None)


def _passes(op: Op, axis: int, repeated: set[str]) -> bool:
    """Whether the pass can move a repeat along this axis past an op."""
    if has_trait(op, Trait.RESIZES):
        return not op.out.dims[axis].rf
    if op.kind != "cat" and not has_trait(op, Trait.ARITHMETIC):
        return False
    return all(x.name in repeated or (x.rank > axis and x.dims[axis].kind == "b") for x in op.tensors)


def _end_of_move(start: Op, axis: int, ops: Sequence[Op], later: Mapping[str, list[int]]) -> Tensor | None:
    """The last tensor in which all uses of the repeat meet, with only ops that it can pass on the way."""
    repeated, end = {start.out.name}, None
    waiting = list(later[start.out.name])
    while waiting:
        op = ops[at := heapq.heappop(waiting)]
        while waiting and waiting[0] == at:
            heapq.heappop(waiting)
        if not isinstance(op.out, Tensor):
            continue
        if not _passes(op, axis, repeated):
            break
        if not waiting:
            end = op.out
        if not later[op.out.name]:
            break
        repeated.add(op.out.name)
        for position in later[op.out.name]:
            heapq.heappush(waiting, position)
    return end


def moved_repeats(fusion: Fusion, ops: Sequence[Op]) -> Iterator[Repeat]:
    """Find the reshapes that the pass would move. `ops` are live and well typed, producers first.

    Sizes come from the fusion's own inputs. With none, a reshape counts if some sizes make it such a repeat.
    """
    reshapes = [op for op in ops if has_trait(op, Trait.RESHAPES) and op.tensors[0].has_expanded]
    if not reshapes:
        return
    known = KnownSizes(fusion)
    found = [(op, *way) for op in reshapes if (way := _repeated_axis(op, known))]
    if not found:
        return
    positions, used_by = {op.out.name: at for at, op in enumerate(ops)}, users(ops)
    later = {name: sorted(positions[user.out.name] for user in used_by[name]) for name in positions}
    for op, axis, interleaves in found:
        if (end := _end_of_move(op, axis, ops, later)) is not None:
            yield Repeat(op, interleaves, end)
