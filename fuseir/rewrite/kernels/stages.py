"""Reduces in two stages, so that reductions share their pass over the data, or have more columns to spread over."""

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
_FEW_COLUMNS = 1024


def _can_be_staged(op: Op) -> bool:
    # A partial result in 16 bits would be rounded once more.
    is_plain = op.kind == "reduction" and not dtypes.is_narrow(op.out.dtype) and op.out.dtype == op.args["x"].dtype
    return is_plain and starts_from_identity(op)


def _stagings(flow: Dataflow) -> Iterator[tuple[list[Op], list[int]]]:
    """Reductions of one shape, and the axes along which to reduce them first."""
    alike: dict[tuple[int, ...], list[Op]] = {}
    for op in flow.ops:
        if reduced_dims(op) and flow.is_large(op.args["x"]) and _can_be_staged(op):
            alike.setdefault(tuple(flow.shape(op.args["x"])), []).append(op)
    for shape, ops in alike.items():
        longest = [op for op in ops if reduced_dims(op)[-1] == reduced_dims(ops[0])[-1]]
        common = set.intersection(*(set(reduced_dims(op)) for op in longest))
        staged = [op for op in longest if set(reduced_dims(op)) != common]
        if staged and math.prod(shape[dim] for dim in common) >= _LEAST_GAIN:
            yield staged, sorted(common)
        # With few columns, many blocks must share each one, and wait for each other.
        outer = [op for op in ops if reduced_dims(op)[1:] and len(shape) - 1 not in op.args["dims"]]
        narrow = [op for op in outer if op not in staged and reduced_dims(op) == reduced_dims(outer[0])]
        if narrow and flow.elements(narrow[0].out) <= _FEW_COLUMNS:
            long = [dim for dim in reduced_dims(narrow[0]) if shape[dim] >= _LEAST_GAIN]
            if long:
                yield narrow, long[:1]


def stage_reductions(fusion: Valid) -> Iterator[Candidate | Step]:
    """Offer to reduce first along the axes that differing reductions have in common, or along one outer axis."""
    flow = Dataflow(fusion)
    for staged, first in _stagings(flow):
        if held := flow.unordered_update(NAME):
            yield held
            return
        editor = Cutter(flow)
        for op in staged:
            editor.line = op.line
            partial = editor.add(op.kind, **{**op.args, "dims": tuple(first)})
            left = [dim for dim in range(op.args["x"].rank) if dim not in first]
            dims = tuple(at for at, dim in enumerate(left) if dim in op.args["dims"])
            editor.add(op.kind, **{**op.args, "x": partial, "dims": dims})
            editor.replace(op)
        names = in_prose([op.out.name for op in staged])
        step = Step(NAME, f"reduced along the axes {first} first, for {names}", staged[0].line)
        yield Candidate(editor, [step], staged[0].out.name)
