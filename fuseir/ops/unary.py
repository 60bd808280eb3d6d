"""Ops of one operand, `x`."""

import math
from typing import Any

from fuseir.ops.inference import dtype_of_x
from fuseir.ops.pointwise import NO_CALL, Promotion, boolean, named, pointwise, real_dtype
from fuseir.ops.spec import OpSpec, torch
from fuseir.ops.traits import Trait


def _unary(kind: str, promotion: Promotion, *names: str, on: str = "x half", **more: Any) -> OpSpec:
    return pointwise("unary", kind, *names, promotion=promotion, on=on.split(), **{"dtype": dtype_of_x, **more})


def _erfcinv(x: Any) -> Any:
    # erfinv(1 - x) would lose all the digits of a small x.
    return -torch.special.ndtri(x.double() / 2) / math.sqrt(2)


def _relu(x: Any) -> Any:
    return torch.where(x <= 0, torch.zeros_like(x), x)


def _rounding(kind: str, name: str) -> OpSpec:
    round_ = named(kind)
    return _unary(kind, "none", name, name + "f", compute=lambda x: round_(x) if x.is_floating_point() else x, on="x")


def _c_math(kind: str) -> OpSpec:
    return _unary(kind, "float", kind, kind + "f", on="x count", traits=_SIGN_TRAITS.get(kind, ()))


_C_MATH = (
    "acos acosh asin asinh atan atanh cos cosh erf erfc erfinv exp exp2 expm1 "
    "lgamma log log10 log1p log2 rsqrt sin sinh sqrt tan tanh"
)
_IGNORE_SIGN = "acos acosh cos cosh erfc exp exp2 lgamma log log10 log2"
_SIGN_TRAITS = {"rsqrt": (Trait.READS_SIGN,), **dict.fromkeys(_IGNORE_SIGN.split(), (Trait.IGNORES_SIGN,))}
_PREDICATES = "isfinite isinf isnan isneginf isposinf isreal"

SPECS = (
    *map(_c_math, _C_MATH.split()),
    _unary("erfcinv", "float", "erfcinv", "erfcinvf", compute=_erfcinv),
    _unary("reciprocal", "float", on="x count", traits=(Trait.READS_SIGN,)),
    _unary("sigmoid", "float", traits=(Trait.IGNORES_SIGN,)),
    *(_rounding(kind, kind) for kind in ("ceil", "floor", "trunc")),
    _rounding("round", "nearbyint"),
    _unary("frac", "none", compute=lambda x: x - x.trunc(), on="x"),
    _unary("relu", "none", compute=_relu, on="x count", traits=(Trait.IGNORES_SIGN,)),
    _unary("silu", "none", compute=lambda x: x * x.sigmoid(), on="x"),
    # On a GPU it flips the sign of a zero, so it does not ignore that sign.
    _unary("abs", "none", dtype=real_dtype, on="x count z"),
    _unary("real", "none", "std::real", dtype=real_dtype, on="z"),
    _unary("imag", "none", "std::imag", dtype=real_dtype, on="z"),
    _unary("neg", "default", "-", on="x half count"),
    _unary("logical_not", "bool", "!", dtype=boolean, on="mask x"),
    _unary("bitwise_not", "none", "~", on="count"),
    *(_unary(kind, "none", dtype=boolean, on="x") for kind in _PREDICATES.split()),
    _unary("signbit", "none", dtype=boolean, on="x", traits=(Trait.READS_BITS,)),
    _unary("bit_ceil", "none", compute=lambda x: 2 ** x.clamp(min=1).double().log2().ceil(), on="", emit=NO_CALL),
    _unary("print", "none", compute=lambda x: x, on="", emit=NO_CALL, traits=(Trait.READS_BITS, Trait.HAS_EFFECT)),
)
