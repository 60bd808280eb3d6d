"""Finds the in-place updates that lose the layout of their target.

SegmentInplaceUpdate gives a write that has to do with a broadcast a kernel of its own. The copy that it adds for that
has no stride order, so it writes the target as if that were contiguous.
"""

from collections.abc import Iterator

from fuseir.analysis.check.repeats import self_cats
from fuseir.analysis.check.storage import Storage
from fuseir.ir import Tensor
from fuseir.ir.layout import memory_order
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


def _relies_on_its_order(storage: Storage, target: Tensor) -> bool:
    """Whether an input has a stride order, and is not contiguous. With none, `strided-target` warns of any update."""
    layout = storage.fusion.layouts.get(target.name)
    if layout is None or not layout.stride_order:
        return False
    stored = [dim for dim in memory_order(layout.stride_order, target.rank) if target.dims[dim].kind != "b"]
    return stored != sorted(stored) or False in layout.contiguity


def _around_broadcasts(storage: Storage) -> set[str]:
    """The tensors that lead to a broadcast op, and those that follow from one."""
    broadcasts = {op for op in storage.ops if has_trait(op, Trait.ADDS_AXES)}
    broadcasts.update(cat for cat, _ in self_cats(storage.ops))
    before: set[str] = set()
    after: set[str] = set()
    for op in storage.ops:
        if op in broadcasts or any(x.name in after for x in op.tensors):
            after.update(x.name for x in op.results)
    for op in reversed(storage.ops):
        if op in broadcasts or any(x.name in before for x in op.results):
            before.update(x.name for x in op.tensors)
    return before | after


def _is_stretched(storage: Storage, target: Tensor) -> bool:
    """Whether a pointwise op gives a size to one of its broadcast axes."""
    alike = {target.name}
    for op in storage.ops:
        if has_trait(op, Trait.POINTWISE) and any(x.name in alike for x in op.tensors):
            if any(old.kind == "b" != new.kind for old, new in zip(target.dims, op.out.dims, strict=False)):
                return True
            alike.add(op.out.name)
    return False


def reordered_targets(storage: Storage) -> Iterator[Tensor]:
    """The inputs with a stride order of their own, whose update the pass sets apart."""
    updates = [(value, storage.inputs[target]) for _, value, target in storage.updates()]
    if updates := [(value, target) for value, target in updates if _relies_on_its_order(storage, target)]:
        near = _around_broadcasts(storage)
        for value, target in updates:
            if value.name in near or target.name in near or _is_stretched(storage, target):
                yield target
