"""Ops of two operands, `a` and `b`, and of three."""

from functools import partial
from typing import Any

from fuseir.ir import ONE, Args, Op
from fuseir.ir.dtypes import INTEGER, category
from fuseir.ops.calls import Call, Emit, Scope, Variable, ops_call, unsupported
from fuseir.ops.inference import dtype_of
from fuseir.ops.pointwise import boolean, emit_call, named, pointwise, shared_dtype
from fuseir.ops.spec import Unsupported, torch
from fuseir.ops.traits import Trait


def _operands_dtype(args: Args) -> str:
    return shared_dtype(*args.values())


def _chosen_dtype(args: Args) -> str:
    return shared_dtype(args["b"], args["c"])


_binary = partial(
    pointwise, "binary", promotion="default", dtype=_operands_dtype, on=("x, y", "half, row", "count, two")
)


def _div(a: Any, b: Any) -> Any:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() or a.is_complex() else "trunc")


def _add(a: Any, b: Any) -> Any:
    # torch multiplies b by a complex 1 first, which turns an infinity into NaN.
    return torch.complex(a.real + b.real, a.imag + b.imag) if a.is_complex() else a + b


def _sub(a: Any, b: Any) -> Any:
    return a ^ b if a.dtype == torch.bool else _add(a, -b) if a.is_complex() else a - b


def _emit_ceil_div(op: Op, scope: Scope) -> Call:
    a, b = op.operands
    if category(op.out.dtype) != INTEGER:
        return ops_call("ceil", ops_call("div", a, b))
    return ops_call("div", ops_call("sub", ops_call("add", a, b), ONE), b)


def _emit_extremum(comparison: str) -> Emit:
    def emit(op: Op, scope: Scope) -> Call:
        if scope.target.has("minimum"):
            return emit_call(op, scope)
        a, b = op.operands
        keep_a = ops_call("logical_or", ops_call(comparison, a, b), ops_call("ne", a, a))
        return ops_call("where", keep_a, a, b)

    return emit


def _complex_dtype(args: Args) -> str:
    return "complex128" if _operands_dtype(args) == "float64" else "complex64"


def _emit_complex(op: Op, scope: Scope) -> Call:
    if scope.target.api == "legacy":
        raise unsupported(op, "the legacy API has no call that makes a complex number of its parts")
    return emit_call(op, scope)


def _emit_ternary(op: Op, scope: Scope) -> Call:
    """Call a ternary op, by way of `where` for the `clamp` and `threshold` that the legacy API always rejects."""
    if scope.target.api == "direct" or op.kind not in ("clamp", "threshold"):
        return emit_call(op, scope)
    x, b, c = op.operands
    if op.kind == "threshold":
        return ops_call("where", ops_call("le", x, b), c, x)
    raised = Variable(ops_call("where", ops_call("lt", x, b), b, x))
    return ops_call("where", ops_call("gt", raised, c), c, raised)


_ternary = partial(
    pointwise, "ternary", promotion="none", dtype=dtype_of("a"), on=("x, quarter, scale",), emit=_emit_ternary
)


def _lerp(start: Any, end: Any, weight: Any) -> Any:
    return torch.where(weight.real < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight))


def _where(condition: Any, a: Any, b: Any) -> Any:
    if a.element_size() == 1 and a.is_floating_point():
        return torch.where(condition, a.float(), b.float())
    return torch.where(condition, a, b)


_LOWERED = Unsupported("it appears only in lowered kernels")
_SIGNED = (Trait.READS_SIGN,)
_INTEGERS = ("count, count", "count, two")
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_SHIFTS = {"bitwise_left_shift": "<<", "bitwise_right_shift": ">>"}

SPECS = (
    _binary("add", "+", compute=_add, on=("x, y", "half, row", "count, two", "z, x", "x, scale")),
    _binary("sub", "-", compute=_sub),
    _binary("mul", "*"),
    _binary("div", "/", compute=_div),
    _binary("mod", "%", compute=named("fmod"), on=_INTEGERS),
    _binary("fmod", "fmod", "fmodf"),
    _binary("remainder"),
    _binary("pow"),
    _binary("atan2", "atan2", "atan2f", promotion="float", traits=_SIGNED),
    _binary("nextafter", on=("x, y",), traits=_SIGNED),
    _binary("gcd", on=_INTEGERS[:1]),
    _binary("ceil_div", "ceilDiv", compute=lambda a, b: -(-a // b), on=(), emit=_emit_ceil_div),
    # Since 2025-09-30 `fmax` ignores NaN, but nvFuser only puts it where that changes no output.
    _binary("maximum", "max", "fmax", emit=_emit_extremum("gt")),
    _binary("minimum", "min", "fmin", emit=_emit_extremum("lt")),
    _binary(
        "complex",
        "std::complex",
        promotion="none",
        dtype=_complex_dtype,
        on=("x, y",),
        emit=_emit_complex,
        traits=_SIGNED,
    ),
    *(_binary(kind, sign, dtype=boolean, on=("x, y", "count, two")) for kind, sign in _COMPARISONS.items()),
    _binary("logical_and", "&&", promotion="bool", dtype=boolean, on=("mask, x",)),
    _binary("logical_or", "||", promotion="bool", dtype=boolean, on=("mask, x",)),
    *(_binary(kind, sign, on=_INTEGERS) for kind, sign in _BITWISE.items()),
    *(_binary(kind, sign, on=_INTEGERS, traits=(Trait.SHIFTS,)) for kind, sign in _SHIFTS.items()),
    _ternary(
        "where", compute=_where, promotion="select", dtype=_chosen_dtype, on=("mask, x, row", "mask, half, scale")
    ),
    _ternary("lerp", compute=_lerp, promotion="default", dtype=_operands_dtype, on=("x, y, scale",)),
    _ternary("clamp", compute=lambda x, low, high: x.maximum(low).minimum(high)),
    _ternary("threshold", compute=lambda x, at, to: torch.where(x <= at, to, x)),
    _ternary("philox", compute=_LOWERED, emit=_LOWERED, on=()),
)
