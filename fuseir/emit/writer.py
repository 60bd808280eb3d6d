"""Writes the body of a fusion's Python definition, from the calls that the op specs describe."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fuseir.analysis.sizes import Sizes
from fuseir.diagnostics import FuseirError
from fuseir.ir import Const, Expr, Fusion, Op, Scalar, ScalarValue, Tensor, dtypes, integer
from fuseir.ir.arithmetic import LinearSum, constant, without_cancelling
from fuseir.ir.graph import number, producers, tensors, with_dead_ends_returned
from fuseir.ir.values import fold
from fuseir.ops import SPECS, refusal, scalar_op
from fuseir.ops.calls import Call, Composite, DataType, Defined, Item, Scope, Variable, Vector, literal, ops_call
from fuseir.ops.spec import Unsupported
from fuseir.ops.target import Target

_VARIABLE = re.compile(r"[Tbdfic]\d+")


def is_variable(name: object) -> bool:
    """Whether it is one of nvFuser's own names, which can stand in a program as it is."""
    return isinstance(name, str) and bool(_VARIABLE.fullmatch(name))


class _Scalars(dict[Any, str]):
    """The text for each scalar so far. A size is fetched from its tensor when it is first needed."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.sources: dict[Any, tuple[Tensor, int]] = {}

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self.sources

    def __missing__(self, key: Any) -> str:
        tensor, dim = self.sources[key]
        self[key] = self.writer.temporary(self.writer.text(ops_call("size", tensor, dim=dim)), key)
        return self[key]


def tensors_read(op: Op, scope: Scope) -> Sequence[Tensor]:
    """The tensors that an op's frontend call reads."""
    reads = SPECS[op.kind].reads
    return reads(op, scope) if reads else op.tensors


def has_call(op: Op, scope: Scope) -> bool:
    """Whether an op gets a statement. Scalars are written where they are needed, and a cat's pads not at all."""
    return isinstance(op.out, Tensor) and any(value.name in scope.needed for value in op.outputs)


def scope_of(fusion: Fusion, sizes: Sizes, target: Target) -> Scope:
    use_counts = Counter(tensor.name for op in fusion.ops for tensor in op.tensors)
    use_counts.update(output.value.name for output in fusion.outputs)
    needed = {output.value.name for output in with_dead_ends_returned(fusion).outputs}
    scope = Scope(target, producers(fusion.ops), use_counts, needed, sizes.demands.expand, sizes.value_of)
    for op in reversed(fusion.ops):
        if any(value.name in needed for value in op.outputs):
            needed.update(tensor.name for tensor in tensors_read(op, scope))
    return scope


class Writer:
    """Collects the statements of one definition in `lines`."""

    def __init__(self, fusion: Fusion, sizes: Sizes, target: Target) -> None:
        self.scope = scope_of(fusion, sizes, target)
        self.target, self.expanded = target, self.scope.expanded
        self.lines: list[str] = []
        self._scalars = _Scalars(self)
        self._variables: dict[Variable, str] = {}
        self._sums: dict[Expr, LinearSum[ScalarValue]] = {}
        self._names = {self.expanded(op.out): op.out.name for op in reversed(fusion.ops) if isinstance(op.out, Scalar)}
        self._counter = 1 + max((number(tensor.name) for tensor in tensors(fusion)), default=-1)

    def text(self, argument: Any) -> str:
        """The Python for a call or for any argument of one. What it needs is written first."""
        match argument:
            case Tensor():
                return argument.name
            case Scalar() | Const() | Expr():
                return fold(self.expanded(argument), self._leaf, self._compute, self._scalars)
            case Call(name, args, keywords):
                parts = [*map(self.text, args), *(f"{key}={self.text(value)}" for key, value in keywords.items())]
                return f"fd.ops.{name}({', '.join(parts)})"
            case list():
                return f"[{', '.join(map(self.text, argument))}]"
            case DataType(dtype):
                return self._dtype(dtype)
            case Defined(value):
                text = self.text(value)
                return text if re.match(r"[A-Za-z]\d|fd\.", text) else f"fd.define_scalar({text})"
            case Vector(sizes):
                plain = (without_cancelling(self.expanded(size), self._sums) for size in sizes)
                return self.text([size if (known := constant(size)) is None else known for size in plain])
            case Variable():
                if argument not in self._variables:
                    self._variables[argument] = self.temporary(self.text(argument.call))
                return self._variables[argument]
            case Item(of, position):
                return f"{self.text(of)}[{position}]"
            case Composite(variables, results):
                for variable in variables:
                    self.text(variable)
                return ", ".join(map(self.text, results))
        return literal(argument)

    def temporary(self, text: str, name: object = None) -> str:
        """Assign to a variable: `name` if that is one from the dump, and a new one otherwise."""
        if not is_variable(name):
            name = f"{'S' if name else 'T'}{self._counter}"
            self._counter += 1
        return self.assign(str(name), text)

    def assign(self, name: str, text: str) -> str:
        """Write the statement that sets a variable, and return the variable."""
        self.lines.append(f"{name} = {text}")
        return name

    def assign_outputs(self, op: Op, text: str) -> None:
        names = (value.name if value.name in self.scope.needed else "_" for value in op.outputs)
        self.assign(", ".join(names), text)

    def _dtype(self, dtype: str) -> str:
        name = dtypes.DTYPES[dtype].frontend if dtype in dtypes.DTYPES else None
        if name is None:
            raise FuseirError(
                "unsupported-dtype", f"nvFuser's Python frontends have no dtype for {dtypes.printed(dtype)}"
            )
        return "DataType.Int" if name == "Index" and self.target.api == "legacy" else f"DataType.{name}"

    def _leaf(self, value: Const | Scalar) -> str:
        if isinstance(value, Scalar):
            is_written = value.name in self._scalars
            return self._scalars[value.name] if is_written else self.text(integer(self.scope.number(value)))
        return self.constant(value)

    def constant(self, value: Const) -> str:
        # Both frontends take a bare True for an integer.
        if value.dtype == "bool" or value.dtype not in (dtypes.of_number(value.value), "index"):
            return f"fd.define_scalar({literal(value.value)}, dtype={self._dtype(value.dtype)})"
        return literal(value.value) if self.target.api == "direct" else f"fd.define_scalar({literal(value.value)})"

    def _compute(self, expr: Expr, operands: list[str]) -> str:
        # Every call converts an integer to the index type by itself.
        is_widening = (
            expr.kind == "cast" and expr.dtype == "index" and dtypes.category(expr.args[0].dtype) == dtypes.INTEGER
        )
        if expr.kind == "set" or is_widening:
            return operands[0]
        return self.temporary(self.call_for(scalar_op(expr, Scalar("a size", expr.dtype))), self._names.get(expr, "S"))

    def call_for(self, op: Op) -> str:
        emit = SPECS[op.kind].emit
        if isinstance(emit, Unsupported):
            raise refusal(op, "emit", emit)
        return self.text(emit(op, self.scope))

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
                self._scalars.sources.setdefault(size.name if isinstance(size, Scalar) else size, (tensor, dim))

    def define(self, op: Op) -> None:
        """Write the statement for an op, if it has one."""
        if not has_call(op, self.scope):
            return
        try:
            text = self.call_for(op)
        except FuseirError as failure:
            raise failure.at(op.line) from None
        self.assign_outputs(op, text)
        for value in op.results:
            if value.name in self.scope.needed:
                self._offer_sizes(value)
