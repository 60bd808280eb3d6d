"""Finds the repeats that nvFuser's MoveRepeatForward pass puts in the wrong order.

The pass takes a reshape that merges an axis with an expanded one, on either side of it, and moves it later. There it
always tiles, so `a a b b` becomes `a b a b`.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence

from fuseir.ir import Axis, Op, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


def _same(before: Axis, after: Axis) -> bool | None:
    sizes = constant(before.size), constant(after.size)
    return True if before.size == after.size else None if None in sizes else sizes[0] == sizes[1]


def _interleaved_axis(op: Op) -> int | None:
    """The axis that a reshape merges with the expanded one after it, if it does nothing else."""
    if not has_trait(op, Trait.RESHAPES):
        return None
    old, new = op.tensors[0].dims, op.out.dims
    for at in range(len(new)) if len(new) == len(old) - 1 else ():
        axis, factor = old[at], old[at + 1]
        if axis.kind == "b" or not factor.is_expanded or constant(factor.size) is None:
            continue
        kept = list(map(_same, (*old[:at], *old[at + 2 :]), (*new[:at], *new[at + 1 :])))
        # A symbolic size may be spelled anew, but the next axis must plainly not be the one that is merged.
        if False not in kept and all(kept[at : at + 1]):
            return at
    return None


def _passes(op: Op, axis: int, repeated: set[str]) -> bool:
    """Whether the pass can move a repeat along this axis past an op."""
    if has_trait(op, Trait.RESIZES):
        return not op.out.dims[axis].rf
    if op.kind != "cat" and not has_trait(op, Trait.ARITHMETIC):
        return False
    return all(x.name in repeated or (x.rank > axis and x.dims[axis].kind == "b") for x in op.tensors)


def _moves(start: Op, axis: int, ops: Sequence[Op], later: Mapping[str, list[int]]) -> bool:
    """Whether all uses of the repeat meet in one tensor, with only ops that it can pass on the way."""
    repeated = {start.out.name}
    waiting = list(later[start.out.name])
    while waiting:
        op = ops[at := heapq.heappop(waiting)]
        while waiting and waiting[0] == at:
            heapq.heappop(waiting)
        if not isinstance(op.out, Tensor):
            continue
        if not _passes(op, axis, repeated):
            return False
        if not waiting:
            return True
        if not later[op.out.name]:
            return False
        repeated.add(op.out.name)
        for position in later[op.out.name]:
            heapq.heappush(waiting, position)
    return False


def misordered_repeats(ops: Sequence[Op]) -> Iterator[Op]:
    """Find the reshapes whose repeat the pass would reorder. `ops` are live and well typed, producers first."""
    found = [(op, axis) for op in ops if (axis := _interleaved_axis(op)) is not None]
    if not found:
        return
    positions, used_by = {op.out.name: at for at, op in enumerate(ops)}, users(ops)
    later = {name: sorted(positions[user.out.name] for user in used_by[name]) for name in positions}
    yield from (op for op, axis in found if _moves(op, axis, ops, later))
