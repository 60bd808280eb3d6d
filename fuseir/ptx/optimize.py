"""Takes out the steps that a thread need not take. The runtime pays for each one, a move as much as a sum."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from fuseir.ptx.steps import Register, Step

_MOVES = ("mov.u32", "mov.u64")
_ENDS_A_RUN = ("label", "branch", "jump")


def split(steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """The steps that give the same in every block, which are taken once, and the rest. Neither has needless moves."""
    definitions = Counter(register for step in steps for register in step.outputs)
    fixed: set[Register] = set()
    same_as: dict[Register, Register] = {}
    # Since the last label or branch: what has been written for the only time, and what has been read.
    fresh: set[Register] = set()
    seen: set[Register] = set()
    prologue: list[Step] = []
    body: list[Step] = []
    for step in steps:
        step.inputs = [same_as.get(register, register) for register in step.inputs]
        is_only = all(definitions[register] == 1 for register in step.outputs)
        if step.operation in _MOVES:
            (target,), (source,) = step.outputs, step.inputs
            # In a loop, a copy that is read before it is made again still holds the last turn's value.
            if is_only and (source in fixed or (source in fresh and target not in seen)):
                same_as[target] = source
                continue
        if step.is_pure and is_only and fixed.issuperset(step.inputs):
            fixed.update(step.outputs)
            prologue.append(step)
            continue
        body.append(step)
        seen.update(step.inputs)
        if step.kind in _ENDS_A_RUN:
            fresh, seen = set(), set()
        elif is_only:
            fresh.update(step.outputs)
    for step in body:
        step.inputs = [same_as.get(register, register) for register in step.inputs]
    needed = _without_unused([*prologue, *body])
    count = sum(step.outputs[0] in fixed for step in needed if step.outputs)
    return needed[:count], needed[count:]


def _without_unused(steps: Sequence[Step]) -> list[Step]:
    uses = Counter(register for step in steps for register in step.inputs)
    kept = []
    for step in reversed(steps):
        if step.is_pure and not any(uses[register] for register in step.outputs):
            uses.subtract(step.inputs)
        else:
            kept.append(step)
    return kept[::-1]
