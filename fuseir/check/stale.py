"""The sizes that nvFuser leaves behind when it moves a repeat past the ops that follow it.

It shrinks the repeated axis in those ops, but not in their expanded operands, nor in the range of a slice that keeps
the axis whole.
"""

from __future__ import annotations

from typing import Any

from fuseir.check.types import check_arguments
from fuseir.ir import ONE, Fusion, Op, Tensor, integer
from fuseir.ops import SPECS
from fuseir.ops.builder import Builder
from fuseir.ops.spec import Mismatch

_BEFORE_THE_PASS = ("script", "capture", "before-concretization", "concretized")


def shows_moved_repeat(fusion: Fusion) -> bool:
    """The pass squeezes the expanded axis of the repeat away, and repeats again further on."""
    squeezes = (op for op in fusion.ops if op.kind == "squeeze" and op.tensors)
    repeats = (op for op in fusion.ops if op.kind in ("repeat", "reshape") and op.tensors)
    return (
        fusion.stage not in _BEFORE_THE_PASS
        and any(
            flag and axis.is_expanded
            for op in squeezes
            for flag, axis in zip(op.args.get("flags", ()), op.tensors[0].dims, strict=False)
        )
        and any(op.kind == "repeat" or any(axis.is_expanded for axis in op.tensors[0].dims) for op in repeats)
    )


def _unexpanded(operand: Any, out: Tensor, builder: Builder) -> Any:
    if not isinstance(operand, Tensor) or operand.rank != out.rank:
        return operand
    axes = zip(operand.dims, out.dims, strict=True)
    flags = tuple(old.is_expanded and new.kind == "i" and old.size != new.size for old, new in axes)
    if not any(flags):
        return operand
    return builder.add("broadcast", x=builder.add("squeeze", x=operand, flags=flags), flags=flags)


def refreshed_op(op: Op, builder: Builder) -> Op:
    """The op as nvFuser runs it. The builder gets the ops that it now needs before it."""
    if op.kind not in SPECS or not isinstance(op.out, Tensor):
        return op
    try:
        check_arguments(op, SPECS[op.kind])
    except Mismatch:
        return op
    builder.line = op.line
    if SPECS[op.kind].pointwise:
        return op._replace(args={name: _unexpanded(arg, op.out, builder) for name, arg in op.args.items()})
    if op.kind == "cat":
        return op._replace(args={**op.args, "xs": tuple(_unexpanded(x, op.out, builder) for x in op.args["xs"])})
    if op.kind == "slice" and op.tensors and len(op.args["ranges"]) == op.out.rank == op.tensors[0].rank:
        ranges = tuple(
            (integer(0), old.size, ONE) if new.kind == "i" and not new.rf else given
            for given, old, new in zip(op.args["ranges"], op.tensors[0].dims, op.out.dims, strict=True)
        )
        return op._replace(args={**op.args, "ranges": ranges})
    return op


def refreshed(fusion: Fusion) -> Fusion:
    if not shows_moved_repeat(fusion):
        return fusion
    builder = Builder(fusion)
    added: dict[str, list[str]] = {}
    for op in fusion.ops:
        start = len(builder.ops)
        builder.ops.append(refreshed_op(op, builder))
        added[op.out.name] = [made.out.name for made in builder.ops[start:]]
    segments = tuple(
        segment._replace(ops=tuple(name for own in segment.ops for name in added.get(own, [own])))
        for segment in fusion.segments
    )
    return fusion._replace(ops=tuple(builder.ops), segments=segments)
