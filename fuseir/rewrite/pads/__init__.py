"""Pad hoisting. docs/rewrites.md gives the rules, and what stays exact."""

from collections.abc import Iterator
from itertools import count

from fuseir.analysis.validate import Valid
from fuseir.ir.graph import pruned
from fuseir.rewrite.pads.apply import candidate_of, stops
from fuseir.rewrite.pads.caution import ops_to_bar
from fuseir.rewrite.pads.moves import Context, Stop
from fuseir.rewrite.pads.plan import Plan
from fuseir.rewrite.rule import Candidate, Step

_MOST_RETREATS = 8
"""How often pads at fault go back by one op, before their whole part of the fusion is left alone."""


def hoist_pads(valid: Valid) -> Iterator[Candidate | Step]:
    """Move each pad towards the inputs, replay the ops that it passes, and turn its cat into an add."""
    fusion = pruned(valid)
    barred: dict[str, Stop] = {}
    for attempt in count():
        plan = Plan(fusion, Context(fusion), barred=barred)
        if not plan.moves:
            yield from stops(fusion, plan)
            return
        candidate = candidate_of(plan)
        if not (more := ops_to_bar(plan, candidate.editor.finish(), widely=attempt >= _MOST_RETREATS)):
            yield candidate
            return
        barred = barred | more
