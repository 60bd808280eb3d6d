"""Reduces in two stages, so that reductions along different axes share their pass over the data."""

import math
from collections.abc import Iterator

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, dtypes
from fuseir.ops.reductions import starts_from_identity
from fuseir.rewrite.kernels.dataflow import Dataflow, reduced_dims
from fuseir.rewrite.kernels.edits import Cutter
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import in_prose

NAME = "stage-reductions"
_LEAST_GAIN = 16
"""The first stage must leave this many times fewer elements."""


def _can_be_staged(op: Op) -> bool:
    # A partial result in 16 bits would be rounded once more.
    is_plain = op.kind == "reduction" and not dtypes.is_narrow(op.out.dtype) and op.out.dtype == op.args["x"].dtype
    return is_plain and starts_from_identity(op)


def stage_reductions(fusion: Valid) -> Iterator[Candidate | Step]:
    """Offer to reduce first along the axes that differing reductions of one shape have in common."""
    flow = Dataflow(fusion)
    alike: dict[tuple[int, ...], list[Op]] = {}
    for op in flow.ops:
        if reduced_dims(op) and flow.is_large(op.args["x"]) and _can_be_staged(op):
            alike.setdefault(tuple(flow.shape(op.args["x"])), []).append(op)
    for shape, ops in alike.items():
        longest = [op for op in ops if reduced_dims(op)[-1] == reduced_dims(ops[0])[-1]]
        common = set.intersection(*(set(reduced_dims(op)) for op in longest))
        staged = [op for op in longest if set(reduced_dims(op)) != common]
        if not staged or math.prod(shape[dim] for dim in common) < _LEAST_GAIN:
            continue
        if held := flow.unordered_update(NAME):
            yield held
            return
        editor = Cutter(flow)
        for op in staged:
            editor.line = op.line
            partial = editor.add(op.kind, **{**op.args, "dims": tuple(sorted(common))})
            left = [dim for dim in range(len(shape)) if dim not in common]
            dims = tuple(at for at, dim in enumerate(left) if dim in op.args["dims"])
            editor.add(op.kind, **{**op.args, "x": partial, "dims": dims})
            editor.replace(op)
        names = in_prose([op.out.name for op in staged])
        step = Step(NAME, f"reduced along the axes {sorted(common)} first, for {names}", staged[0].line)
        yield Candidate(editor, [step], staged[0].out.name)
