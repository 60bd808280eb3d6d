"""An op's arguments, less what differs only by the release or the kind of text that they were read from."""

from collections.abc import Mapping
from typing import Any

from fuseir.ir import ONE, Const, Expr, Op, Scalar, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ops import OPAQUE, essential_args, has_trait
from fuseir.ops.traits import Trait

SOMETIMES_SHOWN = ("cache", "allreduce", "stride_order")
"""Arguments that only some releases, or only some kinds of text, show."""
_OPERATORS = {"fmax": "max", "fmin": "min"}


def of(op: Op) -> dict[str, Any]:
    """An op's arguments in one spelling, whichever release printed it."""
    args = essential_args(op)
    if op.kind == OPAQUE:
        args["template"] = "".join(args["template"].split())
    elif op.spelling and has_trait(op, Trait.LOAD_STORE) and not op.spelling.startswith("Set"):
        args["instruction"] = op.spelling.partition(".")[0]
    for name in ("op", "accumulate"):
        if name in args and isinstance(args[name], str):
            args[name] = _OPERATORS.get(args[name], args[name])
    return args


def is_immaterial(name: str, p: Op, q: Op, mixed: bool) -> bool:
    """Whether an argument of both differs only where one text has no way to say, and no result can differ."""
    u, v = p.args.get(name), q.args.get(name)
    if name == "init":
        # No script chooses it, and releases differ on its dtype.
        return mixed and isinstance(u, Const) and isinstance(v, Const) and repr(u.value) == repr(v.value)
    if name not in p.implied and name not in q.implied:
        return False
    if name == "fill":
        widths = [constant(width) for op in (p, q) for width in op.args["widths"]]
        return (name in p.implied) != (name in q.implied) and all(w is not None and w <= 0 for w in widths)
    if name == "flags" and type(u) is tuple and type(v) is tuple:
        return u.count(False) == v.count(False) and _flags_in_effect(p) == _flags_in_effect(q)
    return False


def operator_of(op: Op) -> str:
    return str(op.args.get("op") or op.spelling)


def is_respelled(p: Op, q: Op) -> bool:
    """Whether one op has `fmax` or `fmin` for the `max` or `min` of the other. Only some releases tell them apart."""
    u, v = operator_of(p), operator_of(q)
    return _OPERATORS.get(u) == v or _OPERATORS.get(v) == u


def written_out(arg: Any, statements: Mapping[str, Op], depth: int) -> Any:
    """Replace the names of scalars, which say nothing in a report, by their statements, `depth` levels down."""
    if type(arg) is tuple:
        return tuple([written_out(item, statements, depth) for item in arg])
    op = statements.get(arg.name) if depth and isinstance(arg, Scalar) else None
    if op is None or not has_trait(op, Trait.POINTWISE) or op.tensors:
        return arg
    return Expr(op.kind, written_out(tuple(op.operands), statements, depth - 1), op.out.dtype)


def is_rounded(u: Any, v: Any) -> bool:
    if not (isinstance(u, Const) and isinstance(v, Const) and type(u.value) is type(v.value) is float):
        return False
    return u.value != v.value and (u.value == float(f"{v.value:.6g}") or v.value == float(f"{u.value:.6g}"))


def _flags_in_effect(op: Op) -> tuple[bool, ...]:
    """The flags with every axis of size 1 set. It does not matter which of those are new, and old dumps cannot say."""
    longer = op.out if has_trait(op, Trait.ADDS_AXES) else op.args.get("x")
    flags = op.args["flags"]
    if not isinstance(longer, Tensor) or type(flags) is not tuple or len(flags) != longer.rank:
        return (flags,)
    return tuple([flag or axis.size == ONE for flag, axis in zip(flags, longer.dims, strict=True)])
