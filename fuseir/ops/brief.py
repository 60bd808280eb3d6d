"""Short text for values and ops, of bounded length, for reports that people read."""

from typing import Any

from fuseir.ir import Axis, Const, Expr, Op, Scalar, Tensor
from fuseir.ops import OPAQUE, has_trait
from fuseir.ops.printer import Printer, format_axis
from fuseir.ops.traits import Trait
from fuseir.words import clipped, listing

_LARGEST_EXPRESSION = 40
"""The most nodes in an expression that is shown. With shared parts, its text can be exponentially long."""
_USUAL = {"cache": "Streaming", "allreduce": False}


def brief(value: Any) -> str:
    """Show any argument of an op in short. A tensor is only named."""
    if isinstance(value, Tensor | Scalar):
        return value.name
    if isinstance(value, Const):
        return repr(value.value)
    if isinstance(value, Expr):
        if value.size > _LARGEST_EXPRESSION:
            return f"{value.kind}(...)"
        return Printer().value(value)[2:-2].replace("( ", "(").replace(" )", ")")
    if isinstance(value, Axis):
        return format_axis(value, brief)
    return f"[{listing(list(map(brief, value)))}]" if type(value) is tuple else str(value)


def brief_type(value: Tensor | Scalar, longest_size: int = 24) -> str:
    if isinstance(value, Scalar):
        return value.dtype
    return f"{value.dtype}[{', '.join(clipped(brief(size), longest_size) for size in value.shape)}]"


def op_name(op: Op) -> str:
    return op.spelling or op.kind if op.kind == OPAQUE else op.kind


def brief_op(op: Op) -> str:
    """Show an op on one line, such as `T3 = pad(T1, widths=[0, 2], fill=0.0?)`, where `?` marks a guess."""
    pointwise = has_trait(op, Trait.POINTWISE)
    parts = []
    for name, arg in op.args.items():
        if name == "operands":
            parts.append(listing(list(map(brief, arg))))
        elif name not in ("template", "listed") and not (name in _USUAL and arg == _USUAL[name]):
            bare = isinstance(arg, Tensor) or (pointwise and isinstance(arg, Scalar | Const | Expr))
            parts.append(f"{'' if bare else name + '='}{brief(arg)}{'?' if name in op.assumed else ''}")
    return f"{', '.join(value.name for value in op.outputs)} = {op_name(op)}({', '.join(parts)})"
