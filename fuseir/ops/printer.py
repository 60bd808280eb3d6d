"""Prints values and statements as nvFuser does, in the spelling that they were read in."""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from fuseir.ir import Axis, Const, Expr, Op, Scalar, ScalarValue, Style, Tensor, dtypes
from fuseir.ir.values import fold
from fuseir.ops import OPAQUE, SPECS
from fuseir.ops.spec import printed_name

_PLACEHOLDER = re.compile(r"\$[*^]?\w+|%")


def _real(value: float, digits: int) -> str:
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else f"{value:.{digits}g}"


def format_const(const: Const) -> str:
    value, dtype = const.value, dtypes.DTYPES[const.dtype]
    if dtype.category == dtypes.COMPLEX:
        return f"{dtype.printed}(({_real(value.real, dtype.digits)},{_real(value.imag, dtype.digits)}))"
    if dtype.category == dtypes.FLOATING:
        return f"{dtype.printed}({_real(value, dtype.digits)})"
    return str(value).lower()


def format_axis(axis: Axis, show: Callable[[ScalarValue], str]) -> str:
    sizes = " : ".join(map(show, (*axis.bounds, axis.extent)))
    expanded = "" if axis.expanded is None else f" ex {show(axis.expanded)}"
    return f"{axis.kind}{axis.parallel}{axis.number}{{{sizes}{expanded}}}{axis.flags}"


def _form(op: Op) -> tuple[str, str]:
    """The name and the template to print it with."""
    spec = SPECS[op.kind]
    spelling = op.spelling
    if spelling is None:
        spelling = spec.spell(op) if spec.spell else spec.forms[0].names[0]
    template = next((form for form in spec.forms if spelling in form.names), spec.forms[0]).template
    return printed_name(spelling), template


@cache
def _parts(template: str) -> list[tuple[str, list[str] | None]]:
    """Each part of a template, and for an optional one the placeholders that it needs."""
    pieces = re.split("<<|>>", template)
    return [(piece, re.findall(r"\$(\w+)", piece) if at % 2 else None) for at, piece in enumerate(pieces)]


class Printer:
    def __init__(self, style: Style | None = None) -> None:
        self.style = style or Style()
        self._inline: dict[Expr, str] = {}

    def value(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return self.tensor(value)
        if isinstance(value, Scalar):
            return value.name
        if isinstance(value, Const):
            return format_const(value)
        if isinstance(value, Expr):
            return fold(value, self.value, self._expression, self._inline)
        if isinstance(value, Axis):
            return format_axis(value, self.value)
        if isinstance(value, tuple):
            if value and type(value[0]) is tuple:
                return f"{{ {' '.join(map(self.value, value))} }}"
            return f"{{{', '.join(map(self.value, value))}}}"
        return str(value).lower() if isinstance(value, bool) else dtypes.printed(str(value))

    def _expression(self, expr: Expr, operands: list[str]) -> str:
        if expr.kind not in SPECS:
            return f"( {expr.spelling}({', '.join(operands)}) )"
        args = {"x": expr.args[0] if expr.args else None, "dtype": expr.dtype}
        spelling = "" if expr.kind == "set" and expr.spelling is None else expr.spelling
        name, template = _form(Op(expr.kind, (Scalar("", expr.dtype),), args, spelling=spelling))
        right = " ".join(re.sub("<<.*?>>", "", template).partition("=")[2].split()).rstrip(";").replace(" ,", ",")
        following = iter(operands)
        return f"( {_PLACEHOLDER.sub(lambda found: name if found[0] == '%' else next(following, ''), right)} )"

    def tensor(self, tensor: Tensor) -> str:
        axes = ", ".join(map(self.value, tensor.axes))
        if self.style.spaced:
            axes = f" {axes} " if axes else " "
        dtype = f"_{dtypes.printed(tensor.dtype)}" if self.style.typed and tensor.dtype != dtypes.UNKNOWN else ""
        return f"{tensor.name}_{tensor.memory}{dtype}[{axes}]{tensor.suffix}"

    def op(self, op: Op) -> str:
        if op.kind == OPAQUE:
            parts = {"#": iter(op.outputs), "@": iter(op.args["operands"])}
            return re.sub("[#@]", lambda found: self.value(next(parts[found[0]], "")), op.args["template"])
        name, template = _form(op)
        values = {**op.args, **{str(at): value for at, value in enumerate(op.outputs)}}
        if op.kind == "select" and "axis" not in values:
            values["axis"] = op.args["x"].dims[op.args["dim"]]

        def fill(found: re.Match[str]) -> str:
            if found[0] == "%":
                return name
            # Edited text or JSON may lack an output, or hold one value where a list belongs.
            value = values.get(found[0].lstrip("$*^"), "")
            if found[0][1] == "*" and type(value) is tuple:
                return ", ".join(map(self.value, value))
            return str(value) if found[0][1] == "^" else self.value(value)

        kept = "".join(
            piece
            for piece, needs in _parts(template)
            if needs is None or all(need in values and need not in op.implied for need in needs)
        )
        if isinstance(op.out, Scalar) and op.kind != "set":
            kept = " ".join(kept.split()).replace(" ,", ",")
        return _PLACEHOLDER.sub(fill, kept)
