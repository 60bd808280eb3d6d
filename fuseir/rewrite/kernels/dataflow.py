"""What the rules on kernels ask about a fusion: who reads what, and how many bytes that is."""

import contextlib
import math
from collections.abc import Iterable
from functools import cached_property

from fuseir.analysis.sizes import Sizes, solve
from fuseir.analysis.validate import Valid, live_part
from fuseir.diagnostics import FuseirError
from fuseir.ir import Op, ScalarValue, Tensor, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import live_ops, producers, users
from fuseir.ops import SPECS, has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.rule import Step

Names = set[str]
"""Ops, each by the name of its first output."""
Pattern = tuple[tuple[bool, int], ...]
"""A reduction's runs of axes, outermost first: whether each is reduced, and its number of elements."""

_UNKNOWN_SIZE = 1024
_LARGE_SHARE = 32
"""A tensor with this many times fewer elements than the largest takes no time to speak of."""


def reduced_dims(op: Op) -> list[int]:
    """The axes along which an op combines different elements. nvFuser squeezes a broadcast axis instead."""
    if not has_trait(op, Trait.REDUCES):
        return []
    return [dim for dim, axis in enumerate(op.args["x"].dims) if dim in op.args["dims"] and axis.kind != "b"]


def rearranges(op: Op) -> bool:
    """Whether it is a reshape, permute, slice, pad or cat: an op that gives elements other positions."""
    is_permute = has_trait(op, Trait.VIEW) and has_trait(op, Trait.READS_ONCE)
    return is_permute or op.kind == "cat" or has_trait(op, Trait.RESHAPES) or has_trait(op, Trait.RESIZES)


def stays_in_place(op: Op) -> bool:
    """Whether it is pointwise, or only adds, expands or drops broadcast axes."""
    if any(has_trait(op, trait) for trait in (Trait.RANDOM, Trait.HAS_EFFECT, Trait.ENDS_SEGMENT)):
        return False
    if has_trait(op, Trait.REDUCES):
        return len(op.outputs) == 1 and not reduced_dims(op)
    return "stride_order" not in op.args and (has_trait(op, Trait.POINTWISE) or has_trait(op, Trait.ALWAYS_FUSED))


class Dataflow:
    """The live tensor ops of a fusion, producers first. Its sizes are only fit to rank edits."""

    def __init__(self, fusion: Valid) -> None:
        self.fusion = fusion
        self.ops = [op for op in live_ops(fusion) if op.results]
        self.made_by, self.used_by = producers(self.ops), users(self.ops)
        self.returned = {output.value.name for output in fusion.outputs}
        self.updated = {output.into for output in fusion.outputs if output.into}

    @cached_property
    def sizes(self) -> Sizes | None:
        with contextlib.suppress(FuseirError):
            return solve(live_part(self.fusion))
        return None

    def number(self, size: ScalarValue) -> int:
        found = self.sizes.value_of(size) if self.sizes else constant(size)
        return found if type(found) is int else _UNKNOWN_SIZE

    def shape(self, tensor: Tensor) -> list[int]:
        """Its sizes in memory, where an expanded axis takes no room."""
        return [1 if axis.kind == "b" else self.number(axis.size) for axis in tensor.dims]

    def elements(self, tensor: Tensor) -> int:
        return math.prod(self.shape(tensor))

    def bytes(self, tensor: Tensor) -> int:
        bits = dtypes.DTYPES[tensor.dtype].bits if tensor.dtype in dtypes.DTYPES else 32
        return self.elements(tensor) * bits // 8

    @cached_property
    def _most_elements(self) -> int:
        # What only a matmul reads, such as its weights, is in no kernel of nvFuser's.
        fused = (op for op in self.ops if not has_trait(op, Trait.OWN_KERNEL))
        return max((self.elements(tensor) for op in fused for tensor in (*op.tensors, *op.results)), default=0)

    def is_large(self, tensor: Tensor) -> bool:
        return self.elements(tensor) * _LARGE_SHARE >= max(self._most_elements, 2 * _LARGE_SHARE)

    def readers(self, tensor: Tensor) -> list[Op]:
        return list({op.out.name: op for op in self.used_by.get(tensor.name, ())}.values())

    def in_order(self, names: Names) -> list[Op]:
        return [op for op in self.ops if op.out.name in names]

    def with_descendants(self, ops: Iterable[Op]) -> Names:
        pending, found = list(ops), set[str]()
        while pending:
            if (op := pending.pop()).out.name not in found:
                found.add(op.out.name)
                pending += [user for tensor in op.results for user in self.used_by.get(tensor.name, ())]
        return found

    def ancestors(self, name: str) -> Names:
        """The op that makes a tensor, and all that it depends on."""
        pending, found = [name], set[str]()
        while pending:
            if (op := self.made_by.get(pending.pop())) and op.out.name not in found:
                found.add(op.out.name)
                pending += [tensor.name for tensor in op.tensors]
        return found

    def is_cat_part(self, tensor: Tensor) -> bool:
        """Whether it is the pad of a cat's operand, which nvFuser keeps with the cat."""
        return any(op.kind == "cat" for op in self.used_by.get(tensor.name, ()))

    def can_cross(self, tensor: Tensor) -> bool:
        """Whether a `segment_set` may take it. nvFuser can lose an expansion, and cannot copy a scalar on the CPU."""
        is_scalar_input = not tensor.rank and tensor.name not in self.made_by
        return not (tensor.has_expanded or is_scalar_input or self.is_cat_part(tensor) or tensor.name in self.unsteady)

    def is_in_memory(self, tensor: Tensor) -> bool:
        """Whether every kernel that reads it does so from memory."""
        op = self.made_by.get(tensor.name)
        return op is None or has_trait(op, Trait.ENDS_SEGMENT) or has_trait(op, Trait.OWN_KERNEL)

    def moves_elements(self, op: Op) -> bool:
        """Whether it rearranges, and does more than add or drop axes of size 1, as a slice of everything does not."""
        if not rearranges(op):
            return False
        if has_trait(op, Trait.VIEW) and has_trait(op, Trait.READS_ONCE):
            return True
        return not (self.keeps_long_axes(op) and has_trait(op, Trait.VIEW))

    def keeps_long_axes(self, op: Op) -> bool:
        """Whether its result has its operand's shape, but for axes of size 1."""
        before, after = ([size for size in self.shape(tensor) if size != 1] for tensor in (op.tensors[0], op.out))
        return before == after

    def is_stored_view(self, tensor: Tensor) -> bool:
        """Whether it is in memory, or a view of what is. A cut there launches nothing, unless a reshape must copy."""
        while not self.is_in_memory(tensor):
            op = self.made_by[tensor.name]
            if not has_trait(op, Trait.VIEW) or "stride_order" in op.args:
                return False
            tensor = op.tensors[0]
        return True

    def is_cheap(self, op: Op) -> bool:
        """Whether a second kernel can do it again, for the same result and with no pass over memory of its own."""
        is_plain = stays_in_place(op) or rearranges(op)
        return is_plain and self.unsteady.isdisjoint(tensor.name for tensor in op.tensors)

    @cached_property
    def unsteady(self) -> set[str]:
        """The inputs that are updated in place, and what nvFuser may read from them in a later kernel.

        That is their views, and their unary ops, which each kernel does again.
        """
        found = set(self.updated)
        for op in self.ops if found else ():
            is_unary = has_trait(op, Trait.POINTWISE) and len(op.operands) == 1
            if (is_unary or has_trait(op, Trait.VIEW)) and op.tensors and op.tensors[0].name in found:
                found.add(op.out.name)
        return found

    def unordered_update(self, rule: str) -> Step | None:
        """Why no cut is safe, if so: nvFuser does not order a write after a read that the write does not depend on."""
        for op in self.ops:
            if op.kind in SPECS and (changes := SPECS[op.kind].changes) and (changed := changes(op)):
                return Step(rule, f"left the fusion as it is: {op.summary} changes {changed.name}", op.line, False)
        for value, into, _ in self.fusion.outputs:
            if into is None:
                continue
            before, seen = self.ancestors(value.name), {into}
            for op in self.ops:
                if any(tensor.name in seen for tensor in op.tensors):
                    if op.out.name not in before:
                        why = f"with other kernels, {op.summary} could read {into} after it is updated"
                        return Step(rule, f"left the fusion as it is: {why}", op.line, False)
                    seen |= {op.out.name} & self.unsteady
        return None

    def pattern(self, op: Op) -> Pattern:
        dims, runs = reduced_dims(op), list[tuple[bool, int]]()
        for dim, size in enumerate(self.shape(op.args["x"])):
            if runs and runs[-1][0] == (dim in dims):
                runs[-1] = (dim in dims, runs[-1][1] * size)
            elif size != 1:
                runs.append((dim in dims, size))
        return tuple(runs)

    @cached_property
    def reductions(self) -> dict[Pattern, list[Op]]:
        """The large reductions, in groups that one kernel could share. Those along outer axes come first."""
        groups: dict[Pattern, list[Op]] = {}
        for op in self.ops:
            if reduced_dims(op) and self.is_large(op.args["x"]):
                groups.setdefault(self.pattern(op), []).append(op)
        return dict(sorted(groups.items(), key=lambda group: not group[0][0][0]))
