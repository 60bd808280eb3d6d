"""Finds the pads and slices for which nvFuser computes a wrong index."""

from collections.abc import Iterator
from functools import cached_property

from fuseir.analysis.check.mapped_axes import MappedAxes, margins
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import users
from fuseir.ops import SPECS, has_trait
from fuseir.ops.traits import Trait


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
            cut, *others = ([self._known.number(width) for width in margins(op)[dim]] for dim in inner)
            if cut[0] != 0 and others == [[0, 0], [0, 0]] and self._is_computed_on(op.out, inner[0]):
                yield op.out

    def _is_view(self, x: Tensor) -> bool:
        """Whether it is a view of another tensor. No slice of one was seen to go wrong."""
        made = self._storage.made_by.get(x.name)
        return made is not None and has_trait(made, Trait.VIEW) and not has_trait(made, Trait.ENDS_SEGMENT)

    def _is_computed_on(self, row: Tensor, row_dim: int) -> bool:
        """Whether an arithmetic op reads it, maybe through copies and permutes, and leaves that axis a broadcast."""
        pending = [(row, row_dim)]
        while pending:
            x, dim = pending.pop()
            for op in self._users[x.name]:
                if has_trait(op, Trait.ARITHMETIC):
                    if op.out.dims[dim].kind == "b":
                        return True
                elif has_trait(op, Trait.COPIES):
                    pending.append((op.out, dim))
                elif op.kind in SPECS and (source_axes := SPECS[op.kind].source_axes) and dim in source_axes(op):
                    pending.append((op.out, source_axes(op).index(dim)))
        return False
