"""The values that each element of a tensor may have."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from fuseir.analysis.reference.precise import doubled
from fuseir.ops.spec import torch


class Span(NamedTuple):
    """Two tensors of one dtype. A complex number has a span for each part.

    NaN at both ends stands for NaN. An element is *open* if it spans its whole dtype: it may be anything, NaN too.
    """

    low: Any
    high: Any

    @classmethod
    def exactly(cls, x: Any) -> "Span":
        return cls(x, x)

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    def to(self, dtype: Any) -> "Span":
        return Span.exactly(self.low.to(dtype)) if self.is_exact else Span(self.low.to(dtype), self.high.to(dtype))


def is_inexact(x: Any) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def epsilon(dtype: Any) -> float:
    """The gap between 1 and the next number. Rounding is off by at most half as much, relatively."""
    return float(torch.finfo(dtype).eps)


def reals(x: Any) -> Any:
    """The same numbers in a form that torch can put in order. The parts of a complex one get an axis of their own."""
    if x.is_complex():
        return torch.view_as_real(x.resolve_conj())
    if x.dtype in (torch.uint16, torch.uint32, torch.uint64):
        return x.double()
    return x.float() if x.is_floating_point() and x.element_size() == 1 else x


def _from_reals(x: Any, dtype: Any) -> Any:
    return torch.view_as_complex(x.contiguous()) if dtype.is_complex else x.to(dtype)


def in_any_part(mask: Any, x: Any) -> Any:
    """Turn a mask over `reals(x)` into one over x."""
    return mask.any(-1) if x.is_complex() else mask


def _extremes(dtype: Any) -> tuple[Any, Any]:
    if dtype == torch.bool:
        return False, True
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize > 1):
        return -math.inf, math.inf
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return limits.min, limits.max


def unequal(a: Any, b: Any) -> Any:
    """Where two tensors differ. NaN equals NaN."""
    if not is_inexact(a):
        return a != b
    x, y = reals(a), reals(b)
    return in_any_part((x != y) & ~(x.isnan() & y.isnan()), a)


def is_open(span: Span) -> Any:
    least, most = _extremes(span.low.dtype)
    return in_any_part((reals(span.low) == least) & (reals(span.high) == most), span.low)


def opened(span: Span, mask: Any = True) -> Span:
    """The span, with the elements of the mask left open."""
    mask, dtype = torch.as_tensor(mask), span.low.dtype
    if not mask.any():
        return span
    mask = mask[..., None] if dtype.is_complex else mask
    pairs = zip(span, _extremes(dtype), strict=True)
    return Span(*(_from_reals(torch.where(mask, extreme, reals(end)), dtype) for end, extreme in pairs))


def hull(candidates: Iterable[Any]) -> Span:
    """The least span that holds them all."""
    others = iter(candidates)
    first = next(others)
    span = Span.exactly(reals(first))
    is_mixed = False
    for x in map(reals, others):
        if x.is_floating_point():
            is_mixed = (x.isnan() != span.low.isnan()) | is_mixed
        span = Span(torch.minimum(span.low, x), torch.maximum(span.high, x))
    if span.is_exact:
        return Span.exactly(first)
    return Span(*(_from_reals(end, first.dtype) for end in opened(span, is_mixed)))


def loosened(span: Span, relative: Any = 0.0, absolute: Any = 0.0) -> Span:
    """The span with more room on both sides. An infinity stays as it is."""

    def pushed(end: Any, sign: int) -> Any:
        room = (end.abs() * relative).nan_to_num(0.0, 0.0) + absolute
        return end + (torch.complex(room, room) if end.is_complex() else room) * sign

    return Span(pushed(span.low, -1), pushed(span.high, 1))


def finite_size(x: Any) -> Any:
    """The magnitudes, with 0 for what is not finite, which no rounding changes."""
    return x.abs().nan_to_num(0.0, 0.0)


def ball(span: Span) -> tuple[Any, Any]:
    """The centres and the radii, in double precision. The radii of an exact tensor are None."""
    low = doubled(span.low)
    if span.is_exact:
        return low, None
    high = doubled(span.high)
    is_wide = unequal(low, high)
    radius = torch.where(is_wide, ((high - low).abs() / 2).nan_to_num(math.inf, math.inf), 0)
    return torch.where(is_wide, torch.where(radius.isinf(), 0, low / 2 + high / 2), low), radius


def around(centre: Any, radius: Any, dtype: Any) -> Span:
    """The span of a ball, rounded to a dtype."""
    if not radius.any():
        span = Span.exactly(centre.to(dtype))
    else:
        span = opened(loosened(Span.exactly(centre), absolute=radius).to(dtype), ~radius.isfinite())
    # C++ and torch make different things of a complex infinity.
    return opened(span, ~centre.isfinite()) if centre.is_complex() else span
