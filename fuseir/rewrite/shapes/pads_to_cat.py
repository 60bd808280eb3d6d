"""A sum of pads that fill each other's gaps becomes a cat. Autograd makes such sums of a forward pass's slices."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, Tensor
from fuseir.ops.resize import padded_dims, width_pairs
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_views import CANCELLING
from fuseir.rewrite.shapes.cats import adds_zeros
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.offer import offer_patterns
from fuseir.rewrite.shapes.views import is_upcast, number, plus_zero

RULE = "pads-to-cat"


class _Term(NamedTuple):
    part: Tensor
    dim: int
    start: int
    stop: int


def _term(draft: Draft, x: Any, total: Tensor) -> _Term | None:
    """What a term of a sum holds, if it is a pad with zeros along one axis, in a dtype that is no wider."""
    cast = draft.maker(x, "cast")
    pad = draft.maker(cast.args["x"] if cast and is_upcast(cast) else x, "pad")
    if not pad or not adds_zeros(pad) or len(padded_dims(pad.args)) != 1:
        return None
    part, (dim,) = pad.args["x"], padded_dims(pad.args)
    left, right = map(number, width_pairs(pad.args)[dim])
    is_alike = all(
        a.kind == b.kind != "?" and a.is_expanded == b.is_expanded
        for a, b in zip(pad.out.dims, total.dims, strict=True)
    )
    return _Term(part, dim, left, left + number(part.shape[dim])) if min(left, right) >= 0 and is_alike else None


def _tiling(terms: list[_Term], total: Tensor) -> list[Tensor] | None:
    """The parts in their order, if they cover one axis of the sum exactly once."""
    terms = sorted(terms, key=lambda term: (term.start, term.stop))
    covers = terms[0].start == 0 and terms[-1].stop == number(total.shape[terms[0].dim])
    abut = all(a.dim == b.dim and a.stop == b.start for a, b in pairwise(terms))
    return [term.part for term in terms] if len(terms) > 1 and covers and abut else None


@pattern(RULE, "turned the pads that {} sums into a cat", "add")
def _sum_of_pads(draft: Draft, op: Op) -> Any:
    terms: list[_Term] = []
    add: Op | None = op
    while add:
        a, b = add.args["a"], add.args["b"]
        if not (term := _term(draft, b, op.out)):
            a, b, term = b, a, _term(draft, a, op.out)
        if not term:
            return None
        terms.append(term)
        last = _term(draft, a, op.out)
        if last and (parts := _tiling([*terms, last], op.out)):
            return _joined(draft, parts, term.dim, op.out.dtype)
        if parts := _tiling(terms, op.out):
            return draft.add("add", a=a, b=_joined(draft, parts, term.dim, op.out.dtype))
        add = draft.maker(a, "add")
    return None


def _joined(draft: Draft, parts: list[Tensor], dim: int, dtype: str) -> Tensor:
    if len({part.dtype for part in parts}) > 1:
        parts = [draft.add("cast", x=part, dtype=dtype) for part in parts]
    return plus_zero(draft, draft.add("cast", x=draft.join(parts, dim), dtype=dtype))


def pads_to_cat(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer_patterns(RULE, fusion, [_sum_of_pads], CANCELLING)
