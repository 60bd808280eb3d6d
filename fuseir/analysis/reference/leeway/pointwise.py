"""The spans of pointwise ops. An op is tried at the ends of its operands' spans, and where it turns or jumps."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from fuseir.analysis.reference.leeway.span import (
    Span,
    epsilon,
    finite_size,
    hull,
    is_open,
    loosened,
    opened,
    reals,
    unequal,
)
from fuseir.analysis.reference.leeway.step import Step, in_blocks
from fuseir.ir import Const, Expr, dtypes
from fuseir.ops.pointwise import as_tensor
from fuseir.ops.spec import torch

_LIBRARY = (
    "acos acosh asin asinh atan atan2 atanh cos cosh erf erfinv exp exp2 expm1 log log10 log1p log2 rsqrt sigmoid "
    "silu sin sinh tan tanh"
)
_EPSILONS = dict.fromkeys(_LIBRARY.split(), 4) | dict.fromkeys(("erfc", "erfcinv", "lgamma", "pow"), 16) | {"lerp": 2}
"""How far a function of CUDA's library may be off. IEEE 754 fixes the result of every other op on real numbers."""
_COMPLEX_EPSILONS = {"mul": 2, "abs": 4, "div": 8, "reciprocal": 8, "sqrt": 8} | dict.fromkeys(_EPSILONS, 32)
_FLAWED_IN_TORCH = {"sqrt", "fmod", "remainder"}
"""On a CPU, torch's square root may be off by an ulp, and its remainder is NaN where the quotient overflows."""
_COARSENED = {*_EPSILONS, "add", "sub", "mul", "div", "reciprocal", "sqrt"}
_RISING = {"add", "maximum", "minimum", "clamp"}
"""They grow with each of several operands."""
_TURN_AT_ZERO = {"abs", "cosh", "pow", "logical_and", "logical_or", "logical_not", "isreal"}
_CURVATURE = {"sin": 1, "cos": 1, "silu": 1, "lgamma": 32}
"""The ops that turn elsewhere too, and how large their second derivative is there."""
_SCRAMBLING = {"gcd", "bit_cast", "bitwise_and", "bitwise_or", "bitwise_xor"}
_SCRAMBLING |= {"bitwise_left_shift", "bitwise_right_shift"}

Spans = dict[str, Span]


def elementwise(step: Step) -> list[Span]:
    return in_blocks(lambda part: [_span_of(part)], step)


def _span_of(step: Step) -> Span:
    kind, spans = step.op.kind, _operands(step)
    span = _at_corners(step, spans)
    if step.history.coarseness and kind in _COARSENED and step.dtype == torch.float32:
        span = loosened(span, step.history.coarseness, step.history.coarseness * (kind in _EPSILONS))
    wide = [operand for name, operand in spans.items() if name in step.spans and not operand.is_exact]
    if not wide or kind == "where":
        return span
    unknown = _JUMPS[kind](step, _as_tensors(spans)) if kind in _JUMPS else False
    for operand in wide:
        if operand.low.dtype != torch.bool:
            unknown = (unequal(*operand) if kind in _SCRAMBLING else is_open(operand)) | unknown
    return opened(span, unknown)


def _at_corners(step: Step, spans: Spans) -> Span:
    kind, corners = step.op.kind, _corners(step, spans)
    is_complex = step.dtype.is_complex or any(span.low.is_complex() for span in step.spans.values())
    epsilons = (_COMPLEX_EPSILONS if is_complex else _EPSILONS).get(kind, 0)
    if (step.dtype.is_floating_point or step.dtype.is_complex) and (epsilons or kind in _FLAWED_IN_TORCH):
        span = hull(step.compute_in_double(**corner) for corner in corners)
        if epsilons:
            return _with_library_error(step, spans, span, epsilons, is_complex)
        if step.dtype != torch.float64:
            return span.to(step.dtype)
        if kind == "sqrt":
            return loosened(span, epsilon(step.dtype))
        a, b = (x.low for x in _as_tensors(spans).values())
        return opened(span, a.isfinite() & (b != 0) & (a / b).isinf())
    span = hull(step.compute(**corner) for corner in corners)
    may_fuse = kind == "mul" and step.dtype.is_floating_point and step.op.out.name in step.history.added
    return _unrounded(step, spans, span) if may_fuse else span


def _operands(step: Step) -> Spans:
    """The spans of the tensors and the numbers."""
    spans = dict(step.spans)
    for name, arg in step.op.args.items():
        if name in spans or isinstance(arg, str):
            continue
        number = step.args[name]
        spans[name] = Span.exactly(number)
        is_computed = isinstance(arg, Expr) or (not isinstance(arg, Const) and arg.name in step.history.computed)
        if is_computed and type(number) is float and math.isfinite(number) and not number.is_integer():
            # The host or the kernel may have computed it.
            room = 4 * epsilon(torch.float64 if arg.dtype == "float64" else torch.float32) * abs(number)
            ends = number - room, number + room
            if step.dtype == torch.float64 or len(set(map(dtypes.round_to_float32, ends))) > 1:
                spans[name] = Span(*ends)
    if step.op.kind == "cast" and step.dtype.is_floating_point and "x" in step.spans:
        spans["x"] = _before_cast(step, spans["x"])
    return spans


def _as_tensors(spans: Spans) -> Spans:
    return {name: Span(*map(_as_tensor, span)) for name, span in spans.items()}


def _as_tensor(x: Any) -> Any:
    return x if isinstance(x, torch.Tensor) else as_tensor(x, dtypes.of_number(x))


def _before_cast(step: Step, x: Span) -> Span:
    """Allow for rounding once or twice. nvFuser drops a cast on the way to a narrower one, and torch adds one."""
    source, target, errors = step.op.args["x"], step.op.out, step.history.cast_errors
    earlier, own = errors.get(source.name, 0.0), 0.5 if dtypes.is_packed(target.dtype) else epsilon(step.dtype)
    errors[target.name] = earlier if dtypes.widens(source.dtype, target.dtype) else max(earlier, own)
    if 0 < earlier < own and x.low.is_floating_point():
        return loosened(x.to(torch.float64 if source.dtype == "float64" else torch.float32), earlier)
    if dtypes.is_narrow(target.dtype) and dtypes.torch_name(source.dtype) in ("float64", "int64", "int32"):
        single = x.to(torch.float32)
        rounds = unequal(single.low.double(), x.low.double()) | unequal(*x)
        if rounds.any():
            wide = loosened(x.to(torch.float64), rounds * epsilon(torch.float32))
            return wide if x.low.is_floating_point() else Span(wide.low.floor(), wide.high.ceil())
    return x


def _corners(step: Step, spans: Spans) -> Iterator[dict[str, Any]]:
    """The operands at which the op is least or greatest, as long as it does not jump."""
    kind = step.op.kind
    wide = {name: span for name, span in spans.items() if not span.is_exact}
    lows, highs = ({name: span[end] for name, span in wide.items()} for end in (0, 1))
    is_square = kind == "mul" and step.op.args["a"] == step.op.args["b"]
    if not wide:
        yield {}
    elif kind in _RISING:
        yield from (lows, highs)
    elif kind == "sub":
        yield from ({"a": spans["a"][end], "b": spans["b"][1 - end]} for end in (0, 1))
    elif kind == "where":
        conditions = spans["a"][: 1 if spans["a"].is_exact else 2]
        yield from ({**ends, "a": condition} for condition in conditions for ends in (lows, highs))
    elif is_square:
        yield from ({"a": point, "b": point} for point in _points(spans["a"], with_zero=True))
    else:
        is_unsigned = kind == "cast" and step.op.out.dtype in ("bool", "float8_e8m0fnu")
        with_zero = is_unsigned or kind in _TURN_AT_ZERO
        for chosen in product(*(_points(span, with_zero) for span in wide.values())):
            yield dict(zip(wide, chosen, strict=True))


def _points(span: Span, with_zero: bool) -> list[Any]:
    low, high = span
    if not isinstance(low, torch.Tensor) or low.dtype == torch.bool:
        return [low, high]
    points = [low, high]
    if low.is_complex():
        points += [torch.complex(low.real, high.imag), torch.complex(high.real, low.imag)]
    if with_zero and (crosses := (reals(low) < 0) & (reals(high) > 0)).any():
        nearest = reals(low).masked_fill(crosses, 0)
        points.append(torch.view_as_complex(nearest.contiguous()) if low.is_complex() else nearest.to(low.dtype))
    return points


def _with_library_error(step: Step, spans: Spans, span: Span, epsilons: int, is_complex: bool) -> Span:
    kind = step.op.kind
    working = torch.finfo(torch.float32 if dtypes.is_narrow(step.op.out.dtype) else step.dtype)
    # Near underflow, results lose their digits or become 0.
    relative, absolute = epsilons * working.eps, working.tiny * (128 if kind == "silu" else 1)
    if kind == "lerp":
        start, end, weight = (finite_size(x.high) for x in _as_tensors(spans).values())
        absolute = relative * (start + end) * (1 + weight)
    elif kind == "lgamma" or (is_complex and kind in _EPSILONS):
        # Their formulas cancel near a root.
        absolute = relative
    if is_complex and kind in _EPSILONS:
        relative = relative * _cancellation(kind, [x.high for x in _as_tensors(spans).values()], span.high)
    if kind in _CURVATURE and not spans["x"].is_exact:
        absolute = absolute + finite_size(spans["x"].high - spans["x"].low) ** 2 * _CURVATURE[kind] / 8
    loose = loosened(span, relative, absolute).to(step.dtype)
    if not is_complex:
        return loose
    # C++ and torch make different things of a complex infinity.
    unknown = ~(loose.low.abs().isfinite() & loose.high.abs().isfinite())
    for operand in step.spans.values():
        unknown = unknown | ~operand.low.isfinite()
    return opened(loose, unknown)


def _cancellation(kind: str, operands: list[Any], result: Any) -> Any:
    """The factor by which a complex function loses precision. nvFuser has the textbook formulas for them."""
    z = operands[0].to(torch.complex128)
    if kind in ("acos", "acosh", "asin", "asinh"):
        return 1 + finite_size(z) ** 2 / 8
    if kind in ("tan", "tanh", "sigmoid"):
        return 1 + finite_size(result) ** 2 / 8
    if kind == "rsqrt":
        return 1 + finite_size(z.abs() / (z.real + z.abs())) / 8
    return 1 + finite_size(operands[1] * z.log()) / 4 if kind == "pow" else 1


def _unrounded(step: Step, spans: Spans, span: Span) -> Span:
    """Make room for a product as it was before rounding, which is what a fused multiply-add takes."""
    if dtypes.is_narrow(step.op.out.dtype):
        return span
    if not span.is_exact:
        return loosened(span, epsilon(step.dtype))
    a, b = (torch.as_tensor(x.low, dtype=step.dtype).double() for x in spans.values())
    # The product of two floats is exact in double precision.
    rounds = (a * b != span.low) if step.dtype == torch.float32 else (a.float() != a) | (b.float() != b)
    return loosened(span, rounds.to(step.dtype) * epsilon(step.dtype)) if rounds.any() else span


def _holds_zero(x: Span) -> Any:
    crosses = (reals(x.low) <= 0) & (reals(x.high) >= 0)
    return (crosses.all(-1) if x.low.is_complex() else crosses) & unequal(*x)


def _may_be_equal(step: Step, spans: Spans) -> Any:
    a, b = spans.values()
    gap = Span(a.low - b.high, a.high - b.low) if a.low.dtype != torch.bool else None
    return False if gap is None else _holds_zero(gap) & (unequal(*a) | unequal(*b))


def _wraps(step: Step, spans: Spans) -> Any:
    a, b = (span.to(torch.float64) for span in spans.values())
    whole = torch.floor if step.op.kind == "remainder" else torch.trunc
    return unequal(*hull(whole(x / y) for x in a for y in b)) | _holds_zero(b)


def _power_jumps(step: Step, spans: Spans) -> Any:
    base, exponent = spans.values()
    is_pole = _holds_zero(base) & (exponent.low.real <= 0)
    return is_pole | ((base.low.real < 0) & unequal(*exponent))


def _crosses(x: Span, period: float = 1.0, phase: float = 0.0) -> Any:
    """Whether there is a whole number of periods, after the phase, between the ends."""
    return unequal(*(((end.real.double() - phase) / period).floor() for end in x))


def _passes_threshold(step: Step, spans: Spans) -> Any:
    x, at, _ = spans.values()
    return (x.low <= at.high) & (x.high > at.low)


def _covers(least: float, most: float) -> Callable[[Step, Spans], Any]:
    """The test for a function that is NaN outside these bounds, and so at both ends of a span that has numbers."""
    return lambda step, spans: not spans["x"].low.is_complex() and (spans["x"].low < least) & (spans["x"].high > most)


_JUMPS: dict[str, Callable[[Step, Spans], Any]] = {
    "reciprocal": lambda step, spans: _holds_zero(spans["x"]),
    "div": lambda step, spans: _holds_zero(spans["b"]),
    "pow": _power_jumps,
    "tan": lambda step, spans: _crosses(spans["x"], math.pi, math.pi / 2),
    "lgamma": lambda step, spans: _crosses(spans["x"]) & (spans["x"].low <= 0),
    "atan2": lambda step, spans: _holds_zero(spans["a"]) & (spans["b"].low <= 0),
    "frac": lambda step, spans: unequal(*(end.trunc() for end in spans["x"])),
    "threshold": _passes_threshold,
    "erfcinv": _covers(0, 2),
    **dict.fromkeys(("asin", "acos", "atanh", "erfinv"), _covers(-1, 1)),
    **dict.fromkeys(("eq", "ne"), _may_be_equal),
    **dict.fromkeys(("mod", "fmod", "remainder"), _wraps),
}
"""Where an op has a jump or a pole within its operands' spans, so that their ends say nothing of the result."""
