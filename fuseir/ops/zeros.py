"""Whether the sign of a zero in an operand shows in an op's result."""

from collections.abc import Callable
from typing import Any

from fuseir.ir import Op, ScalarValue, Tensor, dtypes
from fuseir.ops import SPECS, has_trait
from fuseir.ops.traits import Trait


def reads_sign(op: Op, tensor: Tensor, known: Callable[[ScalarValue], Any]) -> bool:
    """Whether a zero's sign in this operand can change more than a zero's sign. `known` gives a scalar's number."""
    if op.kind == "div":
        return bool(tensor == op.args["b"])
    if op.kind == "pow" and tensor == op.args["a"]:
        exponent = None if isinstance(op.args["b"], Tensor) else known(op.args["b"])
        return not isinstance(exponent, int | float) or not exponent >= 0
    # Complex functions have branch cuts along the axes.
    is_function = SPECS[op.kind].family in ("unary", "binary") and dtypes.category(tensor.dtype) == dtypes.COMPLEX
    return has_trait(op, Trait.READS_SIGN) or (
        is_function and op.kind not in ("add", "sub", "mul", "neg", "real", "imag")
    )


def forgets_sign(op: Op, known: Callable[[ScalarValue], Any]) -> bool:
    """Whether an op's result is the same for 0.0 and -0.0 in its tensor operand."""
    if op.kind in ("add", "sub", "pow"):
        numbers = [known(value) for value in op.operands if not isinstance(value, Tensor)]
        if op.kind == "pow":
            return numbers == [2] and isinstance(op.args["a"], Tensor)
        return any(isinstance(number, int | float) and abs(number) > 1e-37 for number in numbers)
    is_square = op.kind == "mul" and op.args["a"] == op.args["b"] and dtypes.category(op.out.dtype) == dtypes.FLOATING
    return is_square or has_trait(op, Trait.IGNORES_SIGN)
