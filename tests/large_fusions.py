"""Fusions of any size, in the shapes that are hard on a walk or a layout."""

import random

from fuseir.ir import Axis, Const, Fusion, Output, Segment, integer
from fuseir.ir.graph import normalized
from fuseir.ops.builder import Builder


def large_fusion(shape: str, ops: int, segments: int = 0) -> Fusion:
    """`chain` is deep, `wide` has an output for each op, and in `tangle` each op also uses an earlier one."""
    builder, choose = Builder(), random.Random(0).choice
    made = [builder.new_tensor("float32", [Axis("i", 0, integer(4))])]
    for at in range(ops):
        if shape == "tangle":
            made.append(builder.add("add", a=made[-1], b=choose(made[-10:] if at % 20 else made)))
        else:
            made.append(builder.add("mul", a=made[-1 if shape == "chain" else 0], b=Const(2.0, "float64")))
    names = [tensor.name for tensor in made[1:]]
    groups = tuple(
        Segment(at, "pointwise", (), (), tuple(names[at * ops // segments : (at + 1) * ops // segments]))
        for at in range(segments)
    )
    outputs = made[1:] if shape == "wide" else made[-1:]
    return normalized(Fusion((made[0],), tuple(map(Output, outputs)), tuple(builder.ops)))._replace(segments=groups)
