"""Builds values from their text."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from fuseir import limits
from fuseir.ir import Axis, Const, Expr, Scalar, ScalarValue, Tensor
from fuseir.ir.dtypes import FROM_PRINTED, UNKNOWN
from fuseir.ops import OPAQUE
from fuseir.ops.copies import cast_dtypes
from fuseir.ops.traits import Trait
from fuseir.read.syntax import Postfix, match, parse
from fuseir.read.tokens import ATOM, AXES, TENSOR_PARTS, Unreadable, read_scalar

# Tens of thousands of these are made each second, and this skips NamedTuple's argument handling.
_new = tuple.__new__


def _expression(name: str, operands: list[Any]) -> Expr:
    args = tuple(Scalar(value, UNKNOWN) if isinstance(value, str) else value for value in operands)
    if not all(isinstance(value, Const | Scalar | Expr) for value in args):
        raise Unreadable("only scalars can stand in an inline expression")
    found = match(name, (None,) * len(args))
    if found is None:
        return Expr(OPAQUE, args, UNKNOWN, name)
    spec = found.spec
    if cast := cast_dtypes(name):
        dtype = cast[1]
    elif (Trait.POINTWISE in spec.traits and spec.recover is None) or Trait.COPIES in spec.traits:
        dtype = spec.results[0].dtype(dict(zip(found.names, args, strict=True)))
    else:
        dtype = UNKNOWN
    # Only a spelling that differs from the usual one is kept, so that built and parsed sizes compare equal.
    return Expr(spec.kind, args, dtype, None if spec.forms[0].names == (name,) else name)


def build(operand: Postfix, atoms: Iterator[Any]) -> Any:
    """Build one operand, taking as many of `atoms` as it has."""
    stack: list[Any] = []
    for step in operand:
        if step[0] == "atom":
            stack.append(next(atoms))
        elif step[0] == "word":
            stack.append(step[1])
        else:
            start = len(stack) - step[-1]
            stack[start:] = [tuple(stack[start:]) if step[0] == "list" else _expression(step[1], stack[start:])]
    return stack[0]


def split_atoms(text: str) -> tuple[str, list[str]]:
    """The skeleton of a statement, and the atoms that were taken out of it."""
    if "@" in text:
        raise Unreadable("`@` is out of place")
    parts = ATOM.split(text)
    return "@".join(parts[::2]), parts[1::2]


def read_inline(text: str) -> ScalarValue:
    """Read a size, which may be an expression that is spelled out inline."""
    skeleton, atoms = split_atoms(text)
    if skeleton == "@" and "{" not in text:
        return read_scalar(text)
    _, call = parse("@=" + skeleton)
    value = build(call.args[0][1], map(read_scalar, atoms)) if call.name == "" else None
    if isinstance(value, str):
        return Scalar(value, "int64")
    if not isinstance(value, Const | Scalar | Expr):
        raise Unreadable(f"`{text[:40]}` is not a size")
    return value


@lru_cache(maxsize=1 << 14)
def _extent(text: str) -> tuple[ScalarValue, ScalarValue | None, tuple[ScalarValue, ...]]:
    *limits_text, sizes = text.split(" : ")
    extent, _, expanded = sizes.partition(" ex ")
    if len(limits_text) > 2:
        raise Unreadable(f"`{text[:40]}` is not a size")
    bounds = tuple(read_inline(part.strip()) for part in limits_text)
    return read_inline(extent.strip()), read_inline(expanded.strip()) if expanded else None, bounds


def read_axes(text: str) -> tuple[Axis, ...]:
    axes = []
    for kind, parallel, number, sizes, flags, junk in AXES.findall(text):
        if junk:
            what = "a ragged axis, which fuseir cannot read" if "Ragged{" in text else "something that is no axis"
            raise Unreadable(f"`[{text[:60]}]` holds {what}")
        extent, expanded, bounds = _extent(sizes)
        axes.append(_new(Axis, (kind, int(number), extent, expanded, flags, parallel, bounds)))
    if len(axes) > limits.RANK:
        raise Unreadable(f"a tensor may have at most {limits.RANK} axes")
    return tuple(axes)


def read_tensor(text: str) -> Tensor:
    found = TENSOR_PARTS.fullmatch(text)
    if found is None:
        raise Unreadable(f"`{text[:60]}` is not a tensor")
    name, memory, printed, axes, suffix = found.groups()
    dtype = FROM_PRINTED.get(printed) or printed or UNKNOWN
    return _new(Tensor, (name, dtype, read_axes(axes), memory, suffix, None))


def read_atom(text: str) -> Any:
    if text[0] == "T" and text.lstrip("T0123456789")[:1] == "_":
        return read_tensor(text)
    return read_axes(text)[0] if "{" in text else read_scalar(text)
