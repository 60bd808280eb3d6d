"""Writes the statements that compute, with ATen, what one call of a fusion must give."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.interpreter import Machine
from fuseir.analysis.sizes import Sized
from fuseir.analysis.updates import views_of
from fuseir.diagnostics import FuseirError
from fuseir.emit.cpp.aten import REFERENCES, NoReference
from fuseir.emit.cpp.syntax import aten_type, literal, options_for, variable
from fuseir.emit.writer import scope_of
from fuseir.ir import Op, Tensor, Value, dtypes
from fuseir.ir.graph import live_ops
from fuseir.ops import SPECS
from fuseir.ops.target import Target


class Expected(NamedTuple):
    """Each value is the name of a variable, or the reason why there is none."""

    statements: Sequence[tuple[str, str]]
    """Each variable and its expression, in order."""
    outputs: list[str | NoReference]
    """For each output that the caller receives."""
    updated: dict[str, str | NoReference]
    """For each input that is written, by its name."""
    kept: dict[str, str]
    """The copies of the inputs that must stay as they were, where there are copies."""

    def lines_for(self, assertions: Sequence[str]) -> list[str]:
        """The statements that the assertions need. They come before the call, which may overwrite inputs."""
        needed, lines = set(re.findall(r"\w+", " ".join(assertions))), []
        for name, text in reversed(self.statements):
            if name in needed:
                needed.update(re.findall(r"\w+", text))
                lines.append(f"at::Tensor {name} = {text};")
        return lines[::-1]


class _Operands:
    def __init__(self, given: Sized, on_host: bool) -> None:
        self.fusion, self.sizes = given
        self.on_host = on_host
        self.scope = scope_of(self.fusion, self.sizes, Target("direct"))
        self.values: dict[str, str | NoReference] = {}
        self.statements: list[tuple[str, str]] = []
        self._scalars = Machine(Sized(self.fusion._replace(inputs=(), examples=()), self.sizes), [])

    def options(self, dtype: str) -> str:
        return aten_type(dtype) if self.on_host else options_for(dtype)

    def tensor(self, value: Value, dtype: str | None = None) -> str:
        dtype = dtype or value.dtype
        if dtypes.is_packed(dtype) or dtypes.is_packed(value.dtype):
            raise NoReference("ATen cannot compute on fp4")
        if not isinstance(value, Tensor):
            return f"at::scalar_tensor({literal(self.number(value))}, {self.options(dtype)})"
        text = self.values[value.name]
        if isinstance(text, NoReference):
            raise text
        return text if aten_type(dtype) == aten_type(value.dtype) else f"{text}.to({aten_type(dtype)})"

    def number(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self.number, value))
        try:
            return value if isinstance(value, int | float) else self._scalars.read(self.scope.expanded(value))
        except (FuseirError, RuntimeError, ArithmeticError):
            raise NoReference("a scalar has no defined value") from None

    def shape(self, tensor: Tensor) -> list[int]:
        return list(self.number(tensor.shape))

    def keep(self, name: str, text: str | NoReference, suffix: str = "") -> str | NoReference:
        """Give an expression a variable, which is named after a tensor."""
        if isinstance(text, NoReference):
            return text
        self.statements.append((variable("t", name) + suffix, text))
        return self.statements[-1][0]

    def step(self, op: Op, suffix: str = "") -> None:
        results: str | Sequence[str | NoReference]
        try:
            if op.kind not in REFERENCES:
                raise NoReference(f"{op.summary} has no reference in ATen")
            results = REFERENCES[op.kind](op, self)
        except NoReference as reason:
            results = [reason] * len(op.results)
        for value, text in zip(op.results, [results] if isinstance(results, str) else results, strict=True):
            self.values[value.name] = self.keep(value.name, text, suffix)

    def value(self, value: Value, dtype: str | None = None) -> str | NoReference:
        try:
            return self.tensor(value, dtype) if isinstance(value, Tensor) else NoReference("it is a scalar")
        except NoReference as reason:
            return reason


def expected(given: Sized, on_host: bool) -> Expected:
    """The reference for one call, whose input T0 is in the variable `t0`. ATen computes on the CPU or on the GPU."""
    fusion, known = given.fusion, _Operands(given, on_host)
    written = {into: value for value, into, _ in fusion.outputs if into is not None}
    ops = [op for op in live_ops(fusion) if op.results]
    changed = {x.name for op in fusion.ops if (changes := SPECS[op.kind].changes) and (x := changes(op))}
    kept = {}
    for value, example in zip(fusion.inputs, given.sizes.examples, strict=True):
        if not isinstance(value, Tensor):
            continue
        known.values[value.name] = own = variable("t", value.name)
        if on_host and example.device != "cpu":
            known.values[value.name] = known.keep(value.name, f"{own}.cpu()", "_cpu")
            if value.name not in changed and not dtypes.is_packed(value.dtype):
                kept[value.name] = f"{own}_cpu"
        elif value.name in written:
            known.values[value.name] = known.keep(value.name, f"{own}.clone()", "_before")
        elif example.device == "cpu" and not on_host:
            known.values[value.name] = known.keep(value.name, f"{own}.to(options.device())", "_gpu")
    for op in ops:
        known.step(op)
    targets = {value.name: value.dtype for value in fusion.input_tensors}
    updated = {into: known.keep(into, known.value(x, targets[into]), "_after") for into, x in written.items()}
    # An output that shares storage with an updated input shows what was written into it.
    known.values |= updated
    for op in views_of(ops, updated):
        known.step(op, "_after")
    outputs = [known.value(value) for value, into, _ in fusion.outputs if into is None]
    return Expected(known.statements, outputs, updated, kept)
