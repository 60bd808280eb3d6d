"""Drops the views, pads and casts that do nothing, and makes one of those that follow each other."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from fuseir.analysis.check.storage import is_plain_set
from fuseir.analysis.validate import Valid
from fuseir.ir import Op, Tensor, integer
from fuseir.ir.arithmetic import constant
from fuseir.ops.resize import padded_dims, width_pairs
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cats import JOIN, adds_zeros, is_same_size, offsets
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.offer import offer
from fuseir.rewrite.shapes.views import (
    Regrouping,
    behind_unary,
    broadcast,
    expanded,
    flagged,
    has_expanded,
    is_unit,
    is_upcast,
    number,
    numbers,
    plus_zero,
    redone,
    reshaped,
    sliced,
    squeezed,
    window_of,
)

RULE = "cancel-views"
_MERGED = "merged {} with the op before it"


@pattern(RULE, "dropped {}, which does nothing", "slice", "pad", "reshape", "expand", "permute", "set", "cast")
def _does_nothing(draft: Draft, op: Op) -> Any:
    x = op.args["x"]
    match op.kind:
        case "slice":
            is_idle = not window_of(op)
        case "pad":
            is_idle = not padded_dims(op.args)
        case "permute":
            is_idle = list(op.args["dims"]) == list(range(x.rank))
        case "set":
            is_idle = is_plain_set(op) and op.out.name not in draft.returned
        case "cast":
            is_idle = x.dtype == op.out.dtype
        case _:
            is_idle = x.rank == op.out.rank and all(map(is_same_size, x.shape, op.out.shape))
    return x if is_idle else None


@pattern(RULE, "turned {}, which only cuts, into a slice", "pad")
def _cutting_pad(draft: Draft, op: Op) -> Any:
    x, pairs = op.args["x"], width_pairs(op.args)
    if any(number(width) > 0 for width in op.args["widths"]):
        return None
    window = {
        dim: (-number(pairs[dim][0]), number(x.shape[dim]) + number(pairs[dim][1])) for dim in padded_dims(op.args)
    }
    return sliced(draft, x, {dim: (integer(start), integer(stop)) for dim, (start, stop) in window.items()})


@pattern(RULE, _MERGED, "slice")
def _slice_of_slice(draft: Draft, op: Op) -> Any:
    if not (first := draft.maker(op.args["x"], "slice")):
        return None
    window = window_of(first)
    for dim, bounds in window_of(op).items():
        if dim in window:
            start, stop = (integer(number(window[dim][0]) + number(bound)) for bound in bounds)
            bounds = start, stop
        window[dim] = bounds
    return sliced(draft, first.args["x"], window)


@pattern(RULE, "took {} from the one part that holds it", "slice")
def _slice_of_cat(draft: Draft, op: Op) -> Any:
    cat, window = draft.maker(op.args["x"], JOIN), window_of(op)
    if not cat or (dim := cat.args["dim"]) not in window:
        return None
    spans = list(zip(cat.args["parts"], pairwise(offsets(cat.args["parts"], dim)), strict=True))
    for part, span in spans:
        if all(map(is_same_size, span, window[dim])):
            return sliced(draft, part, {at: bounds for at, bounds in window.items() if at != dim})
    start, stop = numbers(window[dim])
    for part, span in spans:
        if number(span[0]) <= start < stop <= number(span[1]):
            return sliced(
                draft, part, window | {dim: (integer(start - number(span[0])), integer(stop - number(span[0])))}
            )
    return None


@pattern(RULE, "took {} from the operand of the pad before it", "slice")
def _slice_of_pad(draft: Draft, op: Op) -> Any:
    if not (pad := draft.maker(op.args["x"], "pad")):
        return None
    x, window = pad.args["x"], window_of(op)
    for dim in padded_dims(pad.args):
        left = number(width_pairs(pad.args)[dim][0])
        start, stop = (number(bound) - left for bound in op.args["ranges"][dim][:2])
        if not 0 <= start < stop <= number(x.shape[dim]):
            return None
        window[dim] = integer(start), integer(stop)
    return sliced(draft, x, window)


@pattern(RULE, "dropped the empty parts of {}", JOIN)
def _empty_parts(draft: Draft, op: Op) -> Any:
    parts, dim = op.args["parts"], op.args["dim"]
    kept = [part for part in parts if constant(part.shape[dim]) != 0]
    return draft.join(kept, dim) if 0 < len(kept) < len(parts) else None


def _rejoined(draft: Draft, first: Tensor, second: Tensor, dim: int) -> Tensor | None:
    """The one slice that two make up, if the second starts where the first stops."""
    a, b = draft.maker(first, "slice"), draft.maker(second, "slice")
    if not a or not b or a.args["x"].name != b.args["x"].name:
        return None
    ours, theirs = window_of(a), window_of(b)
    if dim not in ours or dim not in theirs or not is_same_size(ours[dim][1], theirs[dim][0]):
        return None
    whole = {dim: (ours[dim][0], theirs[dim][1])}
    return sliced(draft, a.args["x"], ours | whole) if ours | whole == theirs | whole else None


@pattern(RULE, "made one slice of adjacent ones in {}", JOIN)
def _adjacent_slices(draft: Draft, op: Op) -> Any:
    parts, dim = op.args["parts"], op.args["dim"]
    for at, (first, second) in enumerate(pairwise(parts)):
        if both := _rejoined(draft, first, second, dim):
            return draft.join([*parts[:at], both, *parts[at + 2 :]], dim)
    return None


def _is_all_zeros(draft: Draft, x: Any) -> bool:
    while cast := draft.maker(x, "cast"):
        x = cast.args["x"]
    made = draft.maker(x, "pad", "full")
    return made is not None and adds_zeros(made) and (made.kind == "full" or 0 in map(constant, made.args["x"].shape))


@pattern(RULE, "put the number 0 for a tensor of zeros in {}", "add")
def _adds_zeros(draft: Draft, op: Op) -> Any:
    # As a tensor, the zeros tie all their users into one kernel.
    for x, other in ((op.args["a"], op.args["b"]), (op.args["b"], op.args["a"])):
        if isinstance(x, Tensor) and _is_all_zeros(draft, other):
            return plus_zero(draft, x)
    return None


@pattern(RULE, _MERGED, "permute")
def _permute_of_permute(draft: Draft, op: Op) -> Any:
    first = draft.maker(op.args["x"], "permute")
    return first and draft.add(
        "permute", x=first.args["x"], dims=tuple(first.args["dims"][dim] for dim in op.args["dims"])
    )


@pattern(RULE, _MERGED, "reshape", "squeeze")
def _reshape_of_reshape(draft: Draft, op: Op) -> Any:
    first = draft.maker(op.args["x"], "reshape", *(("broadcast", "squeeze") if op.kind == "reshape" else ()))
    if not first or has_expanded(first.args["x"]) or has_expanded(op.args["x"]):
        return None
    # A view that is needed anyway stays the source, or nvFuser would have two ways from one shape to the other.
    shape = numbers(op.out.shape)
    if draft.uses[first.out.name] > 1 and list(map(constant, first.args["x"].shape)) != shape:
        return None
    return reshaped(draft, first.args["x"], shape)


@pattern(RULE, "cancelled {} against the broadcast before it", "squeeze")
def _squeeze_of_broadcast(draft: Draft, op: Op) -> Any:
    source, chain = behind_unary(draft, op.args["x"])
    made, gone = draft.maker(source, "broadcast", "expand"), flagged(op)
    if not made or any(number(source.shape[dim]) == 0 for dim in gone):
        return None
    x, kept = made.args["x"], [dim for dim in range(source.rank) if dim not in gone]
    if made.kind == "expand":
        if any(x.dims[dim].kind != "b" for dim in gone):
            return None
        return redone(
            draft,
            chain,
            expanded(draft, squeezed(draft, x, gone), {at: source.shape[dim] for at, dim in enumerate(kept)}),
        )
    added = flagged(made)
    if set(added).isdisjoint(gone):
        return None
    own = [dim for dim in range(source.rank) if dim not in added]
    x = squeezed(draft, x, [at for at, dim in enumerate(own) if dim in gone])
    return redone(draft, chain, broadcast(draft, x, [at for at, dim in enumerate(kept) if dim in added]))


@pattern(RULE, "cancelled {} against the reshape before it", "squeeze", "reshape")
def _reshape_back(draft: Draft, op: Op) -> Any:
    source, chain = behind_unary(draft, op.args["x"])
    made = draft.maker(source, "reshape", "broadcast")
    if op.kind == "reshape" and Regrouping.of(op).merges:
        # Ops stay in the shape that has more axes, where move-reshapes puts them.
        return None
    is_undone = (
        made and chain and not has_expanded(made.args["x"]) and numbers(made.args["x"].shape) == numbers(op.out.shape)
    )
    return redone(draft, chain, made.args["x"]) if made and is_undone else None


def _has_one_term(op: Op) -> bool:
    is_sum = op.args["op"] == "add" and constant(op.args["init"]) == 0
    return is_sum and all(is_unit(op.args["x"].dims[dim]) for dim in op.args["dims"])


@pattern(RULE, "cancelled {}, which has one term, against the broadcast before it", "reduction")
def _sum_of_broadcast(draft: Draft, op: Op) -> Any:
    x, dims = op.args["x"], op.args["dims"]
    made = draft.maker(behind_unary(draft, x)[0], "broadcast")
    is_undone = made and _has_one_term(op) and set(dims) <= set(flagged(made))
    return plus_zero(draft, squeezed(draft, x, dims)) if is_undone else None


@pattern(RULE, "cancelled {} against the op that removed those axes", "broadcast")
def _broadcast_back(draft: Draft, op: Op) -> Any:
    made, dims = draft.maker(op.args["x"], "squeeze", "reduction"), flagged(op)
    if made and made.kind == "squeeze":
        x = made.args["x"]
        return x if flagged(made) == dims and all(is_unit(x.dims[dim]) for dim in dims) else None
    is_undone = made and _has_one_term(made) and sorted(made.args["dims"]) == dims
    return plus_zero(draft, made.args["x"]) if made and is_undone else None


@pattern(RULE, "moved {} into the parts of a cat, which it only stacks", "reshape")
def _reshape_of_stack(draft: Draft, op: Op) -> Any:
    source, chain = behind_unary(draft, op.args["x"])
    cat = draft.maker(source, JOIN)
    if not cat or any(draft.uses[each.out.name] > 1 for each in (cat, *chain)) or any(map(has_expanded, cat.tensors)):
        return None
    parts, regrouping = cat.args["parts"], Regrouping.of(op)
    if any(number(part.shape[cat.args["dim"]]) != 1 for part in parts):
        return None
    dim, bounds = regrouping.carried(cat.args["dim"], range(len(parts) + 1))
    shape = [*regrouping.after[:dim], bounds[1], *regrouping.after[dim + 1 :]]
    if bounds[1] == 1 or not math.prod(shape):
        return None
    return redone(draft, chain, draft.join([reshaped(draft, part, shape) for part in parts], dim))


@pattern(RULE, "cancelled {} against the cast before it", "cast")
def _cast_of_cast(draft: Draft, op: Op) -> Any:
    first = draft.maker(op.args["x"], "cast")
    if not first or not is_upcast(first):
        return None
    x = first.args["x"]
    return x if x.dtype == op.out.dtype else draft.add("cast", x=x, dtype=op.out.dtype) if is_upcast(op) else None


CANCELLING = (
    _does_nothing,
    _cutting_pad,
    _slice_of_slice,
    _slice_of_cat,
    _slice_of_pad,
    _empty_parts,
    _adjacent_slices,
    _adds_zeros,
    _permute_of_permute,
    _reshape_of_reshape,
    _squeeze_of_broadcast,
    _reshape_back,
    _sum_of_broadcast,
    _broadcast_back,
    _reshape_of_stack,
    _cast_of_cast,
)
"""The other rules of this family tidy up with these."""


def cancel_views(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer(RULE, fusion, lambda draft: draft.run(*CANCELLING))
