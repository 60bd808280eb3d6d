"""The spans of ops that add or multiply many numbers, which a kernel may do in any order."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fuseir.analysis.reference.leeway.span import (
    Span,
    around,
    ball,
    epsilon,
    finite_size,
    is_inexact,
    is_open,
    opened,
    unequal,
)
from fuseir.analysis.reference.leeway.step import Step, in_blocks, moved
from fuseir.ir import dtypes
from fuseir.ops.spec import torch

_LONGEST_RUN = 1024
"""How many terms one thread is taken to add with every rounding in the same direction, as it may with equal terms."""


def _adding_error(total: Any, size: Any, norm: Any, count: Any) -> Any:
    """The error of a sum, in epsilons. `size` and `norm` are the 1-norm and the 2-norm of its terms.

    The certain bound grows so fast that it would hide a lost term, so a long sum gets a likely one. Its three parts
    are a drift, a random walk of roundings, and partial sums that are large though the total is not.
    """
    root = count.sqrt()
    likely = count.clamp(max=_LONGEST_RUN) / 2 * total + 2 * root * (total + norm) + root.clamp(max=16) * size
    return torch.minimum(likely, (count - 1).clamp(min=0) * size) / 2


def _fraction(x: Any) -> Any:
    """0 for a whole number, and else more."""
    return x.real.frac().abs() + x.imag.frac().abs() if x.is_complex() else x.frac().abs()


def summed(add: Callable[..., Any], terms: Sequence[Span], dtype: Any) -> Span:
    """The span of a sum. `add` takes a tensor in double precision for each of `terms`, and adds them up."""
    centres, radii = zip(*map(ball, terms), strict=True)
    sizes = list(map(finite_size, centres))
    centre, size, eps = add(*centres), add(*sizes), epsilon(dtype)
    norm, count = add(*(x * x for x in sizes)).sqrt(), add(*(x.sign() for x in sizes))
    error = eps * _adding_error(finite_size(centre), size, norm, count)
    # Multiples of one unit add up exactly, in any order, as long as no partial sum has too many digits.
    largest = size.max().item() if size.numel() else 0.0
    unit = min(1.0, max(math.ldexp(eps / 2, math.frexp(largest)[1]), torch.finfo(dtype).tiny))
    fractions = add(*(_fraction(x / unit) for x in centres))
    is_exact = (fractions == 0) & (size <= unit * 2 / eps)
    spread = torch.zeros(())
    if any(radius is not None for radius in radii):
        spread = add(*(torch.zeros_like(x) if r is None else r for x, r in zip(sizes, radii, strict=True)))
    span = around(centre, spread + error.masked_fill(is_exact & (spread == 0), 0), dtype)
    may_overflow = (size > torch.finfo(dtype).max) & (finite_size(centre) < size)
    return span if dtype == torch.float16 else opened(span, may_overflow)


def _multiplied(multiply: Callable[[Any], Any], add: Callable[[Any], Any], x: Span, dtype: Any) -> Span:
    centre, radius = ball(x)
    size, limits = finite_size(centre), torch.finfo(dtype)
    upper = size if radius is None else size + radius
    count = add(torch.ones_like(size))
    roundings = torch.minimum(count - 1, 4 * count.sqrt()) * (2 if dtype.is_complex else 0.5)
    is_whole = (add(_fraction(centre)) == 0) & (radius is None)
    most, least = multiply(upper.clamp(min=1)), multiply(size.clamp(max=1).masked_fill(size == 0, 1))
    is_exact = is_whole & (most <= 2 / limits.eps) & (not dtype.is_complex)
    error = multiply(upper) * (1 + (roundings * limits.eps).masked_fill(is_exact, 0)) - multiply(size)
    # In some orders a partial product leaves the dtype's range, though the whole does not.
    error = error + torch.where(least < limits.tiny, (most * limits.tiny * limits.eps * count), 0)
    return opened(around(multiply(centre), error, dtype), most > limits.max)


def _add_along(step: Step, terms: Any) -> Any:
    return terms.cumsum(step.args["dim"]) if step.op.kind == "scan" else terms.sum(step.args["dims"])


def _accumulated(step: Step) -> list[Span]:
    x, add = step.spans["x"], partial(_add_along, step)
    if step.args["op"] == "mul":
        return [_multiplied(lambda terms: step.compute_in_double(x=terms), add, x, step.dtype)]
    first = Span.exactly(torch.tensor(step.args["init"], dtype=step.dtype))
    return [summed(lambda terms, start: add(terms) + start, [x, first], step.dtype)]


def reduction(step: Step) -> list[Span]:
    """The rule for a reduction or a scan."""
    x, operator = step.spans["x"], step.args["op"]
    if operator in ("add", "mul") and is_inexact(x.low) and x.low.numel():
        return in_blocks(_accumulated, step, step.args.get("dims") or [step.args["dim"] % x.low.dim()])
    (span,) = moved(step)
    if x.is_exact or x.low.dtype == torch.bool:
        return [span]
    return [opened(span, _add_along(step, unequal(*x) if operator == "mul" else is_open(x)) > 0)]


def welford(step: Step) -> list[Span]:
    return in_blocks(_welford, step, step.args["dims"])


def _welford(step: Step) -> list[Span]:
    x, dims, eps = step.spans["x"], step.args["dims"], epsilon(step.dtype)
    centre, radius = ball(x)
    mean, squares, counts = step.compute_in_double(x=centre)
    add, count, size = partial(torch.sum, dim=dims, keepdim=True), counts.double(), finite_size(centre)
    radius = torch.zeros(()).expand(size.shape) if radius is None else radius

    def total(terms: Any) -> Any:
        return add(terms).reshape(mean.shape)

    error = _adding_error(finite_size(mean) * count, total(size), total(size * size).sqrt(), count)
    mean_radius = (eps * (error + 2 * total(size) * (count > 1)) + total(radius)) / count.clamp(min=1)
    moved_by = radius + mean_radius.reshape(add(size).shape)
    deviation = finite_size(centre - centre.mean(dims, keepdim=True))
    whole = finite_size(squares)
    error = _adding_error(whole, whole, total(deviation**4).sqrt(), count) + 4 * whole
    spans = [
        around(mean, mean_radius, step.dtype),
        around(squares, eps * error + total(moved_by * (2 * deviation + moved_by)), step.dtype),
    ]
    # A running mean makes NaN of an infinity, and a plain one does not.
    return [*(opened(span, total(centre.isinf()) > 0) for span in spans), Span.exactly(counts)]


def product(step: Step) -> Span | list[Span]:
    """The rule for a product of matrices."""
    if not is_inexact(step.spans["a"].low):
        return opened(moved(step)[0], not step.is_exact)
    (a, a_radius), (b, b_radius) = ball(step.spans["a"]), ball(step.spans["b"])
    bias, bias_radius = ball(step.spans.get("bias", Span.exactly(torch.zeros(()))))
    no_bias = {"bias": torch.zeros(())} if "bias" in step.args else {}

    def times(x: Any, y: Any) -> Any:
        return step.compute_in_double(a=x, b=y, **no_bias)

    a_size, b_size, is_narrow = finite_size(a), finite_size(b), dtypes.is_narrow(step.op.out.dtype)
    centre, size = times(a, b) + bias, times(a_size, b_size) + finite_size(bias)
    total, norm = finite_size(centre) + finite_size(bias), times(a_size**2, b_size**2).sqrt()
    depth = math.prod(a.shape[dim] for dim in step.args.get("dims", [-1]))
    # Tensor cores cut digits off, which is twice as coarse as rounding.
    eps = 2 * epsilon(torch.float32 if is_narrow else step.dtype) * (2 if step.dtype.is_complex else 1)
    radius = eps * _adding_error(total, size, norm, torch.tensor(depth + 2.0))
    if is_narrow:
        # cuBLAS may round partial sums to the narrow dtype.
        radius = radius + epsilon(step.dtype) * (total + 1.5 * norm)
    if step.is_exact and not any(_fraction(x).any() for x in (a, b, bias)):
        radius = radius.masked_fill(size <= 2 / epsilon(step.dtype), 0)
    spread = partial(_spread, total / norm.clamp(min=torch.finfo(norm.dtype).tiny), 1 if is_narrow else 2)
    if a_radius is not None:
        radius = radius + spread(times, a_radius, b, b_size if b_radius is None else b_size + b_radius)
    if b_radius is not None:
        radius = radius + spread(lambda y, x: times(x, y), b_radius, a, a_size)
    return around(centre, radius if bias_radius is None else radius + bias_radius, step.dtype)


def _spread(agreement: Any, margin: float, times: Callable[[Any, Any], Any], radius: Any, other: Any, size: Any) -> Any:
    """What the errors of one operand add to a product, if they are unrelated, or all alike, or all in proportion.

    To add up their magnitudes would multiply the leeway by the root of the depth, in each layer of a network.
    """
    unrelated = times(radius**2, size**2).sqrt()
    alike = times(radius.to(other.dtype), other.nan_to_num(0.0, 0.0, 0.0)).abs()
    return torch.maximum(unrelated * agreement.clamp(min=margin), alike)


def iota(step: Step) -> Span:
    (span,) = moved(step)
    start, stride, steps = step.args["start"], step.args["step"], torch.arange(step.args["length"]).double()
    if not is_inexact(span.low):
        return span
    eps = epsilon(torch.float32 if dtypes.is_narrow(step.op.out.dtype) else step.dtype)
    size = abs(start) + steps * abs(stride)
    is_exact = (size <= 2 / eps) & (start % 1 == 0 == stride % 1)
    return around(start + steps * stride, (2 * eps * size).masked_fill(is_exact, 0), step.dtype)
