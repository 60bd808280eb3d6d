"""Runs passes in their order, and checks the IR after each."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection

from fuseir.analysis.check.checker import check
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion, Tensor, dtypes
from fuseir.rewrite.pads import hoist_pads
from fuseir.rewrite.result import Rewritten, Step
from fuseir.rewrite.rfactor import fix_rfactor
from fuseir.rewrite.sets import insert_sets, remove_sets

PASSES: dict[str, Callable[[Fusion], Rewritten]] = {
    "fix-rfactor": fix_rfactor,
    "remove-sets": remove_sets,
    "pad-hoist": hoist_pads,
    "insert-sets": insert_sets,
}
"""By the name of their option, in the order in which they run. Sets go in last, where the final graph needs them."""
_MOST_TURNS = 24


def _interface(fusion: Fusion) -> list[object]:
    values = [(value, None) for value in fusion.inputs] + [(output.value, output.into) for output in fusion.outputs]
    return [
        (dtypes.torch_name(value.dtype), value.rank if isinstance(value, Tensor) else None, into)
        for value, into in values
    ]


def _fault(before: Fusion, after: Fusion) -> str | None:
    """What a pass broke. A kind of fault that it was given is not its own."""
    if _interface(after) != _interface(before):
        return "the inputs or the outputs changed"
    errors = [found for found in check(after) if found.severity == "error"]
    inherited = {found.code for found in check(before) if found.severity == "error"} if errors else set()
    return next((found.message for found in errors if found.code not in inherited), None)


def rewrite(fusion: Fusion, passes: Collection[str]) -> Rewritten:
    """Apply the passes that are named, such as `pad-hoist`. They run in a fixed order, whatever is given."""
    if unknown := [name for name in passes if name not in PASSES]:
        raise FuseirError("bad-usage", f"there is no pass {unknown[0]!r}: choose from {', '.join(PASSES)}")
    chosen = [name for name in PASSES if name in passes]
    fired: list[Step] = []
    held: dict[str, list[Step]] = {}
    # One pass can open the way for another, so they take turns until none has anything left to do.
    pending = deque(chosen)
    for _ in range(_MOST_TURNS):
        if not pending:
            break
        name = pending.popleft()
        result = PASSES[name](fusion)
        if result.changed:
            if fault := _fault(fusion, result.fusion):
                raise FuseirError("broken-rewrite", f"--{name} made invalid IR, which is a bug in fuseir: {fault}")
            pending += [other for other in chosen if other != name and other not in pending]
        fusion = result.fusion
        fired += [step for step in result.steps if step.fired]
        held[name] = [step for step in result.steps if not step.fired]
    return Rewritten(fusion, (*fired, *(step for steps in held.values() for step in steps)))
