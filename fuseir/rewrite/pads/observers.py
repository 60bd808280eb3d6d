"""Which later op would notice that a value went through `+ 0`.

That add turns -0.0 into 0.0, and on a GPU it also replaces the sign and the payload of a NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuseir.ir import Op, ScalarValue, Tensor, dtypes
from fuseir.ops import SPECS

_READS_BITS = frozenset({"signbit", "bit_cast", "argsort", "topk", "print"})
_READS_SIGN = frozenset({"reciprocal", "rsqrt", "atan2", "nextafter", "complex"})
_SAME_FOR_BOTH = frozenset(
    {"acos", "acosh", "cos", "cosh", "erfc", "exp", "exp2", "lgamma", "log", "log10", "log2", "relu", "sigmoid"}
)
"""Not `abs`, which on a GPU flips the sign of a zero."""


class Observer(NamedTuple):
    op: Op
    sees_nan: bool
    """It sees the bits of a NaN too, so adding -0.0 is no cure."""


def _reads_sign(op: Op, tensor: Tensor, known: Callable[[ScalarValue], Any]) -> bool:
    if op.kind == "div":
        return bool(tensor == op.args["b"])
    if op.kind == "pow" and tensor == op.args["a"]:
        exponent = None if isinstance(op.args["b"], Tensor) else known(op.args["b"])
        return not isinstance(exponent, int | float) or not exponent >= 0
    # Complex functions have branch cuts along the axes.
    is_function = SPECS[op.kind].family in ("unary", "binary") and dtypes.category(tensor.dtype) == dtypes.COMPLEX
    return op.kind in _READS_SIGN or (is_function and op.kind not in ("add", "sub", "mul", "neg", "real", "imag"))


def _forgets_sign(op: Op, known: Callable[[ScalarValue], Any]) -> bool:
    if op.kind in ("add", "sub", "pow"):
        numbers = [known(value) for value in op.operands if not isinstance(value, Tensor)]
        if op.kind == "pow":
            return numbers == [2] and isinstance(op.args["a"], Tensor)
        return any(isinstance(number, int | float) and abs(number) > 1e-37 for number in numbers)
    is_square = op.kind == "mul" and op.args["a"] == op.args["b"] and dtypes.category(op.out.dtype) == dtypes.FLOATING
    return is_square or op.kind in _SAME_FOR_BOTH


def observers(ops: Sequence[Op], known: Callable[[ScalarValue], Any]) -> dict[str, Observer]:
    """For each inexact tensor, an op that can see it, if there is one. `ops` has producers first."""
    found: dict[str, Observer] = {}
    for op in reversed(ops):
        later = [found[value.name] for value in op.outputs if value.name in found]
        for tensor in op.tensors:
            if dtypes.category(tensor.dtype) in (dtypes.BOOL, dtypes.INTEGER):
                continue
            seen = [observer for observer in later if observer.sees_nan]
            if op.kind not in SPECS or op.kind in _READS_BITS:
                seen = [Observer(op, True)]
            elif not seen and _reads_sign(op, tensor, known):
                seen = [Observer(op, False)]
            elif not seen and later and not _forgets_sign(op, known):
                seen = later
            if seen and (tensor.name not in found or seen[0].sees_nan):
                found[tensor.name] = seen[0]
    return found
