"""Finds the pads and slices for which nvFuser computes a wrong index."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

from fuseir.analysis.check.mapped_axes import MappedAxes, Transform, margins
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import users
from fuseir.ops import SPECS, has_trait
from fuseir.ops.traits import Trait

_Order = tuple[int | None, ...]
"""For each axis of a later tensor, its position in an earlier one, if it has one."""


class Resizes:
    """The pads and slices of a valid fusion. Sizes come from its own inputs, if it has any."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._ops = [op for op in storage.ops if has_trait(op, Trait.RESIZES)]

    @cached_property
    def _known(self) -> KnownSizes:
        return KnownSizes(self._storage.fusion)

    @cached_property
    def _axes(self) -> MappedAxes:
        return MappedAxes(self._storage.ops, self._known)

    @cached_property
    def _users(self) -> dict[str, list[Op]]:
        return users(self._storage.ops)

    def self_shifts(self) -> Iterator[Tensor]:
        """Those that shift an axis which is mapped to their own result. The two then get one index."""
        for transform in self._axes.transforms if self._ops else ():
            op, before, after, _ = transform
            if transform.is_resize and self._axes.classes(before) == self._axes.classes(after):
                dim = before[0][1]
                size, (shift, _) = op.out.shape[dim], margins(op)[dim]
                keeps_size = self._known.same(op.tensors[0].shape[dim], size) is not False
                if keeps_size and self._known.number(size) != 1 and self._known.number(shift) != 0:
                    yield op.out

    def merged_in_cycles(self) -> Iterator[Tensor]:
        """The reshapes that merge a resized axis, where a second resize leads back to the axis before the first."""
        if len(self._ops) < 2:
            return
        axes = self._axes
        for first in axes.transforms:
            for merge in axes.uses(first.after) if first.is_resize else ():
                seconds = [one for one in axes.uses(merge.after) if one.is_resize and len(merge.before) > 1]
                back = [one for one in seconds if axes.classes(first.before)[0] in axes.reached_from(one.after)]
                if any(self._leads_to(first.op, merge.op) and self._leads_to(merge.op, one.op) for one in back):
                    yield merge.op.out

    def beside_reshapes(self) -> Iterator[Tensor]:
        """Those that, with a reshape or two, make a second way from one axis to another. The index may take either."""
        for resize in self._axes.transforms if self._ops else ():
            if not resize.is_resize or self._known.number(resize.op.out.shape[resize.after[0][1]]) == 1:
                continue
            if self._meets_split(resize) or self._is_undone(resize) or self._meets_in_merges(resize):
                yield resize.op.out

    def _meets_split(self, resize: Transform) -> bool:
        """Whether its new axis is mapped to a part of its old one, which a reshape splits."""
        axes = self._axes
        splits = (one for one in axes.uses(resize.before) if len(one.before) == 1 < len(one.after))
        return any(axes.classes(resize.after)[0] in axes.classes(one.after) for one in splits)

    def _is_undone(self, resize: Transform) -> bool:
        """Whether a reshape before or after it leads from its new axis straight back to its old one."""
        axes = self._axes
        ends = axes.classes(resize.before + resize.after)
        starts_at_0 = self._margins(resize.op, resize.before[0][1])[0] == 0
        for reshape in axes.uses(resize.after):
            if reshape.is_resize or ends[0] not in axes.classes(reshape.after):
                continue
            # Both ways give the same index for the first copy in a cat.
            if starts_at_0 and reshape.op.kind == "cat" and self._leads_to(reshape.op, resize.op):
                continue
            # Halves that are stacked or unstacked have a second resized axis, and were not seen to go wrong.
            others = set(axes.classes(reshape.before + reshape.after)).difference(ends)
            resizes = (one for one in axes.transforms if one.is_resize)
            if all(others.isdisjoint(axes.classes(one.before + one.after)) for one in resizes) and (
                self._leads_to(resize.op, reshape.op) or self._leads_to(reshape.op, resize.op)
            ):
                return True
        return False

    def _meets_in_merges(self, resize: Transform) -> bool:
        """Whether its old axis and its new one are each merged with others, in two ways, into one and the same axis."""
        axes = self._axes
        old, new = ([one for one in axes.uses(end) if len(one.before) > 1] for end in (resize.before, resize.after))
        return any(
            axes.classes(a.after) == axes.classes(b.after) and a.manner != b.manner for a, b in product(old, new)
        )

    def beside_shared_merges(self) -> Iterator[Tensor]:
        """The merges that lead from a resize's old axis to its new one, and are read by a resize and by another op."""
        for resize in self._axes.transforms if self._ops else ():
            for merge in self._axes.uses(resize.before) if resize.is_resize else ():
                if len(merge.before) > 1 and self._axes.classes(merge.after) == self._axes.classes(resize.after):
                    readers = self._users[merge.op.out.name]
                    if len(readers) > 1 and any(has_trait(reader, Trait.RESIZES) for reader in readers):
                        yield merge.op.out

    def _leads_to(self, earlier: Op, later: Op) -> bool:
        return earlier in self._storage.behind(later.out)

    def lone_rows(self) -> Iterator[Tensor]:
        """Those that keep one position, not the first, of the axis before two whole ones, for pointwise ops.

        The kernel takes the three axes for one contiguous run, which starts at 0.
        """
        for op in self._ops:
            x = op.tensors[0]
            inner = [dim for dim, axis in enumerate(x.dims) if axis.kind != "b"][-3:]
            if len(inner) < 3 or constant(op.out.shape[inner[0]]) != 1 or self._is_view(x):
                continue
            cut, *others = (self._margins(op, dim) for dim in inner)
            if cut[0] != 0 and others == [[0, 0], [0, 0]] and any(self._orders_computed_in(op.out, inner[0])):
                yield op.out

    def lone_columns(self) -> Iterator[Tensor]:
        """Those that keep one position of the last axis, which is then permuted ahead of two or more whole ones.

        The kernel takes those for one contiguous run, as if no other positions lay between their elements.
        """
        for op in self._ops:
            x = op.tensors[0]
            stored = [dim for dim, axis in enumerate(x.dims) if axis.kind != "b"]
            if len(stored) < 3 or constant(op.out.shape[stored[-1]]) != 1 or self._is_view(x):
                continue
            whole = {dim for dim in stored if self._margins(op, dim) == [0, 0]}
            for order in self._orders_computed_in(op.out, stored[-1]):
                run = [dim for dim in order[order.index(stored[-1]) + 1 :] if dim in stored]
                is_in_order = any(run == stored[at : at + len(run)] for at in range(len(stored)))
                if len(run) > 1 and is_in_order and whole.issuperset(run):
                    yield op.out

    def _margins(self, op: Op, dim: int) -> list[int | None]:
        return [self._known.number(width) for width in margins(op)[dim]]

    def _is_view(self, x: Tensor) -> bool:
        """Whether it is a view of another tensor. No slice of one was seen to go wrong."""
        made = self._storage.made_by.get(x.name)
        return made is not None and has_trait(made, Trait.VIEW) and not has_trait(made, Trait.ENDS_SEGMENT)

    def _orders_computed_in(self, kept: Tensor, lone: int) -> Iterator[_Order]:
        """How its axes lie in the arithmetic ops that follow it, for as long as the lone one stays a broadcast."""
        pending: list[tuple[Tensor, _Order]] = [(kept, tuple(range(kept.rank)))]
        seen = set()
        while pending:
            x, order = pending.pop()
            for op in self._users[x.name]:
                if (sources := _sources(op)) is None:
                    continue
                new = tuple(None if source is None else order[source] for source in sources)
                if lone in new and op.out.dims[new.index(lone)].kind == "b" and (op.out.name, new) not in seen:
                    seen.add((op.out.name, new))
                    pending.append((op.out, new))
                    if has_trait(op, Trait.ARITHMETIC):
                        yield new


def _sources(op: Op) -> Sequence[int | None] | None:
    """For each axis of an op's result, the one that it keeps. None for an op that does more, or ends the kernel."""
    if not isinstance(op.out, Tensor) or has_trait(op, Trait.ENDS_SEGMENT):
        return None
    if any(has_trait(op, trait) for trait in (Trait.ARITHMETIC, Trait.COPIES, Trait.EXPANDS)):
        return range(op.out.rank) if all(x.rank in (0, op.out.rank) for x in op.tensors) else None
    source_axes = SPECS[op.kind].source_axes if op.kind in SPECS else None
    return source_axes(op) if source_axes else None
