"""Writes fuseir's own JSON. docs/json.md describes it, and read/json.py loads it."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fuseir.diagnostics import Diagnostic
from fuseir.emit.formats import Request
from fuseir.ir import Axis, Const, Domains, Example, Execution, Expr, Fusion, Op, Scalar, Tensor
from fuseir.ir.graph import defined
from fuseir.ir.values import fold
from fuseir.version import JSON_VERSION


def number_text(value: Any) -> str:
    """A number as Python writes it. It is stored as text, since JSON has no NaN, infinity or complex number."""
    return "-nan" if isinstance(value, float) and math.isnan(value) and math.copysign(1, value) < 0 else repr(value)


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value != "" and value != []}


def example_json(example: Example | None) -> dict[str, Any] | None:
    if example is None:
        return None
    if example.shape is None:
        return {"scalar": number_text(example.value)}
    fields = {name: value for name, value in example._asdict().items() if value is not None}
    return fields | {name: list(map(number_text, fields[name])) for name in ("bounds", "data") if name in fields}


def _execution_json(call: Execution) -> dict[str, Any]:
    return {**call._asdict(), "examples": list(map(example_json, call.examples)), "options": dict(call.options)}


class _Encoder:
    """Encodes one fusion. Each tensor and expression is written once, and referred to after that."""

    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.expressions: list[dict[str, Any]] = []
        self._numbered: dict[Expr, dict[str, Any]] = {}
        self._definitions = {value.name: value for value in defined(fusion)}

    def _expression(self, expr: Expr, args: list[Any]) -> dict[str, Any]:
        self.expressions.append({"kind": expr.kind, "args": args, "dtype": expr.dtype, "spelling": expr.spelling})
        return {"expression": len(self.expressions) - 1}

    def arg(self, arg: Any) -> Any:
        if isinstance(arg, Tensor):
            return {"ref": arg.name} if self._definitions.get(arg.name) == arg else self.definition(arg)
        if isinstance(arg, Scalar):
            return self.definition(arg)
        if isinstance(arg, Const):
            return {"const": number_text(arg.value), "dtype": arg.dtype}
        if isinstance(arg, Expr):
            return fold(arg, self.arg, self._expression, self._numbered)
        if isinstance(arg, Axis):
            parallel = None if arg.parallel == "S" else arg.parallel
            expanded, bounds = self.arg(arg.expanded), self.arg(arg.bounds)
            extras = _present(expanded=expanded, flags=arg.flags, parallel=parallel, bounds=bounds)
            return {"axis": arg.kind, "number": arg.number, "extent": self.arg(arg.extent), **extras}
        return [self.arg(item) for item in arg] if isinstance(arg, tuple) else arg

    def definition(self, value: Tensor | Scalar) -> dict[str, Any]:
        found: dict[str, Any] = {"name": value.name, "dtype": value.dtype}
        if isinstance(value, Tensor):
            found |= {"memory": value.memory, "axes": self.arg(value.axes), **_present(suffix=value.suffix)}
            if value.logical is not None:
                found["logical"] = self.arg(value.logical)
        return found

    def op(self, op: Op) -> dict[str, Any]:
        return {
            "kind": op.kind,
            "outputs": [self.definition(value) for value in op.outputs],
            "args": {name: self.arg(arg) for name, arg in op.args.items()},
            "line": op.line,
            "spelling": op.spelling,
            **_present(implied=list(op.implied), assumed=list(op.assumed)),
        }

    def domains(self, block: Domains) -> dict[str, Any]:
        found = {
            name: self.arg(part) for name, part in block._asdict().items() if part is not None and name != "transforms"
        }
        transforms = [{**transform._asdict(), "parts": self.arg(transform.parts)} for transform in block.transforms]
        return found | _present(transforms=transforms)

    def encode(self) -> dict[str, Any]:
        fusion = self.fusion
        return {
            "stage": fusion.stage,
            "line": fusion.line,
            "inputs": [self.definition(value) for value in fusion.inputs],
            "outputs": [
                {"name": value.name, "value": self.arg(value), **_present(into=into, stride_order=order)}
                for value, into, order in fusion.outputs
            ],
            "ops": [self.op(op) for op in fusion.ops],
            "segments": [
                {**segment._asdict(), "inputs": self.arg(segment.inputs), "outputs": self.arg(segment.outputs)}
                for segment in fusion.segments
            ],
            "edges": [edge._asdict() for edge in fusion.edges],
            "domains": {name: self.domains(block) for name, block in fusion.domains.items()},
            "layouts": {name: layout._asdict() for name, layout in fusion.layouts.items()},
            "examples": [example_json(example) for example in fusion.examples],
            "expressions": self.expressions,
            "knows_aliases": fusion.knows_aliases,
            "style": fusion.style._asdict(),
            "release": fusion.release,
            "api": fusion.api,
            "name": fusion.name,
            "gpu": fusion.gpu,
            "executions": [_execution_json(call) for call in (fusion.calls if fusion.executions else ())],
            **_present(worker=fusion.worker, also_named=list(fusion.also_named), input_lines=dict(fusion.input_lines)),
            "diagnostics": [found.to_json() for found in fusion.diagnostics],
        }


def json_pieces(fusions: Iterable[Fusion], diagnostics: Sequence[Diagnostic] = ()) -> Iterator[str]:
    """Yield the document a fusion at a time, each on one line. `diagnostics` is read last, so it may still grow."""
    yield f'{{"version": {JSON_VERSION}, "fusions": ['
    gathered: dict[Diagnostic, None] = {}
    for at, fusion in enumerate(fusions):
        gathered.update(dict.fromkeys(fusion.diagnostics))
        yield f"{',' if at else ''}\n{json.dumps(_Encoder(fusion).encode())}"
    yield f'\n], "diagnostics": {json.dumps([found.to_json() for found in (*gathered, *diagnostics)])}}}\n'


def emit_json(fusions: Iterable[Fusion], diagnostics: Sequence[Diagnostic] = ()) -> str:
    return "".join(json_pieces(fusions, diagnostics))


def write(fusion: Fusion, request: Request) -> str:
    return emit_json([fusion], request.diagnostics)
