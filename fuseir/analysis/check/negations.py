"""Finds the negations that NVRTC's assembler loses.

From 12.6 on, it joins two minima or two maxima of 32-bit integers into one instruction for Hopper and Blackwell, and
leaves out the sign of an operand. The PTX is right, so only a real GPU shows this.
"""

from collections.abc import Iterator

from fuseir.analysis.check.storage import Storage
from fuseir.ir import Const, Op, Tensor
from fuseir.ir.arithmetic import literal_value
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait

_REDUCTIONS = {"minimum": "min", "maximum": "max"}


def _negates(op: Op) -> bool:
    numbers = [literal_value(value) if isinstance(value, Const) else None for value in op.operands]
    return op.kind == "neg" or (op.kind == "sub" and numbers[0] == 0) or (op.kind == "mul" and -1 in numbers)


def _makers(storage: Storage, op: Op) -> Iterator[Op]:
    """The ops that compute its operands in the same kernel."""
    for x in op.tensors:
        made = storage.made_by.get(x.name)
        while made and has_trait(made, Trait.VIEW) and not has_trait(made, Trait.ENDS_SEGMENT):
            made = storage.made_by.get(made.tensors[0].name)
        if made:
            yield made


def _first_of_two(storage: Storage, op: Op) -> Iterator[Op]:
    """The ops that compute the operands of a minimum or a maximum, which this op follows with another."""
    reduces = has_trait(op, Trait.REDUCES) and op.args.get("op") in _REDUCTIONS.values()
    if reduces or op.kind in _REDUCTIONS:
        for made in _makers(storage, op):
            if made.kind == op.kind != "reduction" or (reduces and _REDUCTIONS.get(made.kind) == op.args["op"]):
                yield from _makers(storage, made)
            elif reduces:
                yield made


def lost_negations(storage: Storage) -> Iterator[Tensor]:
    """The negations of 32-bit integers that go into a reduction by min or max, or into the first of two like ones."""
    for op in storage.ops:
        if isinstance(op.out, Tensor) and op.out.dtype == "int32":
            yield from (made.out for made in _first_of_two(storage, op) if _negates(made))
