"""The spans of random numbers, and of attention, whose error is measured by shaking its operands."""

from typing import Any

from fuseir.analysis.reference.leeway.span import Span, around, ball, epsilon, finite_size, loosened, opened
from fuseir.analysis.reference.leeway.step import Step
from fuseir.ops.spec import torch, torch_dtype

_SIGMAS = 10
_SHAKES = 3
_HEADROOM = 16


def drawn(step: Step) -> Span:
    """The rule for random numbers: anything that their distribution gives."""
    a, b = float(step.args.get("a", 0)), float(step.args.get("b", 1))
    ends = sorted((a - _SIGMAS * b, a + _SIGMAS * b) if step.op.kind.startswith("normal") else (a, b))
    span = loosened(Span(*torch.tensor(ends, dtype=torch.float64)), 2 * epsilon(torch.float32)).to(step.dtype)
    return Span(*(end.expand(step.args["shape"]) for end in span))


def _error_of(dtype: Any) -> float:
    """A narrow kernel rounds its weights. A wide one has the errors of its sums and its exponential."""
    return epsilon(dtype) / 2 if dtype.itemsize < 4 else 16 * epsilon(dtype)


def attention(step: Step) -> list[Span]:
    balls = {name: ball(span) for name, span in step.spans.items() if span.low.is_floating_point()}
    centres = step.compute_in_double(**{name: centre for name, (centre, _) in balls.items()})
    squares = [0.0 for _ in centres]
    for _ in range(_SHAKES):
        shaken = {}
        for name, (centre, radius) in balls.items():
            # A radius is a bound, and several times the usual error.
            by = finite_size(centre) * _error_of(step.spans[name].low.dtype) + (0 if radius is None else radius / 4)
            shaken[name] = centre + by * (2 * torch.randint(2, centre.shape) - 1)
        for at, result in enumerate(step.compute_in_double(**shaken)):
            if result.is_floating_point():
                squares[at] += (result - centres[at]).masked_fill(result == centres[at], 0) ** 2 / _SHAKES
    spans = []
    for tensor, centre, square in zip(step.op.results, centres, squares, strict=True):
        if not isinstance(square, torch.Tensor):
            spans.append(Span.exactly(centre))
            continue
        # A few shakes may miss one element, but not a whole row.
        dtype, usual = torch_dtype(tensor.dtype), square.sqrt() + square.mean(-1, keepdim=True).sqrt()
        span = around(centre, 3 * usual + _error_of(dtype) * finite_size(centre), dtype)
        if "logsumexp" in step.args and centre.numel():
            # With statistics that are not the scores' own, the weights may overflow before they are scaled down.
            span = opened(span, ~(centre.abs().amax((-2, -1), keepdim=True) < torch.finfo(dtype).max / _HEADROOM))
        spans.append(opened(span, bool(step.args.get("dropout_p"))))
    return spans
