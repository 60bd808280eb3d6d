"""The stages of a reduction: confirm the failure, search, and check that the result fails every time."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

from fuseir.probe.outcome import Outcome
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.confirm import Confirmed, confirm, no_failure, require_discerning, suspect_segments
from fuseir.workflows.reduce.moves import minimise
from fuseir.workflows.reduce.probes import Failure, Prober
from fuseir.workflows.reduce.search import Search

RUNS = 4
"""Of a case that passes before it is given up, and of the result before it is called reliable."""
FLAKY_TRIES = 6
"""Of each candidate, once the failure is known to be flaky."""
_PATIENCE, _LEAST_SECONDS = 10, 30
"""A smaller case that takes this many times as long as the first is not about to fail as that did."""


class Reduced(NamedTuple):
    start: Case
    best: Case
    prober: Prober
    failure: Failure
    outcome: Outcome
    """Of a run in which `best` failed."""
    failed_runs: int
    """Of the `RUNS` that checked the result."""
    is_flaky: bool

    @property
    def tries(self) -> int:
        return FLAKY_TRIES if self.is_flaky else 1


class Reducer(NamedTuple):
    executor: Executor
    jobs: int = 1
    match: re.Pattern[str] | None = None
    on_confirmed: Callable[[Confirmed], None] = lambda confirmed: None
    on_answer: Callable[[Case], None] = lambda best: None
    """Gets the best case so far, after each answer of a probe."""

    def reduce(self, cases: Sequence[Case], probers: Sequence[Prober], where: str, quick: Prober | None) -> Reduced:
        """Shrink the first case that fails under one of `probers`. Raises FuseirError if none does.

        `quick` is a faster likeness of the first prober. What it finds counts only if that one agrees.
        """
        if quick is not None and isinstance(found := confirm(cases, [quick], self.match, 1), Confirmed):
            probers[0].probes.warm(probers[0].job)
            reduction = self._from(found, probers[0])
            if reduction.failed_runs:
                return reduction
        found = confirm(cases, probers, self.match, RUNS)
        if not isinstance(found, Confirmed):
            raise no_failure(found, where)
        if found.prober.job.command is not None:
            require_discerning(found)
        return self._from(found, found.prober)

    def _from(self, found: Confirmed, checker: Prober) -> Reduced:
        self.on_confirmed(found)
        patience = max(_LEAST_SECONDS, round(_PATIENCE * found.outcome.seconds))
        prober = found.prober._replace(seconds=min(patience, found.prober.job.limits.seconds))
        witnesses = {found.case.key: found.outcome}

        def search_from(case: Case, tries: int) -> Case:
            def fails(candidate: Case) -> bool:
                for run in range(tries):
                    if found.failure.is_in(outcome := prober.outcome(candidate, run)):
                        witnesses[candidate.key] = outcome
                        return True
                return False

            search = Search(case, fails, self.executor, self.jobs, self.on_answer)
            minimise(search, suspect_segments(found) if case is found.case else ())
            return search.best

        def checked(case: Case) -> list[Outcome]:
            # Runs with these numbers are new, so none of them is the one that got the case accepted.
            outcomes = self.executor.map(lambda run: checker.outcome(case, -1 - run), range(RUNS))
            return [outcome for outcome in outcomes if found.failure.is_in(outcome)]

        self.on_answer(found.case)
        is_flaky = found.run > 0
        best = search_from(found.case, FLAKY_TRIES if is_flaky else 1)
        failed = checked(best)
        if len(failed) < RUNS and not is_flaky and (failed or checker is found.prober):
            # Candidates may have passed by luck.
            is_flaky, best = True, search_from(best, FLAKY_TRIES)
            failed = checked(best)
        outcome = failed[0] if failed else witnesses[best.key]
        return Reduced(found.case, best, checker, found.failure, outcome, len(failed), is_flaky)
