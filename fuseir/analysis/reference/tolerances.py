"""Turns the leeway of each element into a few numbers for each result, which a standalone test can hold."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, NamedTuple

from fuseir.analysis.reference.compare import is_packed, places, tolerance_for
from fuseir.analysis.reference.judge import OPEN_SHARE, Expectation
from fuseir.analysis.reference.leeway.span import Span, epsilon, finite_size, hull, is_inexact, is_open, unequal
from fuseir.analysis.reference.precise import doubled
from fuseir.analysis.sizes import Sized
from fuseir.ir import Fusion, Op, Tensor, dtypes
from fuseir.ir.graph import pruned
from fuseir.ops import SPECS
from fuseir.ops.spec import torch

_MOST_WORK = 500_000_000
"""Elements to compute. Their spans take some tens of seconds."""
_LARGEST_RESULT = 1 << 25
"""Elements of one output or input. Fitting a tolerance holds several copies of it in double precision."""
_PRODUCTS_PER_ELEMENT = 32
"""So many steps of a matrix product cost as much as one element of another op."""
_MOST_RELATIVE = 0.1
_MARGIN = 1.05
"""torch works out a tolerance in the dtype of the result, which rounds it."""
_ONLY_MOVING = ("set", "shape", "resize")


class Tolerance(NamedTuple):
    """How far a right result may be from torch's, as `torch.isclose` takes it."""

    rtol: float = 0
    atol: float | None = 0
    """None stands for `rtol` times the result's mean magnitude."""
    loose: int = 0
    """How many elements may be anything, since a rounding or a tie decides them."""
    bounds: tuple[float, float] | None = None
    """The least and the most that any element can be, where that is known."""
    weakness: str = ""
    """Why a wrong result might well pass, if one might."""

    @property
    def is_exact(self) -> bool:
        return (self.rtol, self.atol, self.loose) == (0, 0, 0)


def is_affordable(given: Sized) -> bool:
    """Whether `measured` is worth waiting for."""
    shape_of = given.sizes.shape_of

    def count(x: Tensor) -> int:
        return math.prod(size or 0 for size in shape_of(x))

    def work(op: Op) -> int:
        counts = [count(x) for x in (*op.results, *op.tensors)]
        family, steps = SPECS[op.kind].family, 0
        if family == "matmul":
            steps = counts[0] * max((size or 0 for size in shape_of(op.tensors[0])[-1:]), default=1)
        elif family == "attention":
            steps = 4 * counts[0] * (shape_of(op.args["k"])[-2] or 0)
        return max(counts) + steps // _PRODUCTS_PER_ELEMENT

    fusion = given.fusion
    results = (*fusion.inputs, *(output.value for output in fusion.outputs))
    largest = max((count(x) for x in results if isinstance(x, Tensor)), default=0)
    return largest <= _LARGEST_RESULT and sum(work(op) for op in fusion.ops if op.results) <= _MOST_WORK


def guessed(fusion: Fusion) -> list[Tolerance]:
    """For each of `places`, the usual tolerance of the narrowest dtype that leads to it."""
    found = {}
    for output in fusion.outputs:
        part = pruned(fusion._replace(outputs=(output,)))
        is_whole = dtypes.category(output.value.dtype) in (dtypes.BOOL, dtypes.INTEGER)
        if not is_whole and any(SPECS[op.kind].family not in _ONLY_MOVING for op in part.ops if op.results):
            used = {name for op in part.ops for name in op.uses}
            inputs = tuple(value for value in part.inputs if value.name in used)
            found[output.value.name] = Tolerance(tolerance_for(part._replace(inputs=inputs)), None)
    return [found.get(place.name, Tolerance()) for place in places(fusion)]


def measured(draws: Sequence[Expectation], coarseness: float) -> list[Tolerance]:
    """For each of `places`, the tolerance that holds any two right results on each of these draws of inputs."""
    if any(op.kind == "sqrt" for op in draws[0].given.fusion.ops):
        # On some CPUs torch's square root is an ulp off, and the test may run on another than this one.
        coarseness = max(coarseness, epsilon(torch.float32))
    return [_fitted(spans) for spans in zip(*(draw.spans(coarseness) for draw in draws), strict=True)]


def _fitted(draws: Sequence[tuple[Any, Span]]) -> Tolerance:
    first = draws[0][0]
    if not isinstance(first, torch.Tensor) or not first.numel():
        return Tolerance()
    # One row for each draw. A pair of fp4 is compared as its byte.
    own, low, high = (
        torch.stack([(x.view(torch.uint8) if is_packed(x) else x).reshape(-1) for x in column])
        for column in zip(*((own, *span) for own, span in draws), strict=True)
    )
    # The test compares with torch, which may itself lie outside what a kernel can give.
    allowed = hull([low, high, own])
    is_loose = unequal(*allowed)
    found = Tolerance(bounds=None if is_packed(first) else _bounds(allowed))
    if is_inexact(own) and is_loose.any():
        found, is_loose = _widened(found, own, allowed, is_loose)
    loose = int(is_loose.sum(1).max())
    if loose > OPEN_SHARE * first.numel():
        found = found._replace(weakness=f"rounding or ties leave {loose:,} of its {first.numel():,} elements open")
    elif is_inexact(own) and doubled(own).isnan().all():
        found = found._replace(weakness="it is all NaN on these inputs")
    return found._replace(loose=loose)


def _widened(found: Tolerance, own: Any, allowed: Span, is_wide: Any) -> tuple[Tolerance, Any]:
    """Fit rtol and atol to the spans of floats. Also gives the elements that are too wide to be held by them."""
    eps, size = epsilon(own.dtype), finite_size(doubled(own))
    width = (doubled(allowed.high) - doubled(allowed.low)).abs().nan_to_num(math.inf, math.inf)
    width = width.masked_fill(is_open(allowed), math.inf).masked_fill(~is_wide, 0) * _MARGIN
    is_finite = width.isfinite()
    usual, typical = _median((width / size)[is_finite & (size > 0)]), _median(size[size > 0])
    # An element at a jump or a pole must not widen the tolerance of all the others.
    most = max(typical / 8, 16 * _median(width[is_finite]))

    def rest(rtol: float) -> Any:
        # The test's own reference may lie at the end of the span that is nearer to 0.
        return (width - rtol * (size - width).clamp(min=0)).clamp(min=0)

    rtols = [_rounded(max(eps * _MARGIN, min(usual * by, _MOST_RELATIVE)), ROUND_CEILING) for by in (2, 1, 0.5)]
    is_loose = ~is_finite | (rest(rtols[0]) > most)
    pairs = [(rtol, _rounded(rest(rtol).masked_fill(is_loose, 0).max().item(), ROUND_CEILING)) for rtol in rtols]
    rtol, atol = min(pairs, key=lambda pair: pair[0] * typical + pair[1])
    weakness = "rounding leaves it a tolerance as large as its values" if atol > (typical or 1) / 2 else ""
    return found._replace(rtol=rtol, atol=atol, weakness=weakness), is_loose


def _bounds(allowed: Span) -> tuple[float, float] | None:
    if allowed.low.is_complex() or is_open(allowed).any():
        return None
    low, high = allowed.low.double().min().item(), allowed.high.double().max().item()
    if not math.isfinite(low) or not math.isfinite(high):
        return None
    return _rounded(low, ROUND_FLOOR, 3), _rounded(high, ROUND_CEILING, 3)


def _median(x: Any) -> float:
    return float(x.median()) if x.numel() else 0.0


def _rounded(value: float, direction: str, digits: int = 1) -> float:
    return float(Context(digits, direction).create_decimal(repr(value)))
