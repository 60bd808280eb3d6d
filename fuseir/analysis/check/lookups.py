"""Finds the lookups whose index nvFuser ignores.

Where the loop over the result is also a loop over the table, the pointwise kernel reads the table as one contiguous
run, at the loop's own position.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from fuseir.analysis.check.mapped_axes import MappedAxes
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor
from fuseir.ir.graph import users
from fuseir.ir.layout import memory_order
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait

_LOOKUPS = ("select", "index_select", "take_along_axis")
"""nvFuser leaves a plain gather and an embedding to torch."""
_ENDS_ITS_KERNEL = (Trait.ENDS_SEGMENT, Trait.OWN_KERNEL, Trait.RESIZES)


class _Axes(MappedAxes):
    """Also maps the axes that a lookup keeps, and those of its index."""

    def __init__(self, ops: Sequence[Op], known: KnownSizes, tables: Mapping[Op, Tensor]) -> None:
        self._tables = tables
        super().__init__(ops, known)

    def _add(self, op: Op) -> None:
        if op not in self._tables:
            return super()._add(op)
        table, index, out, along = self._tables[op], op.args["index"], op.out, op.args["dim"]
        for dim in range(table.rank):
            if dim != along:
                self._join(table, dim, out, dim - (dim > along and out.rank < table.rank))
        for dim in range(out.rank) if isinstance(index, Tensor) and index.rank == out.rank else ():
            self._join(index, dim, out, dim)


def _table_in_memory(storage: Storage, lookup: Op, is_only_gather: bool) -> Tensor:
    """The tensor that a lookup reads. A pass moves a fusion's only take_along_axis ahead of unary ops."""
    table = lookup.tensors[0]
    while is_only_gather and (op := storage.made_by.get(table.name)):
        if not has_trait(op, Trait.ARITHMETIC) or len(op.operands) != 1:
            break
        table = op.tensors[0]
    return table


def _runs_on(storage: Storage, table: Tensor, along: int) -> bool:
    """Whether an axis makes one contiguous run with a neighbour in memory."""
    layout = storage.fusion.layouts.get(table.name)
    order = memory_order(layout.stride_order if layout else None, table.rank)
    stored = [at for at, dim in enumerate(order) if table.dims[dim].kind != "b"]
    return any(
        along in (order[outer], order[inner]) and (layout is None or layout.contiguity[outer])
        for outer, inner in pairwise(stored)
    )


def _in_its_kernel(lookup: Op, used_by: Mapping[str, list[Op]]) -> list[Tensor]:
    """Its result and what follows from that. Nothing if a reduction does, whose kernel was seen to be right."""
    found, seen = [lookup.out], {lookup}
    for x in found:
        for op in used_by[x.name]:
            if has_trait(op, Trait.REDUCES):
                return []
            if op not in seen and not any(has_trait(op, trait) for trait in _ENDS_ITS_KERNEL):
                seen.add(op)
                found += op.results
    return found


def ignored_indices(storage: Storage) -> Iterator[Tensor]:
    """The results of the lookups that, or whose users, have all the axes of their table."""
    lookups = [op for op in storage.ops if op.kind in _LOOKUPS]
    if not lookups:
        return
    gathers = [op for op in storage.ops if op.kind in ("gather", "take_along_axis")]
    tables = {op: _table_in_memory(storage, op, gathers == [op]) for op in lookups}
    # A table is an input of its kernel, so no axis is mapped across the op that makes it.
    makers = {storage.made_by.get(table.name) for table in tables.values()}
    ops = [op for op in storage.ops if op not in makers or op in tables]
    axes, used_by = _Axes(ops, KnownSizes(storage.fusion), tables), users(ops)

    def real_axes(x: Tensor) -> tuple[object, ...]:
        return axes.classes([(x.name, dim) for dim, axis in enumerate(x.dims) if axis.kind != "b"])

    for op, table in tables.items():
        own = set(real_axes(table))
        # nvFuser cuts a fusion that maps two axes of one tensor to each other.
        is_fused = len(own) == len(real_axes(table))
        loops_over_table = any(own.issubset(real_axes(x)) for x in _in_its_kernel(op, used_by))
        if is_fused and loops_over_table and _runs_on(storage, table, op.args["dim"]):
            yield op.out
