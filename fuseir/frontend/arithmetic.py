"""Pointwise calls, with the casts and broadcasts that nvFuser puts before them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fuseir.frontend.definition import DataType, Definition, value_of
from fuseir.ir import Const, Tensor, dtypes
from fuseir.ir.arithmetic import NoValue, compute
from fuseir.ops import SPECS
from fuseir.ops.inference import Mismatch
from fuseir.ops.pointwise import OPERANDS, PROMOTION, operand_dtype
from fuseir.ops.promotion import common_dtype


def convert(fd: Definition, value: Any, dtype: str) -> Any:
    """Cast a value, unless it has this dtype. A constant is converted at once."""
    if value.dtype == dtype:
        return value
    if isinstance(value, Const):
        return Const(dtypes.coerce(value.value, dtype), dtype)
    return fd.add("cast", x=value, dtype=dtype)


def _promote(fd: Definition, value: Any, dtype: str) -> Any:
    """Convert an operand to the dtype that an op computes in. A scalar keeps its own width within a category."""
    if not isinstance(value, Tensor) and dtypes.category(value.dtype) == dtypes.category(dtype):
        return value
    return convert(fd, value, dtype)


def to_rank(fd: Definition, value: Any, rank: int) -> Any:
    """Give a tensor leading broadcast axes until it has this rank."""
    if not isinstance(value, Tensor) or value.rank >= rank:
        return value
    return fd.add("broadcast", x=value, flags=(True,) * (rank - value.rank) + (False,) * value.rank)


def _broadcast_together(fd: Definition, values: list[Any]) -> list[Any]:
    rank = max((value.rank for value in values if isinstance(value, Tensor)), default=0)
    return [to_rank(fd, value, rank) for value in values]


def apply(fd: Definition, kind: str, *given: Any) -> Any:
    """Add a pointwise op, after promoting and broadcasting its operands. Integer constants are folded."""
    operands = list(map(value_of, given))
    names = OPERANDS[SPECS[kind].family]
    if len(operands) != len(names):
        raise Mismatch(f"it takes {len(names)} operands, not {len(operands)}")
    if len(names) == 3:
        # Ternary calls broadcast first, so a tensor of rank 0 has a full say in their dtype.
        operands = _broadcast_together(fd, operands)
    if kind == "where" and operands[0].dtype != "bool":
        raise Mismatch("its condition must be a bool")
    dtype = operands[0].dtype if kind in ("clamp", "threshold") else operand_dtype(kind, operands)
    if dtype is not None:
        first = 1 if kind == "where" else 0
        operands[first:] = [_promote(fd, value, dtype) for value in operands[first:]]
    args = dict(zip(names, _broadcast_together(fd, operands), strict=True))
    result = SPECS[kind].results[0].dtype(args)
    if all(isinstance(x, Const) and dtypes.category(x.dtype) in (dtypes.BOOL, dtypes.INTEGER) for x in operands):
        with suppress(NoValue):
            return Const(compute(kind, [value.value for value in operands], result), result)
    return fd.add(kind, **args)


def _plain(kind: str) -> Callable[..., Any]:
    return lambda fd, *operands: apply(fd, kind, *operands)


def _bitwise(kind: str, on_booleans: str) -> Callable[..., Any]:
    def call(fd: Definition, *operands: Any) -> Any:
        return apply(fd, on_booleans if all(value_of(value).dtype == "bool" for value in operands) else kind, *operands)

    return call


def _shift(kind: str) -> Callable[..., Any]:
    def call(fd: Definition, arg: Any, shift: Any) -> Any:
        if any(dtypes.category(value_of(value).dtype) != dtypes.INTEGER for value in (arg, shift)):
            raise Mismatch("it takes integers")
        return apply(fd, kind, arg, shift)

    return call


def cast(fd: Definition, arg: Any, dtype: DataType) -> Any:
    value = value_of(arg)
    if dtype.name is None:
        raise Mismatch("it needs a dtype")
    if isinstance(value, Const) and dtypes.category(dtype.name) == dtypes.category(value.dtype) == dtypes.INTEGER:
        return convert(fd, value, dtype.name)
    return fd.add("set", x=value) if value.dtype == dtype.name else fd.add("cast", x=value, dtype=dtype.name)


def _truediv(fd: Definition, *operands: Any) -> Any:
    dtype = common_dtype(list(map(value_of, operands)), to_float=True)
    return apply(fd, "div", *(_promote(fd, value_of(value), dtype) for value in operands))


def _real(fd: Definition, arg: Any) -> Any:
    return apply(fd, "real", arg) if value_of(arg).dtype in dtypes.REAL_PART else fd.add("set", x=value_of(arg))


def _sign(fd: Definition, arg: Any) -> Any:
    below = apply(fd, "where", apply(fd, "lt", arg, 0.0), -1.0, 0.0)
    return cast(fd, apply(fd, "where", apply(fd, "gt", arg, 0.0), 1.0, below), DataType(value_of(arg).dtype))


def _clamp(fd: Definition, arg: Any, low: Any = None, high: Any = None) -> Any:
    dtype = value_of(arg).dtype
    low, high = dtypes.lowest(dtype) if low is None else low, dtypes.highest(dtype) if high is None else high
    return apply(fd, "clamp", arg, low, high)


def _promoted(fd: Definition, operands: tuple[Any, ...], factor: Any) -> list[Any]:
    """Bring the operands and a factor to the operands' common dtype and rank."""
    values = _broadcast_together(fd, list(map(value_of, operands)))
    return [_promote(fd, value, common_dtype(values)) for value in (*values, value_of(factor))]


def _with_alpha(kind: str) -> Callable[..., Any]:
    def call(fd: Definition, arg: Any, other: Any, alpha: Any) -> Any:
        a, b, factor = _promoted(fd, (arg, other), alpha)
        return apply(fd, kind, a, apply(fd, "mul", b, factor))

    return call


def _addcmul(fd: Definition, arg: Any, first: Any, second: Any, alpha: Any) -> Any:
    a, b, c, factor = _promoted(fd, (arg, first, second), alpha)
    return apply(fd, "add", a, apply(fd, "mul", b, apply(fd, "mul", c, factor)))


def _logical_right_shift(fd: Definition, arg: Any, shift: Any) -> Any:
    """Shift in zeros, as nvFuser does: by an arithmetic shift, with the ones that it brings in flipped back."""
    bits = dtypes.DTYPES[value_of(arg).dtype].bits
    ones = apply(fd, "where", apply(fd, "ge", shift, bits), -1, apply(fd, "sub", apply(fd, "pow", 2, shift), 1))
    mask = apply(fd, "bitwise_left_shift", ones, apply(fd, "sub", bits, shift))
    shifted = apply(fd, "bitwise_right_shift", arg, shift)
    return apply(fd, "where", apply(fd, "signbit", arg), apply(fd, "bitwise_xor", mask, shifted), shifted)


CALLS: dict[str, Callable[..., Any]] = {
    **{kind: _plain(kind) for kind in PROMOTION if SPECS[kind].samples},
    "add_alpha": _with_alpha("add"),
    "addcmul": _addcmul,
    "bitwise_and": _bitwise("bitwise_and", "logical_and"),
    "bitwise_left_shift": _shift("bitwise_left_shift"),
    "bitwise_not": _bitwise("bitwise_not", "logical_not"),
    "bitwise_or": _bitwise("bitwise_or", "logical_or"),
    "bitwise_right_shift": _shift("bitwise_right_shift"),
    "bitwise_xor": _bitwise("bitwise_xor", "ne"),
    "cast": cast,
    "clamp": _clamp,
    "logical_right_shift": _logical_right_shift,
    "real": _real,
    "segment_set": lambda fd, arg: fd.add("segment_set", x=arg),
    "set": lambda fd, arg: fd.add("set", x=value_of(arg)),
    "sign": _sign,
    "sub_alpha": _with_alpha("sub"),
    "truediv": _truediv,
}
