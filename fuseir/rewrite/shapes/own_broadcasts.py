"""Gives each op its own copy of a broadcast input, so that no kernel has to hand it to another."""

from collections.abc import Iterator
from typing import Any

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, Tensor
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.draft import ARITHMETIC, Draft, pattern
from fuseir.rewrite.shapes.offer import offer_patterns

RULE = "own-broadcasts"
_FREE = ("broadcast", "expand", "slice", "reshape", "permute", "squeeze", "cast", "eq", "iota")


def _chain(draft: Draft, x: Tensor) -> list[Op]:
    """The ops that make `x` at no cost from an input or an iota, in their order. None if it takes more."""
    chain = []
    while (op := draft.maker(x, *_FREE)) and len(op.tensors) <= 1:
        chain.append(op)
        if not op.tensors:
            return chain[::-1]
        x = op.tensors[0]
    return chain[::-1] if draft.is_input(x) or draft.maker(x, "segment_set") else []


def _own(draft: Draft, x: Tensor, reader: Op) -> Tensor:
    is_spread = any(own.kind == "b" and not axis.is_unit for own, axis in zip(x.dims, reader.out.dims, strict=True))
    chain = _chain(draft, x) if is_spread else []
    own_reads = {x.name: sum(operand.name == x.name for operand in reader.tensors)}
    if all(draft.uses[op.out.name] <= own_reads.get(op.out.name, 1) for op in chain):
        return x
    for position, op in enumerate(chain):
        x = draft.copy(op, x if position else None)
    return x


@pattern(RULE, "gave {} its own copy of a broadcast operand", ARITHMETIC)
def _shared_broadcast(draft: Draft, op: Op) -> Any:
    if len({x.name for x in op.tensors}) < 2:
        return None
    own = {x.name: _own(draft, x, op) for x in op.tensors}
    return draft.replay(op, lambda x: own[x.name]) if any(name != x.name for name, x in own.items()) else None


def own_broadcasts(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer_patterns(RULE, fusion, [_shared_broadcast], ())
