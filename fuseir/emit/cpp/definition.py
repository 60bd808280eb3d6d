"""Writes the C++ that defines a fusion. It makes the calls that nvFuser's direct API makes for the Python script."""

import re
from collections import Counter
from datetime import date
from typing import Any, NamedTuple

from fuseir.analysis.sizes import Sizes
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.emit.cpp import history
from fuseir.emit.cpp.calls import MEMBERS, NO_CALL, OWN_CALLS, spelled
from fuseir.emit.cpp.syntax import braced, data_type, literal, numbers, typed_literal, variable
from fuseir.emit.script import as_written, declaration
from fuseir.emit.writer import Writer
from fuseir.ir import Const, Example, Fusion, Layout, Op, Scalar, ScalarValue, Tensor, dtypes, integer
from fuseir.ir.arithmetic import constant, without_cancelling
from fuseir.ir.graph import pruned
from fuseir.ir.layout import memory_order
from fuseir.ops import refusal
from fuseir.ops.calls import Call, DataType, Defined, Item, Variable, Vector, ops_call
from fuseir.ops.spec import Unsupported
from fuseir.ops.target import Target


class Definition(NamedTuple):
    lines: list[str]
    """The statements that give `fusion`, a pointer, its inputs, ops and outputs."""
    losses: tuple[Diagnostic, ...] = ()


class _CppWriter(Writer):
    def __init__(self, fusion: Fusion, sizes: Sizes, day: date) -> None:
        super().__init__(fusion, sizes, Target("direct"))
        self.day = day
        self._next_order: list[int] | None = None
        """The stride order of the tensor that is assigned next."""

    def text(self, argument: Any) -> str:
        match argument:
            case Tensor():
                return variable("tv", argument.name)
            case Call():
                return self._call(argument)
            case DataType(dtype):
                history.require(self.day, dtype)
                return data_type(dtype)
            case Defined(value):
                return self.text(value)
            case Vector(sizes):
                return braced(self.text(self._plain(size)) for size in sizes) if sizes else "std::vector<Val*>{}"
            case Item(of, position):
                return f"{self.text(of)}.{MEMBERS[of.call.name][position]}"
            case list():
                return braced(map(self.text, argument)) if argument else "std::vector<int64_t>{}"
            case None:
                return "nullptr"
            case int() | float() | str():
                return literal(argument)
        return super().text(argument)

    def _plain(self, size: ScalarValue) -> ScalarValue:
        plain = without_cancelling(self.expanded(size), self._sums)
        return plain if (known := constant(plain)) is None else integer(known)

    def _call(self, call: Call) -> str:
        name, args, keywords = call
        if name == "broadcast_in_dim":
            flags = [dim not in keywords["broadcast_dims"] for dim in range(len(keywords["shape"].sizes))]
            widened = Variable(ops_call("broadcast", *args, is_broadcast_dim=flags))
            return self.text(ops_call("expand", widened, shape=keywords["shape"]))
        if name == "stride_order":
            copy, self._next_order = self.text(ops_call("set", *args)), keywords["stride_order"]
            return copy
        if name == "slice":
            keywords = self._slice_bounds(**keywords)
        if name == "scatter" and not isinstance(args[2].value, Tensor):
            history.require(self.day, "scatter of a scalar")
        named = {str(at): argument for at, argument in enumerate(args)} | dict(keywords)
        return spelled(name, {key: self.text(argument) for key, argument in named.items()}, self.day)

    def _slice_bounds(self, **bounds: Vector) -> dict[str, Any]:
        """Three lists of numbers where all are constant, and else a start, a stop and a step for each axis."""
        plain = {key: [self._plain(size) for size in vector.sizes] for key, vector in bounds.items()}
        known = {key: [constant(size) for size in sizes] for key, sizes in plain.items()}
        if all(None not in sizes for sizes in known.values()):
            return known
        return {"ranges": [list(triple) for triple in zip(*plain.values(), strict=True)]}

    def constant(self, value: Const) -> str:
        is_bare = value.dtype in (dtypes.of_number(value.value), "index")
        dtype = "" if is_bare else f", {self.text(DataType(value.dtype))}"
        return f"IrBuilder::create<Val>({typed_literal(value.value)}{dtype})"

    def call_for(self, op: Op) -> str:
        if op.kind in NO_CALL:
            raise refusal(op, "write C++ for", Unsupported(NO_CALL[op.kind]))
        return self.text(OWN_CALLS[op.kind](op, self.scope)) if op.kind in OWN_CALLS else super().call_for(op)

    def assign(self, name: str, text: str) -> str:
        name = variable("tv", name) if name.startswith("T") else name.lower()
        self.lines.append(f"auto {name} = {text};")
        if order := self._next_order:
            axes = braced(f"{name}->axis({axis})" for axis in memory_order(order, len(order)))
            self.lines.append(f"{name}->setAllocationDomain({axes}, true);")
        self._next_order = None
        return name

    def assign_outputs(self, op: Op, text: str) -> None:
        names = [variable("tv", value.name) for value in op.outputs]
        if len(names) == 1:
            self.assign(op.out.name, text)
        elif text.endswith(")"):
            self.lines.append(f"auto [{', '.join(names)}] = {text};")
        else:
            for value, member in zip(op.outputs, text.split(", "), strict=True):
                self.assign(value.name, member)


def _tensor(shape: list[int], layout: Layout, dtype: str) -> str:
    """The shortest way in which nvFuser's tests make an input of this shape and layout."""
    flags = dict(zip(memory_order(layout.stride_order, len(shape)), layout.contiguity, strict=True))
    expanded = [flags[axis] is None and size != 1 for axis, size in enumerate(shape)]
    kinds = set(layout.contiguity) - {None}
    if not layout.stride_order and not any(expanded) and len(kinds) < 2:
        is_dense = False not in kinds
        if all(size == -1 for size in shape):
            maker, first = "makeContigTensor" if is_dense else "makeSymbolicTensor", str(len(shape))
        else:
            maker, first = "makeContigConcreteTensor" if is_dense else "makeConcreteTensor", numbers(shape)
        return f"{maker}({first}{'' if dtype == 'DataType::Float' else f', {dtype}'})"
    contiguity = braced("std::nullopt" if flag is None else literal(flag) for flag in layout.contiguity)
    # Bare braces around one size, or around zeros, would also fit the overload that takes pointers.
    sizes = numbers(shape) if len(shape) > 1 and all(shape) else f"std::vector<int64_t>{numbers(shape)}"
    steps = [f"shape({sizes})", f"dtype({dtype})", f"contiguity({contiguity})"]
    steps += [f"expanded({numbers(expanded)})"] if any(expanded) else []
    steps += [f"strideOrder({numbers(layout.stride_order)})"] if layout.stride_order else []
    return f"TensorViewBuilder().{'.'.join(steps)}.build()"


def _define_input(fusion: Fusion, value: Tensor | Scalar, example: Example, writer: _CppWriter) -> None:
    dtype = writer.text(DataType(value.dtype))
    if isinstance(value, Scalar):
        writer.define_input(value, f"IrBuilder::create<Val>({dtype})")
    else:
        writer.define_input(value, _tensor(*declaration(fusion, value, example, writer), dtype))
        writer.lines += [f"{writer.text(value)}->setCpuScalar(true);"] if example.device == "cpu" else []
    name = writer.lines[-1].split()[1] if isinstance(value, Scalar) else writer.text(value)
    writer.lines.append(f"fusion->addInput({name});")


def _with_unused_marked(lines: list[str]) -> list[str]:
    """nvFuser builds with -Werror, and dead code is kept since it can be what fails."""
    uses = Counter(word for line in lines for word in re.findall(r"\w+", line))
    declared = (re.findall(r"\w+", line.partition(" = ")[0])[1:] if line.startswith("auto ") else [] for line in lines)
    return [
        f"[[maybe_unused]] {line}" if names and all(uses[name] == 1 for name in names) else line
        for line, names in zip(lines, declared, strict=True)
    ]


def _statements(fusion: Fusion, sizes: Sizes, day: date) -> list[str]:
    writer = _CppWriter(fusion, sizes, day)
    for value, example in zip(fusion.inputs, sizes.examples, strict=True):
        _define_input(fusion, value, example, writer)
    writer.lines += [""] if fusion.inputs else []
    for op in as_written(fusion):
        writer.define(op)
    for value, into, order in fusion.outputs:
        if into is not None:
            arguments = f"{writer.text(value)}, {variable('tv', into)}, AllocationType::ReuseBuffer"
            writer.lines.append(f"fusion->aliasOutputToInput({arguments});")
        else:
            output = value if order is None else Variable(ops_call("stride_order", value, stride_order=list(order)))
            writer.lines.append(f"fusion->addOutput({writer.text(output)});")
    return _with_unused_marked(writer.lines)


def define(fusion: Fusion, sizes: Sizes, day: date) -> Definition:
    """The definition for the build of a day. Raises FuseirError if an output needs what that has no C++ for."""
    try:
        return Definition(_statements(fusion, sizes, day))
    except FuseirError as failure:
        live, why = _statements(pruned(fusion), sizes, day), failure.diagnostic
    message = f"the ops that no output needs are left out of the test: {why.message}"
    return Definition(live, (warning("dead-code-dropped", message, why.line),))
