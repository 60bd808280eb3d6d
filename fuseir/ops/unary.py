"""Ops of one operand, `x`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fuseir.ir import Args, Op
from fuseir.ir.dtypes import REAL_PART
from fuseir.ops.pointwise import Promotion, boolean, emit_call, named, pointwise
from fuseir.ops.spec import Form, OpSpec, Unsupported, call, dtype_of_x, torch

if TYPE_CHECKING:
    from fuseir.emit.writer import Writer


def _unary(
    kind: str,
    promotion: Promotion,
    *names: str,
    compute: Callable[..., Any] | Unsupported | None = None,
    dtype: Callable[[Args], str] = dtype_of_x,
    on: str = "x half",
    emit: Callable[[Op, Writer], str] | Unsupported = emit_call,
) -> OpSpec:
    prefix = names and not names[0][0].isalpha()
    form = Form(names, "$0\n   = %$x;") if prefix else call(*names or (kind,), args="$x", end=";")
    samples = tuple(f"fd.ops.{kind}({operand})" for operand in on.split())
    return pointwise(kind, "unary", form, compute or named(kind), promotion, samples, dtype, emit)


def _real_dtype(args: Args) -> str:
    return REAL_PART.get(args["x"].dtype, dtype_of_x(args))


def _erfcinv(x: Any) -> Any:
    # erfinv(1 - x) would lose all the digits of a small x.
    return -torch.special.ndtri(x.double() / 2) / math.sqrt(2)


def _relu(x: Any) -> Any:
    return torch.where(x <= 0, torch.zeros_like(x), x)


def _if_floating(function: str) -> Callable[[Any], Any]:
    return lambda x: getattr(torch, function)(x) if x.is_floating_point() else x


_C_MATH = (
    "acos acosh asin asinh atan atanh cos cosh erf erfc erfinv exp exp2 expm1 "
    "lgamma log log10 log1p log2 rsqrt sin sinh sqrt tan tanh"
)
_NO_CALL = Unsupported("no Python frontend call makes it")

SPECS = (
    *(_unary(kind, "float", kind, kind + "f", on="x count") for kind in _C_MATH.split()),
    _unary("erfcinv", "float", "erfcinv", "erfcinvf", compute=_erfcinv),
    _unary("reciprocal", "float", on="x count"),
    _unary("sigmoid", "float"),
    *(
        _unary(kind, "none", kind, kind + "f", compute=_if_floating(kind), on="x")
        for kind in ("ceil", "floor", "trunc")
    ),
    _unary("round", "none", "nearbyint", "nearbyintf", compute=_if_floating("round"), on="x"),
    _unary("frac", "none", compute=lambda x: x - x.trunc(), on="x"),
    _unary("relu", "none", compute=_relu, on="x count"),
    _unary("silu", "none", compute=lambda x: x * x.sigmoid(), on="x"),
    _unary("abs", "none", dtype=_real_dtype, on="x count z"),
    _unary("real", "none", "std::real", dtype=_real_dtype, on="z"),
    _unary("imag", "none", "std::imag", dtype=_real_dtype, on="z"),
    _unary("neg", "default", "-", on="x half count"),
    _unary("logical_not", "bool", "!", dtype=boolean, on="mask x"),
    _unary("bitwise_not", "none", "~", on="count"),
    *(
        _unary(kind, "none", dtype=boolean, on="x")
        for kind in ("isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "signbit")
    ),
    _unary("bit_ceil", "none", compute=lambda x: 2 ** x.clamp(min=1).double().log2().ceil(), on="", emit=_NO_CALL),
    _unary("print", "none", compute=lambda x: x, on="", emit=_NO_CALL),
)
