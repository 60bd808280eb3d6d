"""Folds pointwise ops on known numbers, where CUDA and torch are certain to agree to the bit.

Arithmetic counts only if it needs no rounding, so a fused multiply-add gives the same. A math function counts only
at the points that C's Annex F and CUDA both fix. NaN never counts, since its bits differ between the two.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from fuseir.ir import dtypes
from fuseir.ir.dtypes import BOOL, COMPLEX, FLOATING, INTEGER, category

INF = math.inf
_ZEROS = (0.0, -0.0)
COMPLEX_ZEROS = tuple(complex(real, imag) for real in _ZEROS for imag in _ZEROS)

# Significant bits, the exponent of the smallest subnormal, and the largest finite value.
_FORMATS = {
    "float64": (53, -1074, 1.7976931348623157e308),
    "float32": (24, -149, 3.4028234663852886e38),
    "bfloat16": (8, -133, 3.3895313892515355e38),
    "float16": (11, -24, 65504.0),
    "float8_e4m3fn": (4, -9, 448.0),
    "float8_e5m2": (3, -16, 57344.0),
}

_ODD_FUNCTIONS = {"asin", "asinh", "atan", "atanh", "sin", "sinh", "tan", "tanh"}
KEEP_ZERO = _ODD_FUNCTIONS | {"erf", "erfinv", "expm1", "log1p", "silu", "sqrt"}
"""The real functions that give back either zero as it is."""
POINTS: dict[str, dict[float, float]] = {
    "acos": {1: 0.0},
    "acosh": {1: 0.0, INF: INF},
    "asinh": {INF: INF, -INF: -INF},
    "atanh": {1: INF, -1: -INF},
    "cos": {0: 1.0},
    "cosh": {0: 1.0, INF: INF},
    "erf": {INF: 1.0, -INF: -1.0},
    "erfc": {INF: 0.0, -INF: 2.0},
    **{kind: {0: 1.0, -INF: 0.0, INF: INF} for kind in ("exp", "exp2")},
    "expm1": {-INF: -1.0, INF: INF},
    "lgamma": {1: 0.0},
    **{kind: {1: 0.0, 0: -INF, INF: INF} for kind in ("log", "log2", "log10")},
    "log1p": {-1: -INF, INF: INF},
    "rsqrt": {INF: 0.0},
    "sigmoid": {0: 0.5, -INF: 0.0, INF: 1.0},
    "silu": {INF: INF},
    "sinh": {INF: INF, -INF: -INF},
    "sqrt": {1: 1.0, INF: INF},
    "tanh": {INF: 1.0, -INF: -1.0},
}


def rounded(value: Any, dtype: str) -> Any:
    """Round to the nearest number of this dtype. None for NaN, and where the dtype has no such number."""
    kind = category(dtype)
    if value != value or kind is None or (isinstance(value, complex) and kind != COMPLEX):
        return None
    if kind == COMPLEX:
        return complex(value) if value == 0 else None
    if kind == BOOL:
        return bool(value)
    if kind == INTEGER:
        return int(value) if dtypes.lowest(dtype) <= value <= dtypes.highest(dtype) else None
    if dtype not in _FORMATS:
        return None
    bits, smallest, largest = _FORMATS[dtype]
    if math.isinf(value):
        # nvFuser saturates on the way to 8 bits.
        return value if dtypes.DTYPES[dtype].bits > 8 else None
    if abs(value) > largest:
        return None
    unit = max(math.frexp(value)[1] - bits, smallest)
    return math.copysign(math.ldexp(round(math.ldexp(value, -unit)), unit), value)


def within_range(value: Any, dtype: str) -> Any:
    """A float beyond a dtype's largest as what it rounds to, and any other number as it is."""
    if dtype not in _FORMATS or not abs(value) > _FORMATS[dtype][2]:
        return value
    bits, _, largest = _FORMATS[dtype]
    half_a_step = math.ldexp(1, math.frexp(largest)[1] - bits - 1)
    return math.copysign(largest if abs(value) < largest + half_a_step else INF, value)


def held(value: Any, dtype: str) -> Any:
    """`value` as a number of this dtype, or None if that would change it."""
    nearest = rounded(value, dtype)
    return nearest if nearest == value else None


def _unrounded(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def compute(a: float, b: float) -> float | None:
        result: float = function(a, b)
        if not (math.isfinite(a) and math.isfinite(b)):
            return result
        return result if math.isfinite(result) and function(Fraction(a), Fraction(b)) == result else None

    return compute


def _divide(a: float, b: float) -> float | None:
    if b == 0:
        return a * math.copysign(INF, b)
    return _unrounded(operator.truediv)(a, b)  # type: ignore[no-any-return]


def _to_integer(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: x if math.isinf(x) else math.copysign(function(x), x)


def _either_if_zero(result: Any, *compared: Any) -> Any:
    """Allow both zeros for the extremum of 0.0 and -0.0, on which CUDA and torch differ."""
    return _ZEROS if result == 0 and len({repr(value) for value in compared if value == 0}) > 1 else result


def _power(a: float, b: float) -> Any:
    if b == 0 or a == 1:
        return 1.0
    if a == 0 and b > 0:
        # Both sides turn some exponents into a product or a root, and a root keeps the sign.
        return 0.0 if b == 2 or math.copysign(1, a) > 0 else _ZEROS
    return 0.0 if a == INF and b < 0 else None


_ANY_REAL: dict[str, Callable[..., Any]] = {
    **{kind: getattr(operator, kind) for kind in ("eq", "ne", "lt", "le", "gt", "ge")},
    "isfinite": math.isfinite,
    "isinf": math.isinf,
    "isnan": math.isnan,
    "isneginf": lambda x: x == -INF,
    "isposinf": lambda x: x == INF,
    "isreal": lambda x: True,
    "logical_and": lambda a, b: bool(a and b),
    "logical_not": operator.not_,
    "logical_or": lambda a, b: bool(a or b),
    "signbit": lambda x: math.copysign(1, x) < 0,
    "threshold": lambda x, at, to: to if x <= at else x,
}
_FLOATING: dict[str, Callable[..., Any]] = {
    **_ANY_REAL,
    **{kind: _unrounded(getattr(operator, kind)) for kind in ("add", "sub", "mul")},
    **{kind: _to_integer(getattr(math, kind)) for kind in ("ceil", "floor", "trunc")},
    **dict.fromkeys(("fmod", "remainder"), lambda a, b: _ZEROS if a == 0 and 0 < abs(b) < INF else None),
    # nvFuser's abs is `x > 0 ? x : -x`, which turns 0.0 into -0.0.
    "abs": lambda x: _ZEROS if repr(x) == "0.0" else abs(x),
    "atan2": lambda a, b: a if a == 0 and b > 0 else None,
    "clamp": lambda x, low, high: _either_if_zero(min(max(x, low), high), x, low, high),
    "complex": complex,
    "div": _divide,
    "erfcinv": lambda x: _ZEROS if x == 1 else None,
    "frac": lambda x: 0.0 if x == 0 else None,
    "lerp": lambda start, end, weight: _ZEROS if start == 0 == end and math.isfinite(weight) else None,
    "maximum": lambda a, b: _either_if_zero(max(a, b), a, b),
    "minimum": lambda a, b: _either_if_zero(min(a, b), a, b),
    "neg": operator.neg,
    "pow": _power,
    "reciprocal": lambda x: _divide(1.0, x),
    "relu": lambda x: max(0.0, x),
    "round": _to_integer(round),
}
_BITWISE = {"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor}
_INTEGER: dict[str, Callable[..., Any]] = {
    **_ANY_REAL,
    **_BITWISE,
    **{kind: getattr(operator, kind) for kind in ("add", "sub", "mul", "neg", "abs")},
    **dict.fromkeys(("ceil", "floor", "trunc", "round"), int),
    **dict.fromkeys(("div", "mod", "fmod", "remainder"), lambda a, b: 0 if a == 0 != b else None),
    **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift"), lambda a, b: 0 if a == 0 <= b < 8 else None),
    "bitwise_not": operator.invert,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "gcd": math.gcd,
    "maximum": max,
    "minimum": min,
    "pow": lambda a, b: a if a in (0, 1) and b > 0 else None,
    # nvFuser's relu of an integer passes through float.
    "relu": lambda x: max(0, x) if x < 1 << 24 else None,
}
_BOOLEAN: dict[str, Callable[..., Any]] = {**_ANY_REAL, **_BITWISE, "maximum": max, "minimum": min, "mul": min}
_COMPLEX_EXACT = {"add", "sub", "mul", "abs", "real", "imag"}
_COMPLEX_KEEP_ZERO = _COMPLEX_EXACT | _ODD_FUNCTIONS | {"neg", "sqrt"}
_ABSORBING = {"logical_and": False, "logical_or": True, "bitwise_and": 0, "mul": 0}
"""The operand that decides the result alone, among integers and booleans."""


def _compute(kind: str, values: Sequence[Any], dtype: str, result_dtype: str) -> Any:
    family = category(dtype)
    if kind == "where":
        return None if values[0] is None else values[1 if values[0] else 2]
    if None in values:
        return _ABSORBING[kind] if family in (BOOL, INTEGER) and _ABSORBING.get(kind, math.nan) in values else None
    x = values[0]
    if kind in ("set", "cast"):
        is_real = category(result_dtype) != COMPLEX
        return bool(x) if result_dtype == "bool" else x.real if is_real else x
    if family == COMPLEX:
        if kind in ("eq", "ne", "isfinite", "isinf", "isnan", "isreal"):
            return kind in ("eq", "isfinite", "isreal")
        if kind in _COMPLEX_EXACT and all(repr(value) == "0j" for value in values):
            return 0.0
        zeros = COMPLEX_ZEROS if category(result_dtype) == COMPLEX else _ZEROS
        return zeros if kind in _COMPLEX_KEEP_ZERO else None
    if family == FLOATING and (kind in KEEP_ZERO or kind in POINTS):
        return x if x == 0 and kind in KEEP_ZERO else POINTS.get(kind, {}).get(x)
    function = (_FLOATING if family == FLOATING else _INTEGER if family == INTEGER else _BOOLEAN).get(kind)
    return function(*values) if function else None


def results(kind: str, values: Sequence[Any], dtype: str, result_dtype: str) -> tuple[Any, ...]:
    """Fold a pointwise op on known numbers: to one result, to the zeros if their sign is uncertain, or to none.

    `values` are of `dtype`, but for the condition of a `where`. None stands for a value that is not known.
    """
    found = _compute(kind, values, dtype, result_dtype)
    possible = () if found is None else found if type(found) is tuple else (found,)
    exact = tuple(held(value, result_dtype) for value in possible)
    return () if None in exact else exact
