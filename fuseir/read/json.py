"""Loads fuseir's own JSON, and trusts nothing in it: its names end up in scripts."""

import json
import re
from collections.abc import Callable
from keyword import iskeyword
from typing import Any, TypeVar

from fuseir import limits
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import dtypes
from fuseir.ir.fusion import Domains, Edge, Example, Execution, Fusion, Layout, Op, Output, Segment, Style, Transform
from fuseir.ir.values import Axis, Const, Expr, Scalar, Tensor
from fuseir.ops import OPAQUE, SPECS
from fuseir.ops.typecheck import missing_argument
from fuseir.read.examples import read_number, read_stored_example
from fuseir.version import JSON_VERSION

T = TypeVar("T")
_TENSOR_NAME = re.compile(r"T\d{1,18}", re.ASCII)
_SCALAR_NAME = re.compile(r"[A-Za-z_][\w.:<>\[\]]*", re.ASCII)
_SCALARS = (Const, Scalar, Expr)
_LARGEST_EXPRESSION = limits.LINE_BYTES // 4
"""The most nodes in an expression, once shared parts are written out. No line of a dump could hold more."""


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"{json.dumps(value, default=lambda _: '...')[:60]} is not of the type that belongs there")
    return value


def _each(values: Any, *kinds: type) -> tuple[Any, ...]:
    return tuple(_expect(value, *kinds) for value in _expect(values, list, tuple))


def _optional(value: Any, read: Callable[[Any], T]) -> T | None:
    return None if value is None else read(value)


def _line(entry: dict[str, Any]) -> int | None:
    return _optional(entry.get("line"), lambda line: int(_expect(line, int)))


def _text(value: Any) -> str:
    if not _expect(value, str).isprintable():
        raise ValueError(f"{value[:40]!r} holds a control character")
    return str(value)


def _optional_text(entry: dict[str, Any], key: str) -> str | None:
    return _optional(entry.get(key), _text)


def _stride_order(entry: dict[str, Any]) -> tuple[int, ...] | None:
    order = entry.get("stride_order")
    if order is not None and sorted(_each(order, int)) != list(range(len(order))):
        raise ValueError(f"{order} is not a stride order")
    return _optional(order, tuple)


def _constant(entry: dict[str, Any]) -> Const:
    if (dtype := entry["dtype"]) not in dtypes.DTYPES:
        raise ValueError("a constant has an unknown dtype")
    value = read_number(entry["const"])
    is_exact = type(value) is int and dtypes.category(dtype) == dtypes.INTEGER
    return Const(value if is_exact else dtypes.coerce(value, dtype), dtype)


class _Decoder:
    """Builds the parts of one fusion, and resolves their references to its tensors and expressions."""

    def __init__(self, entry: dict[str, Any]) -> None:
        self.expressions: list[Expr] = []
        self.definitions: dict[str, Tensor | Scalar] = {}
        for found in entry.get("expressions", ()):
            args = _each(self.arg(found["args"]), *_SCALARS)
            expr = Expr(_text(found["kind"]), args, _text(found["dtype"]), _optional_text(found, "spelling"))
            if expr.size > _LARGEST_EXPRESSION or not 0 < len(args) <= 3:
                raise ValueError("an expression is too large, or has the wrong number of operands")
            self.expressions.append(expr)

    def arg(self, arg: Any) -> Any:
        if isinstance(arg, list):
            return tuple([self.arg(item) for item in arg])
        if not isinstance(arg, dict):
            return _text(arg) if isinstance(arg, str) else arg
        if "ref" in arg:
            return self.definitions[arg["ref"]]
        if "const" in arg:
            return _constant(arg)
        if "expression" in arg:
            return self.expressions[arg["expression"]]
        if "axis" in arg:
            return Axis(
                _text(arg["axis"]),
                _expect(arg["number"], int),
                _expect(self.arg(arg["extent"]), *_SCALARS),
                _expect(self.arg(arg.get("expanded")), type(None), *_SCALARS),
                _text(arg.get("flags", "")),
                _text(arg.get("parallel", "S")),
                _each(self.arg(arg.get("bounds", [])), *_SCALARS),
            )
        if not (_TENSOR_NAME if "axes" in arg else _SCALAR_NAME).fullmatch(arg["name"]):
            raise ValueError(f"{arg['name'][:40]!r} is not the name of a value")
        if "axes" not in arg:
            return Scalar(arg["name"], _text(arg["dtype"]))
        logical = _optional(arg.get("logical"), self.axes)
        dtype, axes = _text(arg["dtype"]), self.axes(arg["axes"])
        return Tensor(arg["name"], dtype, axes, _text(arg["memory"]), _text(arg.get("suffix", "")), logical)

    def axes(self, entries: Any) -> tuple[Axis, ...]:
        if len(entries) > limits.RANK:
            raise ValueError(f"a tensor may have at most {limits.RANK} axes")
        return _each(self.arg(entries), Axis)

    def values(self, entries: Any) -> tuple[Tensor | Scalar, ...]:
        return _each(self.arg(entries), Tensor, Scalar)

    def define(self, entries: Any) -> tuple[Tensor | Scalar, ...]:
        values = self.values(entries)
        self.definitions.update((value.name, value) for value in values)
        return values

    def op(self, entry: dict[str, Any], outputs: tuple[Tensor | Scalar, ...]) -> Op:
        args = {_text(name): self.arg(arg) for name, arg in entry["args"].items()}
        implied, assumed = (_each(entry.get(name, []), str) for name in ("implied", "assumed"))
        op = Op(_text(entry["kind"]), outputs, args, _line(entry), _optional_text(entry, "spelling"), implied, assumed)
        if op.kind == OPAQUE:
            _expect(args["template"], str), _expect(args["operands"], tuple)
        elif op.kind not in SPECS:
            raise ValueError(f"there is no kind of op `{op.kind[:40]}`")
        elif name := missing_argument(op, SPECS[op.kind]) or next((name for name in assumed if name not in args), None):
            raise ValueError(f"a {op.kind} lacks its `{name}`")
        if not outputs or (op.kind in SPECS and len(outputs) < len(SPECS[op.kind].results)):
            raise ValueError("an op has too few outputs")
        if op.kind == "select" and "axis" not in args and args.get("dim") not in range(_expect(args["x"], Tensor).rank):
            raise ValueError("a select names an axis that is not there")
        return op

    def domains(self, entry: dict[str, Any]) -> Domains:
        transforms = tuple(
            Transform(_text(found["template"]), _each(self.arg(found["parts"]), Axis, *_SCALARS), _line(found))
            for found in entry.get("transforms", ())
        )
        if any("%" in template or template.count("@") != len(parts) for template, parts, _ in transforms):
            raise ValueError("a transform's template does not fit its parts")
        root, logical, allocation, loop = (_optional(entry.get(name), self.axes) for name in Domains._fields[:4])
        return Domains(root, logical, allocation, loop, _optional(entry.get("contiguity"), _flags), transforms)

    def layout(self, name: str, entry: dict[str, Any]) -> Layout:
        contiguity, order = _flags(entry["contiguity"]), _stride_order(entry)
        layout = Layout(contiguity, order, _expect(entry.get("is_cpu"), bool, type(None)))
        rank = _expect(self.definitions[name], Tensor).rank
        if len(contiguity) != rank or len(order or contiguity) != rank:
            raise ValueError(f"the layout of {name} does not have {rank} axes")
        return layout

    def segment(self, entry: dict[str, Any]) -> Segment:
        inputs, outputs = self.values(entry["inputs"]), self.values(entry["outputs"])
        number, scheduler = _expect(entry["id"], int), _optional(entry["scheduler"], _text)
        return Segment(number, scheduler, inputs, outputs, _each(entry["ops"], str), _line(entry))

    def output(self, entry: dict[str, Any]) -> Output:
        return Output(self.values([entry["value"]])[0], _optional_text(entry, "into"), _stride_order(entry))


def _flags(values: Any) -> tuple[bool | None, ...]:
    return _each(values, bool, type(None))


def _diagnostic(entry: dict[str, Any]) -> Diagnostic:
    if entry["severity"] not in ("error", "warning", "note"):
        raise ValueError("a diagnostic has an unknown severity")
    values, related = _each(entry.get("values", []), str), _each(entry.get("related", []), int)
    code, message = _text(entry["code"]), _expect(entry["message"], str)
    return Diagnostic(code, entry["severity"], message, _line(entry), values, related)


def _examples(entry: dict[str, Any]) -> tuple[Example | None, ...]:
    return tuple(_optional(found, read_stored_example) for found in entry.get("examples", ()))


def _option(keyword: str, value: Any) -> tuple[str, Any]:
    if not (keyword.isascii() and keyword.isidentifier()) or iskeyword(keyword):
        raise ValueError(f"{keyword[:40]!r} is not the name of an option")
    return keyword, _each(value, str) if isinstance(value, list) else _expect(value, type(None), bool, int, float, str)


def _execution(entry: dict[str, Any]) -> Execution:
    if (method := entry.get("method", "execute")) not in ("execute", "manual_execute"):
        raise ValueError("a call's `method` must be `execute` or `manual_execute`")
    options = tuple(_option(keyword, value) for keyword, value in entry.get("options", {}).items())
    return Execution(_examples(entry), method, options, _line(entry))


def _fusion(entry: dict[str, Any]) -> Fusion:
    decoder = _Decoder(entry)
    if len(entry["ops"]) > limits.OPS:
        raise FuseirError("too-large", f"a fusion may have at most {limits.OPS:,} ops")
    inputs = decoder.define(entry["inputs"])
    made = [decoder.define(op["outputs"]) for op in entry["ops"]]
    segments = tuple(map(decoder.segment, entry.get("segments", ())))
    edges = tuple(
        Edge(_expect(edge["producer"], int), _expect(edge["consumer"], int), _text(edge["value"]))
        for edge in entry.get("edges", ())
    )
    if any(not 0 <= end < len(segments) for edge in edges for end in edge[:2]):
        raise ValueError("an edge names a segment that is not there")
    return Fusion(
        inputs,
        tuple(map(decoder.output, entry["outputs"])),
        tuple(map(decoder.op, entry["ops"], made)),
        _text(entry.get("stage", "math")),
        _line(entry),
        segments,
        edges,
        {name: decoder.domains(block) for name, block in entry.get("domains", {}).items()},
        {name: decoder.layout(name, layout) for name, layout in entry.get("layouts", {}).items()},
        _examples(entry),
        bool(entry.get("knows_aliases")),
        Style(*(bool(entry.get("style", {}).get(name, default)) for name, default in Style._field_defaults.items())),
        _optional_text(entry, "release"),
        entry["api"] if entry.get("api") in ("direct", "legacy") else None,
        tuple(map(_diagnostic, entry.get("diagnostics", ()))),
        _optional_text(entry, "name"),
        _optional_text(entry, "gpu"),
        tuple(map(_execution, _each(entry.get("executions", []), dict))),
        _optional_text(entry, "worker"),
        tuple(map(_text, _each(entry.get("also_named", []), str))),
        {name: _expect(line, int) for name, line in entry.get("input_lines", {}).items()},
    )


def load_json(text: str) -> Any:
    """Parse JSON, which may stand in a Markdown fence."""
    start = max(text.find("{"), 0) if text.lstrip().startswith("```") else 0
    try:
        return json.loads("\n" * text.count("\n", 0, start) + text[start:].rstrip().removesuffix("```"))
    except json.JSONDecodeError as failure:
        message = f"this is not valid JSON: {failure.msg}, at column {failure.colno}"
        raise FuseirError("bad-json", message, failure.lineno) from None
    except (RecursionError, ValueError):
        raise FuseirError("too-large", "the JSON nests too deeply, or holds a number that is too long") from None


def read_json(text: str) -> list[Fusion]:
    """Load the fusions of a JSON file. Raises FuseirError, naming the fusion, if one is damaged."""
    document = load_json(text)
    version = document.get("version")
    if type(version) is not int or not isinstance(document.get("fusions"), list):
        raise FuseirError("bad-json", "this JSON is not fuseir's: it needs a `version` and a list of `fusions`", 1)
    if version != JSON_VERSION:
        message = f"this JSON has version {version}, and this fuseir reads version {JSON_VERSION}. Upgrade fuseir"
        raise FuseirError("newer-format", message, 1)
    if not document["fusions"]:
        raise FuseirError("no-dump", "this JSON holds no fusions", 1)
    fusions = []
    for at, entry in enumerate(document["fusions"]):
        try:
            fusions.append(_fusion(entry))
        except KeyError as missing:
            raise FuseirError("bad-json", f"fusion {at} in this JSON lacks {str(missing)[:60]}") from None
        except (ArithmeticError, AttributeError, IndexError, RecursionError, TypeError, ValueError) as why:
            raise FuseirError("bad-json", f"fusion {at} in this JSON is damaged: {why}") from None
    return fusions
