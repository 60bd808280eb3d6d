"""Infers a fusion's types anew after an edit, and refits the arguments that hold sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fuseir.frontend import CALLS
from fuseir.ir import Axis, Example, Expr, Fusion, Layout, Op, Scalar, ScalarValue, Tensor, Value, integer
from fuseir.ir.arithmetic import try_evaluate
from fuseir.ir.layout import layout_of
from fuseir.ir.values import substitute
from fuseir.ops import SPECS
from fuseir.ops.builder import Builder
from fuseir.ops.spec import Mismatch, Resizing
from fuseir.rewrite.extract import extract
from fuseir.workflows.reduce.case import Case


class Input(NamedTuple):
    """An input tensor, in a form that is easy to edit."""

    name: str
    dtype: str
    axes: tuple[Axis, ...]
    example: Example
    layout: Layout

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape or ()


OpEdit = Callable[[Op, dict[str, Any]], dict[str, Any] | Tensor]
"""From an op as it was and its arguments as they are now, its new arguments or the tensor to use in its place."""


def rebuild(
    case: Case,
    edit_input: Callable[[Input], Input] = lambda given: given,
    edit_op: OpEdit = lambda op, args: args,
    vanished: Mapping[str, ScalarValue] | None = None,
) -> Fusion:
    """Every tensor keeps its name. `vanished` gives values for size names that the edit removes. Raises Mismatch."""
    # This leaves no size that is not an input's, or computed from those.
    fusion = extract(case.fusion, case.sizes, case.fusion.inputs, case.fusion.outputs)
    builder = _Rebuilder(case, fusion, vanished or {})
    for value in fusion.inputs:
        builder.add_input(value, edit_input)
    for op in fusion.ops:
        builder.redo(op, edit_op)
    return fusion._replace(
        inputs=tuple(builder.now.get(value.name, value) for value in fusion.inputs),
        outputs=tuple(out._replace(value=builder.now.get(out.value.name, out.value)) for out in fusion.outputs),
        ops=tuple(builder.ops),
        layouts=builder.layouts,
        examples=tuple(builder.examples),
    )


class _Rebuilder(Builder):
    def __init__(self, case: Case, fusion: Fusion, vanished: Mapping[str, ScalarValue]) -> None:
        super().__init__(fusion)
        self.now: dict[str, Tensor] = {}
        self.layouts: dict[str, Layout] = {}
        self.examples: list[Example] = []
        self._case = case
        self._returned = {output.value.name for output in fusion.outputs}
        self._table: dict[Any, ScalarValue] = dict(vanished)
        self._numbers: dict[Any, Any] = {}

    def add_input(self, value: Tensor | Scalar, edit: Callable[[Input], Input]) -> None:
        example = self._case.examples[value.name]
        if isinstance(value, Scalar):
            self._numbers[value.name] = example.value
            self.examples.append(example)
            return
        shape, broadcast = example.shape or (), [axis.kind == "b" for axis in value.dims]
        layout = self._case.fusion.layouts.get(value.name) or layout_of(shape, example.stride or (), broadcast)
        new = edit(Input(value.name, value.dtype, value.dims, _loosened(example), layout))
        for axis, size in zip(new.axes, new.shape, strict=True):
            if isinstance(axis.size, Scalar):
                self._numbers[axis.size.name] = size
        for old, size in zip(value.shape, shape, strict=True):
            if isinstance(old, Scalar) and all(old != axis.size for axis in new.axes):
                self._table.setdefault(old.name, integer(size))
        self.now[value.name] = Tensor(value.name, new.dtype, new.axes, "g")
        self.layouts[value.name] = new.layout
        self.examples.append(new.example)

    def _current(self, value: Value) -> Value:
        if isinstance(value, Tensor):
            return self.now[value.name]
        return self.compact(substitute(value, self._table))

    def compact(self, value: ScalarValue) -> ScalarValue:
        short = super().compact(value)
        if isinstance(short, Scalar) and short is not value:
            self._numbers[short.name] = try_evaluate(value, self._numbers)
        return short

    def _number(self, value: ScalarValue) -> int:
        known = try_evaluate(value, self._numbers)
        if type(known) is not int:
            raise Mismatch("a size is not known")
        return known

    def redo(self, op: Op, edit: OpEdit) -> None:
        if isinstance(op.out, Scalar):
            operands: Any = tuple(substitute(value, self._table) for value in op.operands)  # type: ignore[arg-type]
            self._table[op.out.name] = Expr(op.kind, operands, op.out.dtype)
            if op.out.name in self._returned:
                self.ops.append(op.map_operands(self._current))
            return
        reads = self._case.steps[op.out.name][1] if op.out.name in self._case.steps else op.tensors
        # A cat's pads depend on the sizes of all its operands, so they are made anew with it.
        repads = op.kind == "cat" and [x.name for x in reads] != [x.name for x in op.tensors]
        if repads:
            op = op._replace(args={**op.args, "xs": tuple(reads)})
        current = {name: arg for name, arg in op.map_operands(self._current).args.items() if name != "listed"}
        args = edit(op, current)
        if isinstance(args, Tensor):
            if len(op.outputs) > 1:
                raise Mismatch("one tensor cannot stand for several")
            self.now[op.out.name] = self.now[args.name]
            return
        if repads:
            CALLS["cat"](self, args["xs"], args["dim"])
        else:
            refit = SPECS[op.kind].refit
            self.add(op.kind, **(refit(op, args, Resizing(self._case.shape, self._number)) if refit else args))
        made = self.ops.pop()
        if len(made.outputs) != len(op.outputs):
            raise Mismatch("its results cannot be inferred")
        outputs: Any = tuple(new._replace(name=old.name) for new, old in zip(made.outputs, op.outputs, strict=True))
        self.ops.append(made._replace(outputs=outputs, line=op.line, implied=op.implied, assumed=op.assumed))
        self.now.update((tensor.name, tensor) for tensor in outputs)


def _loosened(example: Example) -> Example:
    """Integers may be positions in an axis that is about to change. The size solver bounds them again."""
    if example.data and all(type(element) is int for element in example.data):
        return example._replace(data=None, bounds=(min(example.data), max(example.data) + 1))
    return example._replace(pattern=None)
