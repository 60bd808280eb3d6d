"""Sizes that nvFuser's passes leave behind, in IR that it then compiles without harm.

When it moves a repeat past the ops that follow it, it shrinks the repeated axis in those ops, but not in their expanded
operands, nor in the range of a slice that keeps the axis whole. When it concretizes a dynamic expand, it may drop the
expand and leave the expanded axis in the ops that follow.
"""

from typing import Any

from fuseir.editor import Editor
from fuseir.ir import ONE, Fusion, Op, Tensor, integer
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import is_printed
from fuseir.ops import SPECS, has_trait, infer_axes
from fuseir.ops.builder import Builder
from fuseir.ops.inference import Mismatch, Rules
from fuseir.ops.traits import Trait
from fuseir.ops.typecheck import check_arguments

_BEFORE_THE_PASS = ("before-concretization", "concretized")


def shows_moved_repeat(fusion: Fusion) -> bool:
    """Whether nvFuser has moved a repeat: it squeezes the expanded axis away, and repeats again further on."""
    squeezes = (op for op in fusion.ops if op.kind == "squeeze" and op.tensors)
    repeats = (op for op in fusion.ops if op.kind in ("repeat", "reshape") and op.tensors)
    return (
        is_printed(fusion)
        and fusion.stage not in _BEFORE_THE_PASS
        and any(
            flag and axis.is_expanded
            for op in squeezes
            for flag, axis in zip(op.args.get("flags", ()), op.tensors[0].dims, strict=False)
        )
        and any(op.kind == "repeat" or op.tensors[0].has_expanded for op in repeats)
    )


def _unexpanded(operand: Any, out: Tensor, builder: Builder) -> Any:
    if not isinstance(operand, Tensor) or operand.rank != out.rank:
        return operand
    axes = zip(operand.dims, out.dims, strict=True)
    flags = tuple(old.is_expanded and new.kind == "i" and old.size != new.size for old, new in axes)
    if not any(flags):
        return operand
    return builder.add("broadcast", x=builder.add("squeeze", x=operand, flags=flags), flags=flags)


def _shrunk(op: Op, builder: Builder) -> Op:
    if has_trait(op, Trait.POINTWISE) or op.kind == "cat":
        return op.map_operands(lambda operand: _unexpanded(operand, op.out, builder))
    if op.kind == "slice" and op.tensors and len(op.args["ranges"]) == op.out.rank == op.tensors[0].rank:
        ranges = tuple(
            (integer(0), old.size, ONE) if new.kind == "i" and not new.rf else given
            for given, old, new in zip(op.args["ranges"], op.tensors[0].dims, op.out.dims, strict=True)
        )
        return op._replace(args={**op.args, "ranges": ranges})
    return op


def _expanded(op: Op, builder: Builder) -> Op:
    """Add the expand that is missing, if the output is printed with an expanded axis that the op does not give."""
    inferred = infer_axes(SPECS[op.kind], op.args, Rules())[0] if len(op.outputs) == 1 else ()
    axes = zip(op.out.dims, (axis for axis in inferred if axis.kind != "r"), strict=False)
    if not any(have.is_expanded and want.kind == "b" and constant(want.size) == 1 for have, want in axes):
        return op
    plain = builder.add(op.kind, **op.args)
    builder.ops[-1] = op._replace(outputs=(plain,))
    return Op("expand", op.outputs, {"x": plain, "shape": op.out.shape}, op.line)


def _may_lack_expand(op: Op) -> bool:
    """Whether an op may have lost its expand. This is quick, and spares most fusions the inference."""
    if has_trait(op, Trait.EXPANDS) or not isinstance(op.out, Tensor):
        return False
    expanded = {axis.size for axis in op.out.dims if axis.is_expanded}
    if not expanded or has_trait(op, Trait.RESIZES):
        return bool(expanded)
    return not expanded <= {axis.size for operand in op.tensors for axis in operand.dims if axis.is_expanded}


def corrected_ops(op: Op, builder: Builder, moved_repeat: bool) -> list[Op]:
    """The ops that do what nvFuser makes of this one. The last has its outputs."""
    lacks_expand = _may_lack_expand(op)
    if not (moved_repeat or lacks_expand) or op.kind not in SPECS or not isinstance(op.out, Tensor):
        return [op]
    builder.ops, builder.line = [], op.line
    try:
        check_arguments(op, SPECS[op.kind])
        last = _shrunk(op, builder) if moved_repeat else op
        last = _expanded(last, builder) if lacks_expand and SPECS[op.kind].results else last
    except Mismatch:
        return [op]
    return [*builder.ops, last]


def with_stale_sizes_fixed(fusion: Fusion) -> Fusion:
    """The fusion with ops that say what nvFuser makes of each stale size."""
    moved_repeat = shows_moved_repeat(fusion)
    if not moved_repeat and not any(map(_may_lack_expand, fusion.ops)):
        return fusion
    editor = Editor(fusion)
    for op in fusion.ops:
        editor.replace(op, corrected_ops(op, editor, moved_repeat))
    return editor.edited()
