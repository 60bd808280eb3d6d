"""Finds the outputs to which nvFuser gives a wrong shape, since it mishandles an expanded axis or a repeat."""

from collections.abc import Iterator, Sequence

from fuseir.analysis.check.repeats import Repeat, find_repeats
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor
from fuseir.ir.arithmetic import constant, product
from fuseir.ir.graph import users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait

_MOST_NOT_UNROLLED = 8
"""The longest outer reduction that is often seen to run with no unrolling."""


def expanded_reductions(storage: Storage) -> Iterator[Tensor]:
    """The results with an expanded axis that a reduction writes. A schedule's rFactor builds their axes anew."""
    reductions = [op for op in storage.ops if has_trait(op, Trait.REDUCES) and op.results and op.out.has_expanded]
    used_by = users(storage.ops if reductions else ())
    returned = {value.name for _, value in storage.returns()}
    for op in reductions:
        # The frontend squeezes the broadcast axes, and a sum over expanded ones ends in a product.
        axes = [op.tensors[0].dims[dim] for dim in op.args["dims"]]
        ends_in_product = any(axis.is_expanded for axis in axes) and not _only_selects(op)
        if all(axis.kind == "b" for axis in axes) or ends_in_product:
            continue
        for value in op.results:
            readers = used_by[value.name]
            # The next kernel raises an error if the expanded size is fixed.
            is_symbolic = any(axis.is_expanded and constant(axis.size) is None for axis in value.dims)
            shows = value.name in returned or (is_symbolic and any(map(_changes_sizes, readers)))
            if shows and all(_needs_own_kernel(one, value) for one in readers) and not _is_unrolled(storage, op):
                yield value


def _changes_sizes(op: Op) -> bool:
    return has_trait(op, Trait.RESIZES) or has_trait(op, Trait.RESHAPES)


def _needs_own_kernel(reader: Op, reduced: Tensor) -> bool:
    """Whether an op can't join the kernel of a reduction that it reads. If one does, a copy writes the result."""
    if has_trait(reader, Trait.REDUCES):
        return reader.kind == "welford" or any(reduced.dims[dim].kind != "b" for dim in reader.args["dims"])
    axes = zip(reduced.dims, reader.out.dims, strict=True) if has_trait(reader, Trait.POINTWISE) else ()
    return _changes_sizes(reader) or any(old.is_expanded and new.kind != "b" for old, new in axes)


def _is_unrolled(storage: Storage, reduction: Op) -> bool:
    """Whether its kernel can be expected to unroll or vectorize. It then writes the output in a step of its own."""
    known, dims, reduced = KnownSizes(storage.fusion), reduction.tensors[0].dims, reduction.args["dims"]
    if any(axis.kind != "b" for axis in dims[max(reduced) + 1 :]):
        elements = known.number(product([dims[dim].extent for dim in reduced]))
        return elements is not None and elements > _MOST_NOT_UNROLLED
    is_even = (known.number(dims[-1].extent) or 1) % 2 == 0
    return is_even and len(dims) - 1 in reduced and _reads_in_order(storage, reduction)


def _reads_in_order(storage: Storage, op: Op) -> bool:
    """Whether it depends only on contiguous inputs, and on no permute and no resize of a last axis."""
    for earlier in storage.behind(op.out):
        resizes_last = has_trait(earlier, Trait.RESIZES) and any(axis.rf for axis in earlier.out.dims[-1:])
        if resizes_last or (has_trait(earlier, Trait.VIEW) and has_trait(earlier, Trait.READS_ONCE)):
            return False
        for layout in (storage.fusion.layouts.get(x.name) for x in earlier.tensors):
            if layout and (False in layout.contiguity or layout.stride_order):
                return False
    return True


def _rebuilt_at_outputs(storage: Storage) -> Iterator[Repeat]:
    """The repeats that a pass builds at an output with an expanded axis. Its reshape drops every expansion."""
    repeats = find_repeats(storage.fusion, storage.ops)
    return (one for one in repeats if one.end.name in storage.outputs and one.end.has_expanded)


def expanded_self_cats(storage: Storage) -> Iterator[Tensor]:
    """The outputs with an expanded axis that are a cat of a tensor with itself."""
    return (repeat.end for repeat in _rebuilt_at_outputs(storage) if not repeat.passed)


def expanded_repeats(storage: Storage) -> Iterator[Tensor]:
    """The outputs with an expanded axis to which a repeat is moved."""
    return (repeat.end for repeat in _rebuilt_at_outputs(storage) if repeat.passed)


def unrepeated_outputs(storage: Storage) -> Iterator[Tensor]:
    """The outputs past which a repeat is moved. The pass follows each use to its end, and sees no output on the way."""
    written = {value.name for _, value, _ in storage.updates()}
    for repeat in find_repeats(storage.fusion, storage.ops):
        # An update after a repeat gets a `segment_set`, which holds the repeat back.
        if written.isdisjoint(x.name for x in repeat.passed):
            yield from (x for x in repeat.passed if x.name in storage.outputs)


def _only_selects(reduction: Op) -> bool:
    return reduction.args.get("op") in ("max", "fmax", "min", "fmin", "logical_or", "logical_and")


def _squeezed(op: Op) -> Sequence[bool] | None:
    """The axes that an op removes, if nvFuser makes a squeeze and no more of it."""
    if has_trait(op, Trait.REDUCES) and _only_selects(op):
        dims = op.tensors[0].dims
        is_trivial = all(dims[dim].kind == "b" for dim in op.args["dims"])
        return [dim in op.args["dims"] for dim in range(len(dims))] if is_trivial else None
    return op.args["flags"] if op.kind == "squeeze" else None


def _gaps(flags: Sequence[bool]) -> list[int]:
    """For each axis, how many of those before it are not flagged."""
    return [list(flags[:dim]).count(False) for dim in range(len(flags))]


def _undoes_squeeze(storage: Storage, broadcast: Op) -> bool:
    """Whether a broadcast puts an axis just where an expanded one was squeezed. A pass cancels the two."""
    made = storage.made_by.get(broadcast.tensors[0].name)
    while made and has_trait(made, Trait.COPIES):
        made = storage.made_by.get(made.tensors[0].name)
    if made is None or (squeezed := _squeezed(made)) is None:
        return False
    added = {gap for gap, flag in zip(_gaps(broadcast.args["flags"]), broadcast.args["flags"], strict=True) if flag}
    removed = zip(_gaps(squeezed), squeezed, made.tensors[0].dims, strict=True)
    return any(flag and axis.is_expanded and gap in added for gap, flag, axis in removed)


def unsqueezed_expansions(storage: Storage) -> Iterator[Tensor]:
    """The outputs that are a copy or a permute of an expanded tensor that was squeezed and broadcast again."""
    stale: set[str] = set()
    for op in storage.ops:
        if has_trait(op, Trait.VIEW) and op.tensors:
            relabels = has_trait(op, Trait.PLAIN_AXES)
            if (relabels and op.tensors[0].name in stale) or (
                has_trait(op, Trait.ADDS_AXES) and _undoes_squeeze(storage, op)
            ):
                stale.add(op.out.name)
    return (value for _, value in storage.returns() if value.name in stale)
