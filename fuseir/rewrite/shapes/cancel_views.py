"""Drops the views, pads and casts that do nothing, and makes one of those that follow each other."""

from collections.abc import Iterator
from typing import Any

from fuseir.analysis.check.storage import is_plain_set
from fuseir.analysis.validate import Valid
from fuseir.ir import Op
from fuseir.ops.resize import padded_dims
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_axes import AXIS_PATTERNS
from fuseir.rewrite.shapes.cancel_slices import SLICE_PATTERNS
from fuseir.rewrite.shapes.cats import is_same_size
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.offer import offer
from fuseir.rewrite.shapes.views import (
    is_upcast,
    window_of,
)

RULE = "cancel-views"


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


@pattern(RULE, "cancelled {} against the cast before it", "cast")
def _cast_of_cast(draft: Draft, op: Op) -> Any:
    first = draft.maker(op.args["x"], "cast")
    if not first or not is_upcast(first):
        return None
    x = first.args["x"]
    return x if x.dtype == op.out.dtype else draft.add("cast", x=x, dtype=op.out.dtype) if is_upcast(op) else None


CANCELLING = (_does_nothing, *SLICE_PATTERNS, *AXIS_PATTERNS, _cast_of_cast)
"""The other rules of this family tidy up with these."""


def cancel_views(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer(RULE, fusion, lambda draft: draft.run(*CANCELLING))
