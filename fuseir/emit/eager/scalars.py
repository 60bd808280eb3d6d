"""A fusion's scalars and sizes, as Python numbers."""

from collections.abc import Callable
from typing import Any

from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import FuseirError
from fuseir.emit.writer import is_variable
from fuseir.ir import Const, Expr, Op, Scalar, ScalarValue, Tensor, dtypes
from fuseir.ir.arithmetic import LinearSum, constant, literal_value, without_cancelling
from fuseir.ir.values import fold, names_in
from fuseir.ops import scalar_op
from fuseir.ops.calls import literal
from fuseir.ops.exact import within_range

_LONGEST_INLINE = 60
_PYTHONS_OWN = ("bool", "int64", "index", "float64", "complex128")
"""The dtypes in which Python computes as a kernel does, short of an overflow."""
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ANY_NUMBER = {
    **{kind: f"{{0}} {sign} {{1}}" for kind, sign in _SIGNS.items()},
    "neg": "-{0}",
    "abs": "abs({0})",
    "where": "{1} if {0} else {2}",
    "logical_and": "bool({0} and {1})",
    "logical_or": "bool({0} or {1})",
    "logical_not": "not {0}",
}
_WHOLE = {"maximum": "max({0}, {1})", "minimum": "min({0}, {1})", "ceil_div": "-(-{0} // {1})"}
_NATURAL = {"div": "{0} // {1}", "mod": "{0} % {1}", "fmod": "{0} % {1}"}
"""Python rounds down and C++ towards 0, so these serve only where no operand is negative."""
_FRACTIONS = {"div": "{0} / {1}", "reciprocal": "1 / {0}"}
_NEUTRAL = {"add": (0, 0), "sub": (None, 0), "mul": (1, 1), "div": (None, 1)}
_KEEP_NATURAL = ("add", "mul", "div", "ceil_div", "minimum", "mod", "set")
_CONVERSIONS = {dtypes.BOOL: "bool", dtypes.INTEGER: "int", dtypes.FLOATING: "float", dtypes.COMPLEX: "complex"}


class Scalars:
    """Writes each scalar inline, in parentheses. A long one is given to `temporary`, which names it.

    `by_torch` spells an op on tensors of no axes, for what Python would compute otherwise than a kernel.
    """

    def __init__(self, given: Sized, temporary: Callable[[str], str], by_torch: Callable[[Op], str]) -> None:
        fusion, self._sizes = given
        self._temporary, self._by_torch = temporary, by_torch
        self.parameters = {
            value.name: value.name if is_variable(value.name) else f"scalar{at}"
            for at, value in enumerate(fusion.inputs)
            if isinstance(value, Scalar)
        }
        self._texts: dict[Any, str] = dict(self.parameters)
        self._sums: dict[Expr, LinearSum[ScalarValue]] = {}
        self._natural: dict[Expr, bool] = {}

    def offer_sizes(self, tensor: Tensor) -> None:
        """Let the sizes of a tensor that has been defined be read from it, where no earlier one has them."""
        for dim, axis in enumerate(tensor.dims):
            size = self._sizes.demands.expand(axis.size)
            # The extent of an undecided axis may be a placeholder.
            if isinstance(size, Scalar) or (names_in(size) and axis.kind != "?"):
                self._texts.setdefault(size.name if isinstance(size, Scalar) else size, f"{tensor.name}.size({dim})")

    def text(self, value: ScalarValue) -> str:
        return fold(self._sizes.demands.expand(value), self._leaf, self._node, self._texts)

    def size(self, size: ScalarValue) -> str:
        expanded = self._sizes.demands.expand(size)
        return self._texts.get(expanded) or self.text(without_cancelling(expanded, self._sums))

    def known(self, value: ScalarValue) -> Any:
        """The number that a scalar always has, or None."""
        expanded = self._sizes.demands.expand(value)
        return literal_value(expanded) if isinstance(expanded, Const) else constant(expanded)

    def operand(self, value: ScalarValue, dtype: str) -> str:
        """A scalar that meets tensors of this dtype. torch rounds it to that, but refuses one that is too large."""
        if (known := self.known(value)) is not None:
            return f"({literal(within_range(dtypes.coerce(known, dtype), dtype))})"
        value = self._sizes.demands.expand(value)
        if isinstance(value, Expr) and value.kind == "cast" and value.dtype == dtype:
            is_rounding = dtypes.category(dtype) == dtypes.FLOATING and _kind(value.args[0].dtype) <= dtypes.FLOATING
            value = value.args[0] if is_rounding else value
        text = self.text(value)
        return text if _kind(value.dtype) <= _kind(dtype) else f"{_CONVERSIONS[_kind(dtype)]}({text})"

    def _leaf(self, value: Const | Scalar) -> str:
        if isinstance(value, Const):
            return f"({literal(literal_value(value))})"
        if value.name in self._texts:
            return self._texts[value.name]
        # Sizing has warned of a size that belongs to no input.
        if (assumed := self._sizes.value_of(value)) is None:
            raise FuseirError("no-sizes", f"cannot work out {value.name}, which the function needs")
        return f"({literal(assumed)})"

    def _node(self, expr: Expr, operands: list[str]) -> str:
        if (known := constant(expr)) is not None:
            return f"({literal(known)})"
        if (kept := _unchanged_operand(expr)) is not None:
            return operands[kept]
        if template := self._template(expr):
            text = template.format(*operands)
        else:
            text = f"({self._by_torch(scalar_op(expr, Scalar('a size', expr.dtype)))}).item()"
        return self._temporary(text) if len(text) > _LONGEST_INLINE else f"({text})"

    def _template(self, expr: Expr) -> str | None:
        """The Python for an expression's last step, if Python's arithmetic is the kernel's."""
        kind, source = expr.kind, expr.args[0].dtype
        if expr.dtype not in _PYTHONS_OWN:
            return None
        if kind == "cast":
            if _kind(source) == _kind(expr.dtype):
                return "{0}"
            is_exact = _kind(source) < _kind(expr.dtype) or expr.dtype == "bool"
            return f"{_CONVERSIONS[_kind(expr.dtype)]}({{0}})" if is_exact else None
        if kind in _ANY_NUMBER:
            return None if expr.dtype == "bool" and kind in ("add", "sub", "mul", "neg") else _ANY_NUMBER[kind]
        if _kind(expr.dtype) == dtypes.INTEGER:
            return _WHOLE.get(kind) or (_NATURAL.get(kind) if all(map(self._is_natural, expr.args)) else None)
        # Python raises where a kernel gives infinity.
        divisor = expr.args[-1]
        is_safe = names_in(divisor).isdisjoint(self.parameters) and self._sizes.value_of(divisor)
        return _FRACTIONS.get(kind) if is_safe else None

    def _is_natural(self, value: ScalarValue) -> bool:
        """Whether it cannot be negative."""

        def leaf(one: Const | Scalar) -> bool:
            return one.name not in self.parameters if isinstance(one, Scalar) else bool(one.value.real >= 0)

        def node(expr: Expr, args: list[bool]) -> bool:
            is_widening = expr.kind == "cast" and expr.dtype in _PYTHONS_OWN
            return any(args) if expr.kind == "maximum" else all(args) and (expr.kind in _KEEP_NATURAL or is_widening)

        return fold(value, leaf, node, self._natural)


def _unchanged_operand(expr: Expr) -> int | None:
    """The position of the operand that an expression only hands on, as a product with 1 does."""
    if expr.kind == "set":
        return 0
    for at, neutral in enumerate(_NEUTRAL.get(expr.kind, ())):
        if neutral is not None and constant(expr.args[at]) == neutral and expr.args[1 - at].dtype == expr.dtype:
            return 1 - at
    return None


def _kind(dtype: str) -> int:
    return dtypes.category(dtype) or 0
