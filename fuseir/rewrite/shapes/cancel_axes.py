"""The patterns of `cancel-views` on ops that add, remove, reorder or regroup axes."""

import math
from typing import Any

from fuseir.ir import Op
from fuseir.ir.arithmetic import constant
from fuseir.rewrite.shapes.cats import JOIN
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.views import (
    Regrouping,
    behind_unary,
    broadcast,
    expanded,
    flagged,
    number,
    numbers,
    plus_zero,
    redone,
    reshaped,
    squeezed,
)

_RULE = "cancel-views"
_MERGED = "merged {} with the op before it"


@pattern(_RULE, _MERGED, "permute")
def _permute_of_permute(draft: Draft, op: Op) -> Any:
    first = draft.maker(op.args["x"], "permute")
    return first and draft.add(
        "permute", x=first.args["x"], dims=tuple(first.args["dims"][dim] for dim in op.args["dims"])
    )


@pattern(_RULE, _MERGED, "reshape", "squeeze")
def _reshape_of_reshape(draft: Draft, op: Op) -> Any:
    first = draft.maker(op.args["x"], "reshape", *(("broadcast", "squeeze") if op.kind == "reshape" else ()))
    if not first or first.args["x"].has_expanded or op.args["x"].has_expanded:
        return None
    # A view that is needed anyway stays the source, or nvFuser would have two ways from one shape to the other.
    shape = numbers(op.out.shape)
    if draft.uses[first.out.name] > 1 and list(map(constant, first.args["x"].shape)) != shape:
        return None
    return reshaped(draft, first.args["x"], shape)


@pattern(_RULE, "cancelled {} against the broadcast before it", "squeeze")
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


@pattern(_RULE, "cancelled {} against the reshape before it", "squeeze", "reshape")
def _reshape_back(draft: Draft, op: Op) -> Any:
    source, chain = behind_unary(draft, op.args["x"])
    made = draft.maker(source, "reshape", "broadcast")
    if op.kind == "reshape" and Regrouping.of(op).merges:
        # Ops stay in the shape that has more axes, where move-reshapes puts them.
        return None
    is_undone = (
        made and chain and not made.args["x"].has_expanded and numbers(made.args["x"].shape) == numbers(op.out.shape)
    )
    return redone(draft, chain, made.args["x"]) if made and is_undone else None


def _has_one_term(op: Op) -> bool:
    is_sum = op.args["op"] == "add" and constant(op.args["init"]) == 0
    return is_sum and all(op.args["x"].dims[dim].is_unit for dim in op.args["dims"])


@pattern(_RULE, "cancelled {}, which has one term, against the broadcast before it", "reduction")
def _sum_of_broadcast(draft: Draft, op: Op) -> Any:
    x, dims = op.args["x"], op.args["dims"]
    source = behind_unary(draft, x)[0]
    # Of symbolic sizes, `broadcast_in_dim` leaves an expand that only states them.
    stated = draft.maker(source, "expand")
    made = draft.maker(stated.args["x"] if stated else source, "broadcast")
    is_undone = made and _has_one_term(op) and set(dims) <= set(flagged(made))
    return plus_zero(draft, squeezed(draft, x, dims)) if is_undone else None


@pattern(_RULE, "cancelled {} against the op that removed those axes", "broadcast")
def _broadcast_back(draft: Draft, op: Op) -> Any:
    made, dims = draft.maker(op.args["x"], "squeeze", "reduction"), flagged(op)
    if made and made.kind == "squeeze":
        x = made.args["x"]
        return x if flagged(made) == dims and all(x.dims[dim].is_unit for dim in dims) else None
    is_undone = made and _has_one_term(made) and sorted(made.args["dims"]) == dims
    return plus_zero(draft, made.args["x"]) if made and is_undone else None


@pattern(_RULE, "moved {} into the parts of a cat, which it only stacks", "reshape")
def _reshape_of_stack(draft: Draft, op: Op) -> Any:
    source, chain = behind_unary(draft, op.args["x"])
    cat = draft.maker(source, JOIN)
    if (
        not cat
        or any(draft.uses[each.out.name] > 1 for each in (cat, *chain))
        or any(part.has_expanded for part in cat.tensors)
    ):
        return None
    parts, regrouping = cat.args["parts"], Regrouping.of(op)
    if any(number(part.shape[cat.args["dim"]]) != 1 for part in parts):
        return None
    dim, bounds = regrouping.carried(cat.args["dim"], range(len(parts) + 1))
    shape = [*regrouping.after[:dim], bounds[1], *regrouping.after[dim + 1 :]]
    if bounds[1] == 1 or not math.prod(shape):
        return None
    return redone(draft, chain, draft.join([reshaped(draft, part, shape) for part in parts], dim))


AXIS_PATTERNS = (
    _permute_of_permute,
    _reshape_of_reshape,
    _squeeze_of_broadcast,
    _reshape_back,
    _sum_of_broadcast,
    _broadcast_back,
    _reshape_of_stack,
)
