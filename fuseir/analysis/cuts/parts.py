"""The parts of a segmented fusion that nvFuser tried to run as one kernel, and its answers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fuseir.ir import Fusion, Op, Tensor
from fuseir.ir.graph import producers, users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


class Rejection(NamedTuple):
    scheduler: str
    said: str


class Attempt(NamedTuple):
    """One entry of `segmenter_logging`. With no rejection and no scheduler that took it, a `segment_set` ended it."""

    tensors: frozenset[str] | None
    """One output of each op. None stands for the whole fusion."""
    rejections: tuple[Rejection, ...] = ()
    accepted_by: str | None = None
    statements: str = ""


Part = frozenset[str]
"""Tensor ops, each by the name of its first output."""


class Flow:
    """The tensor ops of a segmented fusion, and the segments that hold them."""

    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        ops = [op for op in fusion.ops if op.results]
        self.made_by, self.used_by = producers(ops), users(ops)
        self._order = {op.out.name: at for at, op in enumerate(ops)}
        self.whole: Part = frozenset(self._order)
        self.parts = [self.part(segment.ops) for segment in fusion.segments]
        self.returned = {output.value.name for output in fusion.outputs}

    def part(self, names: Iterable[str]) -> Part:
        """The ops that make these values. The segmenter's own passing copies and casts are not among them."""
        return frozenset(self.made_by[name].out.name for name in names if name in self.made_by)

    def ops(self, part: Part) -> list[Op]:
        return [self.made_by[name] for name in sorted(part, key=self._order.__getitem__)]

    def makes(self, part: Part, tensor: str) -> bool:
        return tensor in self.made_by and self.made_by[tensor].out.name in part

    def uses(self, part: Part, tensor: str) -> bool:
        return any(op.out.name in part for op in self.used_by.get(tensor, ()))

    def inputs(self, part: Part) -> list[Tensor]:
        operands = (tensor for op in self.ops(part) for tensor in op.tensors)
        return list({tensor.name: tensor for tensor in operands if not self.makes(part, tensor.name)}.values())

    def outputs(self, part: Part, within: Part | None = None) -> list[Tensor]:
        """What a kernel of these ops would write: what none of them reads, and what is needed outside `within`."""
        outside = self.whole - (within or part)
        results = (tensor for op in self.ops(part) for tensor in op.results)
        return [
            tensor
            for tensor in results
            if tensor.name in self.returned
            or self.uses(outside, tensor.name)
            or (self.used_by.get(tensor.name) and not self.uses(part, tensor.name))
        ]

    def is_added_late(self, name: str) -> bool:
        """Whether nvFuser may put an op in a segment after merging: a cast, or one that each segment does again."""
        op = self.made_by[name]
        if may_be_added(op):
            return True
        while has_trait(op, Trait.RECOMPUTED) and op.tensors and op.tensors[0].name in self.made_by:
            op = self.made_by[op.tensors[0].name]
        return has_trait(op, Trait.RECOMPUTED) or not op.tensors


def may_be_added(op: Op) -> bool:
    """Whether the segmenter may have made the op. It tries each user with a copy of its own, under a new name."""
    return has_trait(op, Trait.CASTS) or op.kind == "squeeze"


def names_of(ops: Sequence[Op]) -> list[str]:
    return [op.out.name for op in ops]
