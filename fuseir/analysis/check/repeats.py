"""Finds the repeats that nvFuser's passes make and move.

TranslateRepeatToExpand turns a cat of a tensor with itself into a reshape that merges an axis with an expanded one.
MoveRepeatForward takes such a reshape, with the expanded axis on either side, and moves it later. There it always
tiles, so `a a b b` becomes `a b a b`.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from fuseir.analysis.known import KnownSizes
from fuseir.ir import Axis, Fusion, Op, Tensor
from fuseir.ir.arithmetic import size_op
from fuseir.ir.graph import producers, users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


class Repeat(NamedTuple):
    op: Op
    """A reshape, or a cat of a tensor with itself."""
    interleaves: bool
    """Whether the expanded axis is the second of the two that it merges."""
    end: Tensor
    """The tensor that the pass moves it to, or its own result if it stays."""
    passed: tuple[Tensor, ...]
    """The tensors that come before it once it has moved, and so are no longer repeated."""


def self_cats(ops: Sequence[Op]) -> Iterator[tuple[Op, list[Op]]]:
    """Each cat of a tensor with itself along a real axis, with the pads of its operands."""
    cats = [op for op in ops if op.kind == "cat" and len(op.tensors) > 1]
    made_by = producers(ops) if cats else {}
    for cat in cats:
        pads = [op for x in cat.tensors if (op := made_by.get(x.name)) and op.kind == "pad"]
        is_of_one = len(pads) == len(cat.tensors) and len({pad.tensors[0].name for pad in pads}) == 1
        if is_of_one and pads[0].tensors[0].dims[cat.args["dim"]].kind != "b":
            yield cat, pads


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


def _passes(op: Op, axis: int, repeated: Collection[str]) -> bool:
    """Whether the pass can move a repeat along this axis past an op."""
    if has_trait(op, Trait.RESIZES):
        return not op.out.dims[axis].rf
    if op.kind != "cat" and not has_trait(op, Trait.ARITHMETIC):
        return False
    return all(x.name in repeated or (x.rank > axis and x.dims[axis].kind == "b") for x in op.tensors)


def _move(
    start: Op, axis: int, ops: Sequence[Op], later: Mapping[str, list[int]], barred: Collection[Op]
) -> list[Tensor]:
    """The tensors from the repeat to the last one in which all its uses meet, by way of ops that it can pass."""
    repeated, length = {start.out.name: start.out}, 1
    waiting = list(later[start.out.name])
    while waiting:
        op = ops[at := heapq.heappop(waiting)]
        while waiting and waiting[0] == at:
            heapq.heappop(waiting)
        if not isinstance(op.out, Tensor):
            continue
        if op in barred or not _passes(op, axis, repeated):
            break
        repeated[op.out.name] = op.out
        if not waiting:
            length = len(repeated)
        if not later[op.out.name]:
            break
        for position in later[op.out.name]:
            heapq.heappush(waiting, position)
    return list(repeated.values())[:length]


def find_repeats(fusion: Fusion, ops: Sequence[Op]) -> Iterator[Repeat]:
    """Find the repeats that the passes make or move. `ops` are live and well typed, producers first.

    Sizes come from the fusion's own inputs. With none, a reshape counts if some sizes make it such a repeat.
    """
    cats = dict(self_cats(ops))
    found = [(cat, cat.args["dim"], False) for cat in cats]
    if reshapes := [op for op in ops if has_trait(op, Trait.RESHAPES) and op.tensors[0].has_expanded]:
        known = KnownSizes(fusion)
        found += [(op, *way) for op in reshapes if (way := _repeated_axis(op, known))]
    if not found:
        return
    positions, used_by = {op.out.name: at for at, op in enumerate(ops)}, users(ops)
    later = {name: sorted(positions[user.out.name] for user in used_by[name]) for name in positions}
    # By then these pads have made way for a broadcast, which no repeat passes.
    barred = {pad for pads in cats.values() for pad in pads}
    for op, axis, interleaves in found:
        *passed, end = _move(op, axis, ops, later, barred)
        if passed or op in cats:
            yield Repeat(op, interleaves, end, tuple(passed))
