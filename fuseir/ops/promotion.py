"""nvFuser's type promotion, which follows torch's except that narrow floats are computed in float."""

from collections.abc import Sequence
from functools import reduce

from fuseir.ir import Tensor, Value
from fuseir.ir.dtypes import BOOL, COMPLEX, DTYPES, FLOATING, UNKNOWN, category, is_narrow


def _complex_of(dtype: str) -> str:
    return "complex128" if dtype in ("float64", "complex128") else "complex64"


def _wider(a: str | None, b: str | None) -> str | None:
    if a is None or b is None or a == b:
        return a or b
    low, high = sorted((a, b), key=lambda dtype: (DTYPES[dtype].category, DTYPES[dtype].bits, dtype != "index"))
    if category(high) == COMPLEX and low == "float64":
        return "complex128"
    return "float32" if is_narrow(low) and is_narrow(high) else high


def _combine(stronger: str | None, weaker: str | None) -> str | None:
    """Promote across two tiers of operands. The weaker decides only when it is of a higher category."""
    if stronger is None or weaker is None:
        return stronger or weaker
    strong, weak = DTYPES[stronger].category, DTYPES[weaker].category
    if weak <= strong:
        return stronger
    return _complex_of(stronger) if (strong, weak) == (FLOATING, COMPLEX) else weaker


def common_dtype(operands: Sequence[Value], *, widen: bool = True, to_float: bool = False) -> str:
    """The dtype that operands are promoted to. `widen` makes narrow floats float, and `to_float` integers too."""
    dtype: str | None = operands[0].dtype
    if any(value.dtype != dtype for value in operands):
        if any(value.dtype not in DTYPES for value in operands):
            return UNKNOWN
        tensors = [value for value in operands if isinstance(value, Tensor)]
        scalars = [value.dtype for value in operands if not isinstance(value, Tensor)]
        # A tensor counts as rank 0 only if it has no reduction axis either.
        ranked = reduce(_wider, [tensor.dtype for tensor in tensors if tensor.domain], None)
        unranked = reduce(_wider, [tensor.dtype for tensor in tensors if not tensor.domain], None)
        wrapped = reduce(_wider, ["float32" if is_narrow(scalar) else scalar for scalar in scalars], None)
        dtype = _combine(ranked, _combine(unranked, wrapped))
    assert dtype is not None
    whole = dtype in DTYPES and BOOL <= DTYPES[dtype].category < FLOATING
    return "float32" if (to_float and whole) or (widen and is_narrow(dtype)) else dtype
