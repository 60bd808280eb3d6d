"""Finds the expansions that nvFuser loses beside an axis that may yet turn out to be a broadcast.

It leaves such an axis open, as symbolic, until it has the sizes of its inputs.
"""

from collections.abc import Iterator

from fuseir.analysis.check.mapped_axes import Dim, MappedAxes, margins
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


def _leaves_open(op: Op, dim: int, known: KnownSizes, with_fixed: bool) -> bool | None:
    """Whether an axis that an op makes is open. None if the op only carries it on."""
    axis, x = op.out.dims[dim], op.tensors[0]
    if has_trait(op, Trait.RESHAPES):
        return not all(map(known.is_fixed, (*x.shape, *op.out.shape) if with_fixed else [axis.size]))
    if has_trait(op, Trait.EXPANDS) and known.is_fixed(axis.size) and not with_fixed:
        return False
    if op.kind == "cat" and dim == op.args["dim"]:
        return not known.is_fixed(axis.size)
    if op.kind == "topk" and dim == op.args["dim"]:
        return not known.is_fixed(x.shape[dim])
    if has_trait(op, Trait.RESIZES) and axis.rf:
        left, right = map(constant, margins(op)[dim])
        return not known.is_fixed(axis.size) and (left is None or right is None or left + right <= 1)
    return None


def _open_axes(storage: Storage, known: KnownSizes, with_fixed: bool) -> set[Dim]:
    """`with_fixed` counts the axes of a fixed size that a reshape of symbolic sizes makes."""
    sources = MappedAxes(storage.ops, known).sources
    found: set[Dim] = set()
    for op in (op for op in storage.ops if op.tensors and isinstance(op.out, Tensor)):
        broadcast = {(x.name, dim) for x in op.tensors for dim, axis in enumerate(x.dims) if axis.kind == "b"}
        for result in op.results:
            for dim, axis in enumerate(result.dims):
                if (is_open := _leaves_open(op, dim, known, with_fixed)) is None:
                    kept = (
                        [(op.tensors[0].name, dim)] if has_trait(op, Trait.ENDS_SEGMENT) else sources[result.name, dim]
                    )
                    deciding = [source in found for source in kept if source in found or source not in broadcast]
                    is_open = all(deciding) if deciding else axis.kind == "?"
                if is_open:
                    found.add((result.name, dim))
    return found


def overruled_expansions(storage: Storage) -> Iterator[Tensor]:
    """The results of pointwise ops and cats in which an expanded axis meets an open one of size 1, and takes that."""
    meetings = [
        (op, dim)
        for op in storage.ops
        if (has_trait(op, Trait.POINTWISE) or op.kind == "cat") and any(x.has_expanded for x in op.tensors)
        for dim in range(op.out.rank)
        if len({x.dims[dim].is_expanded for x in op.tensors if x.rank == op.out.rank}) == 2
    ]
    if not meetings:
        return
    known = KnownSizes(storage.fusion)
    open_axes = _open_axes(storage, known, with_fixed=True)
    for op, dim in meetings:
        others = [x for x in op.tensors if x.rank == op.out.rank and not x.dims[dim].is_expanded]
        if all(known.number(x.shape[dim]) == 1 for x in others) and any((x.name, dim) in open_axes for x in others):
            yield op.out


def _is_dropped(expand: Op, open_axes: set[Dim], known: KnownSizes) -> bool:
    """An expand that states the size of an open axis is put off. If no open axis then grows, all of it is dropped."""
    x = expand.tensors[0]
    sizes = enumerate(zip(x.shape, expand.out.shape, strict=True))
    kept_open = [pair for dim, pair in sizes if (x.name, dim) in open_axes]
    # nvFuser compares how two sizes are computed, not their values. A topk's size is no constant to it.
    deferred = [(old, new) for old, new in kept_open if old != new or known.is_fixed(new)]
    return bool(deferred) and not any(known.number(old) == 1 != known.number(new) for old, new in deferred)


def _expands_a_broadcast(op: Op) -> bool:
    axes = zip(op.tensors[0].dims, op.out.dims, strict=True) if has_trait(op, Trait.EXPANDS) else ()
    return any(old.is_unit and new.is_expanded for old, new in axes)


def dropped_expands(storage: Storage) -> Iterator[Tensor]:
    """The outputs that are a dropped expand, or a view of one. An op that computes keeps the expanded size."""
    expands: dict[Tensor, Op] = {}
    for _, value in storage.returns():
        op = storage.made_by.get(value.name)
        while op and not has_trait(op, Trait.EXPANDS) and op.out.name in storage.viewed:
            op = storage.made_by.get(storage.viewed[op.out.name])
        if op and value.has_expanded and _expands_a_broadcast(op):
            expands[value] = op
    if expands:
        known = KnownSizes(storage.fusion)
        open_axes = _open_axes(storage, known, with_fixed=False)
        yield from (value for value, op in expands.items() if _is_dropped(op, open_axes, known))
