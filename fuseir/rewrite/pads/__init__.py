"""Pad hoisting. docs/rewrites.md gives the rules, and what stays exact."""

from collections.abc import Iterator

from fuseir.analysis.validate import Valid
from fuseir.ir.graph import pruned
from fuseir.rewrite.pads.apply import candidate_of, stops
from fuseir.rewrite.pads.moves import Context
from fuseir.rewrite.pads.plan import Plan
from fuseir.rewrite.rule import Candidate, Step


def hoist_pads(valid: Valid) -> Iterator[Candidate | Step]:
    """Move each pad towards the inputs, replay the ops that it passes, and turn its cat into an add."""
    fusion = pruned(valid)
    plan = Plan(fusion, Context(fusion))
    yield from [candidate_of(plan)] if plan.moves else stops(fusion, plan)
