"""The fusion of each number: a new one, a mutant, or either of them after one of fuseir's rewrites."""

import contextlib
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from fuseir.analysis.reference.verify import verify
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion
from fuseir.ops.inference import Mismatch
from fuseir.ops.target import Target
from fuseir.read import read_text
from fuseir.rewrite.catalog import RULES
from fuseir.rewrite.driver import apply_rule
from fuseir.workflows.fuzz.generate import generate
from fuseir.workflows.fuzz.mutate import is_small, mutant
from fuseir.workflows.fuzz.steering import Knowledge
from fuseir.workflows.reduce.case import Case

_MUTANTS, _REWRITTEN = 0.3, 0.08
"""The shares of mutants of earlier fusions, and of fusions that are rewritten."""
_ATTEMPTS, _RULES_TRIED = 50, 8
_UNCHANGED = 16
"""So many of the user's fusions are first tried as they are, since a mutant may lose a failure that they have."""


class Candidate(NamedTuple):
    case: Case
    rule: str | None = None
    """The rule that made it of `before`, whose results it must keep."""
    before: Case | None = None


class Source(NamedTuple):
    seed: int
    target: Target
    own: Sequence[Fusion] = ()
    """The user's fusions. If there are any, each candidate descends from one."""

    def candidate(self, number: int, knowledge: Knowledge) -> Candidate:
        """Raises FuseirError if none can be made."""
        chance = Random(f"{self.seed} {number}")
        if number < min(len(self.own), _UNCHANGED):
            with contextlib.suppress(Mismatch, FuseirError):
                if is_small(own := Case(self.own[number], self.target)):
                    return Candidate(own)
        for _ in range(_ATTEMPTS):
            # The release may lack an op, and the frontend may refuse a call as it is written.
            with contextlib.suppress(Mismatch, FuseirError):
                if case := self._case(chance, knowledge):
                    found = _rewritten(chance, case) if chance.random() < _REWRITTEN else Candidate(case)
                    found.case.as_written()
                    return found
        raise FuseirError("no-mutant", "no valid fusion could be made that is small enough, and that the release takes")

    def _case(self, chance: Random, knowledge: Knowledge) -> Case | None:
        if knowledge.parents and chance.random() < _MUTANTS:
            (parent,) = chance.choices(knowledge.parents, knowledge.weights())
            return mutant(chance, case_of(parent.script, self.target), knowledge.seen)
        if self.own:
            return mutant(chance, Case(chance.choice(self.own), self.target), knowledge.seen)
        return Case(generate(chance, knowledge.seen).fusion, self.target)


def case_of(script: str, target: Target) -> Case:
    return Case(read_text(script)[0], target)


def _rewritten(chance: Random, case: Case) -> Candidate:
    for rule in chance.sample(list(RULES), _RULES_TRIED):
        with contextlib.suppress(Mismatch, FuseirError):
            if (result := apply_rule(case.fusion, rule)).changed:
                return Candidate(Case(result.fusion, case.target), rule, case)
    return Candidate(case)


def change_by(rule: str, case: Case) -> str | None:
    """How a rule changes a fusion's results on torch, if it does."""
    with contextlib.suppress(FuseirError):
        result = apply_rule(case.fusion, rule)
        return verify(case.fusion, result.fusion, None, result.reorders_sums).difference if result.changed else None
    return None
