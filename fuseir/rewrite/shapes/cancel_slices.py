"""The patterns of `cancel-views` on slices, pads and cats."""

from itertools import pairwise
from typing import Any

from fuseir.ir import Op, Tensor, integer
from fuseir.ir.arithmetic import constant
from fuseir.ops.resize import padded_dims, width_pairs
from fuseir.rewrite.shapes.cats import JOIN, adds_zeros, is_same_size, offsets
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.views import (
    number,
    numbers,
    plus_zero,
    sliced,
    window_of,
)

_RULE = "cancel-views"


@pattern(_RULE, "turned {}, which only cuts, into a slice", "pad")
def _cutting_pad(draft: Draft, op: Op) -> Any:
    x, pairs = op.args["x"], width_pairs(op.args)
    if any(number(width) > 0 for width in op.args["widths"]):
        return None
    window = {
        dim: (-number(pairs[dim][0]), number(x.shape[dim]) + number(pairs[dim][1])) for dim in padded_dims(op.args)
    }
    return sliced(draft, x, {dim: (integer(start), integer(stop)) for dim, (start, stop) in window.items()})


@pattern(_RULE, "merged {} with the op before it", "slice")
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


@pattern(_RULE, "took {} from the one part that holds it", "slice")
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


@pattern(_RULE, "took {} from the operand of the pad before it", "slice")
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


@pattern(_RULE, "dropped the empty parts of {}", JOIN)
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


@pattern(_RULE, "made one slice of adjacent ones in {}", JOIN)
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


@pattern(_RULE, "put the number 0 for a tensor of zeros in {}", "add")
def _adds_zeros(draft: Draft, op: Op) -> Any:
    # As a tensor, the zeros tie all their users into one kernel.
    for x, other in ((op.args["a"], op.args["b"]), (op.args["b"], op.args["a"])):
        if isinstance(x, Tensor) and _is_all_zeros(draft, other):
            return plus_zero(draft, x)
    return None


SLICE_PATTERNS = (
    _cutting_pad,
    _slice_of_slice,
    _slice_of_cat,
    _slice_of_pad,
    _empty_parts,
    _adjacent_slices,
    _adds_zeros,
)
