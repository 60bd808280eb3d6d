"""The candidates of one search: which steps may follow each, and the fusions that they make."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from fuseir.analysis.check.storage import Storage
from fuseir.analysis.check.versions import version_hazards
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.ir import Fusion
from fuseir.probe.job import script_key
from fuseir.rewrite import driver
from fuseir.rewrite.catalog import RULES
from fuseir.rewrite.kernels import upcasts
from fuseir.workflows.options import Listener, checked_name
from fuseir.workflows.speed import LEAST_NOISE
from fuseir.workflows.tune.contest import Contest, Form, Result
from fuseir.workflows.tune.options import OPTIONS, with_option, worth_trying
from fuseir.workflows.tune.search import MOST_PROMISE, Steps

_MOST_SITES = 24
_TOLL = 0.01
_SINGLE_SITE = 0.25
"""The promise of one edit of a rule that repeats, as a share of that of all its edits together."""


class Candidates:
    def __init__(self, contest: Contest, original: Form, result: Result, listener: Listener) -> None:
        self._contest, self._listener = contest, listener
        self.forms: dict[Steps, Form] = {(): original}
        self.results: dict[Steps, Result] = {(): result}
        """In the order in which they came."""
        self._fusions: dict[Steps, Fusion] = {(): original.fusion}
        """What the steps make, and further steps go on from. A form may end in one more, which keeps it steady."""
        self._scripts = {script_key(original.script)}
        self._broken: set[str] = set()
        self._hazards: dict[Steps, Counter[str]] = {}
        self.release = checked_name(contest.setting.release)

    def leaders(self) -> list[Steps]:
        """The candidates that seem to beat the original, the best first. A step that gains little must not stay in."""
        original = self.results[()]
        bar = math.inf if original.failed else (original.cost or 0.0) / (1 + LEAST_NOISE)
        costs = {steps: result.cost for steps, result in self.results.items() if steps and result.cost is not None}
        ahead = [steps for steps, cost in costs.items() if cost < bar and not self.hazard(steps)]
        return sorted(ahead, key=lambda steps: costs[steps] * (1 + _TOLL * len(steps)))

    def spelled(self, steps: Steps) -> Steps:
        """All the steps that make a candidate."""
        return steps if self.forms[steps].fusion is self._fusions[steps] else (*steps, upcasts.NAME)

    def hazard(self, steps: Steps) -> str | None:
        """A known miscompilation that the steps bring in. It may show only at other sizes, or in some runs.

        One that the original has too may strike after any edit, so it counts where values are not checked.
        """
        for own in ((), steps):
            if own not in self._hazards:
                found = version_hazards(Storage(self.forms[own].given.fusion), self.release) if self.release else ()
                self._hazards[own] = Counter(one.code for one in found)
        excused = self._hazards[()] if self._contest.setting.compare or not steps else Counter[str]()
        return next(iter(self._hazards[steps] - excused), None)

    def moves(self, steps: Steps) -> Iterator[tuple[str, float]]:
        fusion, contest = self._fusions[steps], self._contest
        for name in (name for name, rule in RULES.items() if rule.promise):
            try:
                yield from _rule_moves(fusion, name)
            except FuseirError as failure:
                self._leave_out(name, failure.diagnostic)
        present = {*self.results[steps].schedulers, *(op.kind for op in fusion.ops if op.kind == "pad")}
        for step, promise in worth_trying(present, contest.target, contest.is_timed):
            yield step, promise * MOST_PROMISE

    def build(self, steps: Steps) -> bool:
        parent, step = self._fusions[steps[:-1]], steps[-1]
        try:
            fusion = with_option(parent, step) if step in OPTIONS else driver.apply_rule(parent, step).fusion
            steady = driver.apply_rule(fusion, upcasts.NAME)
            form = self._contest.form(steady.fusion if steady.changed else fusion)
        except FuseirError as failure:
            # A release may lack an op that the rule makes, and a journal may name a rule that has changed.
            if failure.diagnostic.code == "broken-rewrite":
                self._leave_out(step, failure.diagnostic)
            return False
        if (key := script_key(form.script)) in self._scripts:
            return False
        self._scripts.add(key)
        self.forms[steps], self._fusions[steps] = form, fusion
        return True

    def _leave_out(self, step: str, why: Diagnostic) -> None:
        if step not in self._broken:
            self._broken.add(step)
            self._listener.tell(warning("broken-rewrite", f"{step} is left out: {why.message}"))


def _rule_moves(fusion: Fusion, name: str) -> Iterator[tuple[str, float]]:
    sites = [offer.site for offer in islice(driver.offers(fusion, name), _MOST_SITES)]
    promise = MOST_PROMISE * RULES[name].promise
    if sites and (RULES[name].repeats or not sites[0]):
        yield name, promise
        promise *= _SINGLE_SITE
    for rank, site in enumerate(filter(None, sites)):
        yield f"{name}={site}", promise / (1 + rank / 2)
