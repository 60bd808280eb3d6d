"""Hoists one pad or one cat, and leaves the others."""

from collections.abc import Iterator

from fuseir.analysis.validate import Valid
from fuseir.ir import Fusion, Op
from fuseir.ir.graph import pruned
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.pads.apply import candidate_of, stops
from fuseir.rewrite.pads.moves import Context
from fuseir.rewrite.pads.plan import Plan
from fuseir.rewrite.rule import Candidate, Step


def _sites(fusion: Fusion) -> list[Op]:
    """The cats, and the pads outside them. Those before a reduction come first, since they cut the fusion."""
    reduced: set[str] = set()
    for op in reversed(fusion.ops):
        if has_trait(op, Trait.REDUCES) or any(value.name in reduced for value in op.outputs):
            reduced.update(op.uses)
    joined = {x.name for op in fusion.ops if op.kind == "cat" for x in op.tensors}
    sites = [op for op in fusion.ops if op.kind in ("cat", "pad") and op.out.name not in joined]
    return sorted(sites, key=lambda op: op.out.name not in reduced)


def hoist_one(valid: Valid) -> Iterator[Candidate | Step]:
    fusion = pruned(valid)
    for op in _sites(fusion):
        plan = Plan(fusion, Context(fusion), only=op.out.name)
        if plan.moves:
            yield candidate_of(plan, op.out.name)
        else:
            yield from (step._replace(rule="hoist-one") for step in stops(fusion, plan))
