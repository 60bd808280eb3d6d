"""Applies rules until none has anything left to do, and checks the IR after each edit."""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from fuseir.analysis.check.checker import check
from fuseir.analysis.validate import validate
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.ir import Fusion, Tensor, dtypes
from fuseir.rewrite.catalog import RULES
from fuseir.rewrite.rule import Candidate, Step

MOST_EDITS = 50
"""One edit may change any number of ops, so real fusions need only a few."""


class Rewritten(NamedTuple):
    fusion: Fusion
    """The fusion that was given, if no rule fired."""
    steps: tuple[Step, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def changed(self) -> bool:
        return any(step.fired for step in self.steps)


def _interface(fusion: Fusion) -> list[object]:
    values = [(value, None) for value in fusion.inputs] + [(output.value, output.into) for output in fusion.outputs]
    return [
        # What is written in place has its target's dtype for the caller.
        (into or dtypes.torch_name(value.dtype), value.rank if isinstance(value, Tensor) else None)
        for value, into in values
    ]


def _fault(before: Fusion, after: Fusion) -> str | None:
    """What an edit broke. A kind of fault that the fusion had before is not the edit's."""
    if _interface(after) != _interface(before):
        return "the inputs or the outputs changed"
    errors = [found for found in check(after) if found.severity == "error"]
    inherited = {found.code for found in check(before) if found.severity == "error"} if errors else set()
    return next((found.message for found in errors if found.code not in inherited), None)


def apply(name: str, candidate: Candidate, before: Fusion) -> Fusion:
    """Make the edit that a rule has offered, and check the result."""
    after = candidate.editor.finish()
    if fault := _fault(before, after):
        raise FuseirError("broken-rewrite", f"--{name} made invalid IR, which is a bug in fuseir: {fault}")
    return after


def rewrite(given: Fusion, names: Collection[str]) -> Rewritten:
    """Apply the rules that are named, such as `pad-hoist`. They run in a fixed order, whatever is given."""
    if unknown := [name for name in names if name not in RULES]:
        raise FuseirError("bad-usage", f"there is no rule {unknown[0]!r}: choose from {', '.join(RULES)}")
    chosen = [name for name in RULES if name in names]
    fusion, edits, said = given, 0, []
    fired: list[Step] = []
    held: dict[str, list[Step]] = {}
    pending = deque(chosen)
    while pending:
        name = pending[0]
        fusion = fusion if RULES[name].takes_broken_ir else validate(fusion)
        offers = list(RULES[name].candidates(fusion))
        held[name] = [offer for offer in offers if isinstance(offer, Step)]
        candidate = next((offer for offer in offers if isinstance(offer, Candidate)), None)
        if candidate is None:
            pending.popleft()
        elif edits == MOST_EDITS:
            message = f"rewriting stopped after {edits} edits, short of a fixed point: --{name} had more to do"
            said.append(warning("no-fixed-point", message))
            break
        else:
            fusion, edits = apply(name, candidate, fusion), edits + 1
            fired += candidate.steps
            # One rule can open the way for another.
            pending += [other for other in chosen if other not in pending]
    steps = (*fired, *(step for steps in held.values() for step in steps))
    return Rewritten(fusion if edits else given, steps, tuple(said))
