"""Finds the expands that nvFuser drops when it learns the sizes of its inputs.

It defers an expand that is given a size for an axis which may yet turn out to be a broadcast. If that axis then keeps
its size, it takes the whole op for a copy, whatever it does to the other axes.
"""

from collections.abc import Iterator

from fuseir.analysis.check.mapped_axes import Dim, MappedAxes, margins
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


def _leaves_open(op: Op, dim: int, known: KnownSizes) -> bool | None:
    """Whether an op makes an axis of which nvFuser can't yet tell if it is a broadcast. None if it makes no new one."""
    axis = op.out.dims[dim]
    if has_trait(op, Trait.RESHAPES):
        return not known.is_fixed(axis.size)
    if op.kind == "topk" and dim == op.args["dim"]:
        return not known.is_fixed(op.tensors[0].shape[dim])
    if has_trait(op, Trait.RESIZES) and axis.rf:
        left, right = map(constant, margins(op)[dim])
        return not known.is_fixed(axis.size) and (left is None or right is None or left + right <= 1)
    return None


def _open_axes(storage: Storage, known: KnownSizes) -> set[Dim]:
    """The axes that nvFuser has as symbolic until it has the inputs."""
    sources = MappedAxes(storage.ops, known).sources
    found: set[Dim] = set()
    for op in (op for op in storage.ops if op.tensors and isinstance(op.out, Tensor)):
        operands = {x.name: x for x in op.tensors}
        for result in op.results:
            for dim, axis in enumerate(result.dims):
                if (is_open := _leaves_open(op, dim, known)) is None:
                    kept = (
                        [(op.tensors[0].name, dim)] if has_trait(op, Trait.ENDS_SEGMENT) else sources[result.name, dim]
                    )
                    real = [
                        (name, at) for name, at in kept if name not in operands or operands[name].dims[at].kind != "b"
                    ]
                    is_open = found.issuperset(real) if real else axis.kind == "?"
                if is_open:
                    found.add((result.name, dim))
    return found


def _is_dropped(expand: Op, open_axes: set[Dim], known: KnownSizes) -> bool:
    x = expand.tensors[0]
    sizes = enumerate(zip(x.shape, expand.out.shape, strict=True))
    kept_open = [pair for dim, pair in sizes if (x.name, dim) in open_axes]
    # Two sizes that are computed apart differ for nvFuser, whatever their values. So does a topk's from its `k`.
    deferred = [(old, new) for old, new in kept_open if old != new or known.is_fixed(new)]
    return bool(deferred) and not any(known.number(old) == 1 != known.number(new) for old, new in deferred)


def _expands_a_broadcast(op: Op) -> bool:
    axes = zip(op.tensors[0].dims, op.out.dims, strict=True) if has_trait(op, Trait.EXPANDS) else ()
    return any(old.is_unit and new.is_expanded for old, new in axes)


def dropped_expands(storage: Storage) -> Iterator[Tensor]:
    """The outputs that are such an expand, or a view of one. An op that computes keeps the expanded size."""
    expands: dict[Tensor, Op] = {}
    for _, value in storage.returns():
        op = storage.made_by.get(value.name)
        while op and not has_trait(op, Trait.EXPANDS) and op.out.name in storage.viewed:
            op = storage.made_by.get(storage.viewed[op.out.name])
        if op and value.has_expanded and _expands_a_broadcast(op):
            expands[value] = op
    if expands:
        known = KnownSizes(storage.fusion)
        open_axes = _open_axes(storage, known)
        yield from (value for value, op in expands.items() if _is_dropped(op, open_axes, known))
