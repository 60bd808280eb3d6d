"""Writes the body of a fusion's Python definition. Each op's spec says what to call."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from fuseir.analysis.sizes import Sizes
from fuseir.diagnostics import FuseirError
from fuseir.ir import Const, Expr, Fusion, Op, Scalar, ScalarValue, Tensor, Value, dtypes, integer
from fuseir.ir.arithmetic import Terms, constant, without_cancelling
from fuseir.ir.graph import defined, number, producers, with_dead_ends_returned
from fuseir.ir.values import fold
from fuseir.ops import SPECS, refusal, scalar_op
from fuseir.ops.spec import Unsupported
from fuseir.ops.target import Target

_VARIABLE = re.compile(r"[Tbdfic]\d+")


def literal(value: Any) -> str:
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is not None and not isinstance(value, int | float):
        raise FuseirError("type-mismatch", f"{str(value)[:40]!r} stands where a number must")
    return repr(value)


class _Scalars(dict[Any, str]):
    """The text for each scalar so far. A size is fetched from its tensor when it is first needed."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.sources: dict[Any, tuple[str, int]] = {}

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self.sources

    def __missing__(self, key: Any) -> str:
        tensor, dim = self.sources[key]
        self[key] = self.writer.temporary(self.writer.call("size", tensor, dim=str(dim)), key)
        return self[key]


class Writer:
    def __init__(self, fusion: Fusion, sizes: Sizes, target: Target) -> None:
        self.target = target
        self.lines: list[str] = []
        self.made_by = producers(fusion.ops)
        self.use_counts = Counter(tensor.name for op in fusion.ops for tensor in op.tensors)
        self.use_counts.update(output.value.name for output in fusion.outputs)
        self.expanded, self._sizes = sizes.demands.expand, sizes
        self._scalars = _Scalars(self)
        self._sums: dict[Expr, Terms] = {}
        self._names = {self.expanded(op.out): op.out.name for op in reversed(fusion.ops) if isinstance(op.out, Scalar)}
        self._counter = 1 + max(
            (number(value.name) for value in defined(fusion) if isinstance(value, Tensor)), default=-1
        )
        self.needed = {output.value.name for output in with_dead_ends_returned(fusion).outputs}
        """The tensors that some emitted call reads. A cat, for one, makes its own pads."""
        for op in reversed(fusion.ops):
            if any(value.name in self.needed for value in op.outputs):
                needs = SPECS[op.kind].needs
                self.needed.update(tensor.name for tensor in (needs(op, self) if needs else op.tensors))

    def call(self, name: str, /, *args: str, **keywords: str) -> str:
        return f"fd.ops.{name}({', '.join([*args, *(f'{key}={value}' for key, value in keywords.items())])})"

    def temporary(self, text: str, name: object = None) -> str:
        """Assign to a variable: `name` if that is one from the dump, and a new one otherwise."""
        if not (isinstance(name, str) and _VARIABLE.fullmatch(name)):
            name = f"{'S' if name else 'T'}{self._counter}"
            self._counter += 1
        self.lines.append(f"{name} = {text}")
        return name

    def dtype(self, dtype: str) -> str:
        name = dtypes.DTYPES[dtype].frontend if dtype in dtypes.DTYPES else None
        if name is None:
            raise FuseirError(
                "unsupported-dtype", f"nvFuser's Python frontends have no dtype for {dtypes.printed(dtype)}"
            )
        return "DataType.Int" if name == "Index" and self.target.api == "legacy" else f"DataType.{name}"

    def literals(self, values: Iterable[Any]) -> str:
        return f"[{', '.join(map(literal, values))}]"

    def number(self, value: int) -> str:
        return self.operand(integer(value))

    def value_of(self, value: ScalarValue) -> int:
        known = self._sizes.value_of(value)
        if not isinstance(known, int):
            raise FuseirError("no-sizes", "cannot work out a size that the script needs")
        return known

    def operand(self, value: Value) -> str:
        """For an argument that the direct API takes as a plain number too."""
        if isinstance(value, Tensor):
            return value.name
        return fold(self.expanded(value), self._leaf, self._compute, self._scalars)

    def scalar(self, value: Value) -> str:
        """For an argument that must be one of the definition's own values."""
        text = self.operand(value)
        return text if re.match(r"[A-Za-z]\d|fd\.", text) else f"fd.define_scalar({text})"

    def sizes(self, values: Sequence[ScalarValue]) -> str:
        plain = (without_cancelling(self.expanded(value), self._sums) for value in values)
        texts = (self.operand(value) if (known := constant(value)) is None else literal(known) for value in plain)
        return f"[{', '.join(texts)}]"

    def fixed_sizes(self, values: Sequence[ScalarValue]) -> str:
        """For releases that take only plain numbers here. The script is then right for its own inputs alone."""
        return self.literals(map(self.value_of, values))

    def _leaf(self, value: Const | Scalar) -> str:
        if isinstance(value, Scalar):
            return self._scalars[value.name] if value.name in self._scalars else self.number(self.value_of(value))
        # Both frontends take a bare True for an integer.
        if value.dtype == "bool" or value.dtype not in (dtypes.of_number(value.value), "index"):
            return f"fd.define_scalar({literal(value.value)}, dtype={self.dtype(value.dtype)})"
        return literal(value.value) if self.target.api == "direct" else f"fd.define_scalar({literal(value.value)})"

    def _compute(self, expr: Expr, operands: list[str]) -> str:
        # Every call converts an integer to the index type by itself.
        is_widening = (
            expr.kind == "cast" and expr.dtype == "index" and dtypes.category(expr.args[0].dtype) == dtypes.INTEGER
        )
        if expr.kind == "set" or is_widening:
            return operands[0]
        return self.temporary(self._emit(scalar_op(expr, Scalar("a size", expr.dtype))), self._names.get(expr, "S"))

    def _emit(self, op: Op) -> str:
        emit = SPECS[op.kind].emit
        if isinstance(emit, Unsupported):
            raise refusal(op, "emit", emit)
        return emit(op, self)

    def define_input(self, value: Tensor | Scalar, text: str) -> None:
        name = self.temporary(text, value.name)
        if isinstance(value, Scalar):
            self._scalars[value.name] = name
        else:
            self._offer_sizes(value, also_expressions=True)

    def _offer_sizes(self, tensor: Tensor, also_expressions: bool = False) -> None:
        for dim, size in enumerate(tensor.shape):
            size = self.expanded(size)
            if isinstance(size, Scalar) or (also_expressions and isinstance(size, Expr) and size.names):
                self._scalars.sources.setdefault(size.name if isinstance(size, Scalar) else size, (tensor.name, dim))

    def define(self, op: Op) -> None:
        """Write an op that makes tensors. Scalars are written when a call first needs them."""
        if isinstance(op.out, Scalar) or not any(value.name in self.needed for value in op.outputs):
            return
        try:
            text = self._emit(op)
        except FuseirError as failure:
            raise failure.at(op.line) from None
        self.lines.append(
            f"{', '.join(value.name if value.name in self.needed else '_' for value in op.outputs)} = {text}"
        )
        for value in op.outputs:
            if isinstance(value, Tensor) and value.name in self.needed:
                self._offer_sizes(value)
