"""Pad hoisting. docs/rewrites.md gives the rules, and what stays exact."""

from __future__ import annotations

from fuseir.analysis.validate import well_formed
from fuseir.ir import Fusion
from fuseir.ir.graph import pruned
from fuseir.rewrite.pads.apply import apply, stops
from fuseir.rewrite.pads.moves import Context
from fuseir.rewrite.pads.plan import Plan
from fuseir.rewrite.result import Rewritten, Step


def hoist_pads(fusion: Fusion) -> Rewritten:
    """Move each pad towards the inputs, replay the ops that it passes, and turn its cat into an add."""
    current = pruned(well_formed(fusion))
    steps: list[Step] = []
    # Each round moves a pad past at least one op, so this ends. One round nearly always does it all.
    while (plan := Plan(current, Context(current))).moves:
        current, fired = apply(current, plan)
        steps += fired
    return Rewritten(current if steps else fusion, (*steps, *stops(current, plan)))
