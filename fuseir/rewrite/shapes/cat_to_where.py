"""A cat of parts of one size becomes a `where` along a new axis, which every scheduler can fuse."""

from collections.abc import Iterator, Sequence
from typing import Any

from fuseir.analysis.validate import Valid
from fuseir.ir import ONE, ZERO, Op, Tensor, dtypes, integer
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_views import CANCELLING
from fuseir.rewrite.shapes.cats import JOIN
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.offer import offer_patterns
from fuseir.rewrite.shapes.views import broadcast, number, numbers, reshaped

RULE = "cat-to-where"
_MOST_PARTS = 4
"""Each element of the result computes all the parts."""


def _chosen(draft: Draft, parts: Sequence[Tensor], dim: int) -> Tensor:
    """Join parts that are broadcasts along `dim`."""
    counted = draft.add("iota", length=integer(len(parts)), start=ZERO, step=ONE, dtype="int64")
    position = broadcast(draft, counted, [at for at in range(parts[0].rank) if at != dim])
    result = parts[-1]
    for at, part in reversed(list(enumerate(parts[:-1]))):
        result = draft.add("where", a=draft.add("eq", a=position, b=integer(at)), b=part, c=result)
    return result


def _is_suited(op: Op) -> bool:
    parts, dtype = op.args["parts"], op.out.dtype
    is_plain = dtype == "bool" or (dtype in dtypes.DTYPES and dtypes.DTYPES[dtype].bits >= 16)
    return is_plain and 1 < len(parts) <= _MOST_PARTS and len({part.name for part in parts}) > 1


@pattern("stack-to-where", "turned {} into a where", JOIN)
def _stack(draft: Draft, op: Op) -> Any:
    parts, dim = op.args["parts"], op.args["dim"]
    return _chosen(draft, parts, dim) if _is_suited(op) and all(part.dims[dim].is_unit for part in parts) else None


@pattern(RULE, "turned {} into a where and a reshape", JOIN)
def _equal_parts(draft: Draft, op: Op) -> Any:
    parts, dim = op.args["parts"], op.args["dim"]
    sizes, shape = {number(part.shape[dim]) for part in parts}, numbers(op.out.shape)
    if not _is_suited(op) or len(sizes) > 1 or sizes == {1} or 0 in shape or any(part.has_expanded for part in parts):
        return None
    return reshaped(draft, _chosen(draft, [broadcast(draft, part, [dim]) for part in parts], dim), shape)


def stack_to_where(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer_patterns("stack-to-where", fusion, [_stack], CANCELLING)


def cat_to_where(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer_patterns(RULE, fusion, [_equal_parts], CANCELLING)
