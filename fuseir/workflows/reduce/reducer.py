"""The stages of a reduction: confirm the failure, search, and check that the result fails every time."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.probe.outcome import Failure, Outcome
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.confirm import Confirmed, confirm, no_failure, require_discerning, suspect_segments
from fuseir.workflows.reduce.moves import minimise
from fuseir.workflows.reduce.probes import Prober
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
    runs: int
    """Those that checked the result. At least one of them failed."""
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
            if reduction := self._from(found, probers[0]):
                return reduction
        found = confirm(cases, probers, self.match, RUNS)
        if not isinstance(found, Confirmed):
            raise no_failure(found, where)
        if found.prober.job.command is not None:
            require_discerning(found)
        if reduction := self._from(found, found.prober):
            return reduction
        message = f"it failed {where}, but then neither it nor a smaller script did in {RUNS * FLAKY_TRIES} runs each"
        raise FuseirError("no-failure", f"{message}. --fresh forgets the results of earlier runs")

    def _from(self, found: Confirmed, checker: Prober) -> Reduced | None:
        """Search from a case that has failed. None if no script fails again under `checker`."""
        self.on_confirmed(found)
        patience = max(_LEAST_SECONDS, round(_PATIENCE * found.outcome.seconds))
        # The limit holds for torch's reference too, and the probe's time says nothing of that.
        seconds = None if found.prober.compare else min(patience, found.prober.job.limits.seconds)
        prober = found.prober._replace(seconds=seconds)
        prober = prober._replace(checks_types=found.outcome.kind == "mismatch")
        accepted = {found.case.key: found.case}

        def on_answer(best: Case) -> None:
            accepted.setdefault(best.key, best)
            self.on_answer(best)

        def search_from(case: Case, tries: int) -> Case:
            def fails(candidate: Case) -> bool:
                return any(found.failure.is_in(prober.outcome(candidate, run)) for run in range(tries))

            search = Search(case, fails, self.executor, self.jobs, on_answer)
            minimise(search, suspect_segments(found) if case is found.case else ())
            return search.best

        def checked(case: Case, rounds: int = 1) -> Reduced | None:
            """Run a case's script again, `RUNS` times a round, until a round sees it fail."""
            for runs in range(RUNS, RUNS * rounds + 1, RUNS):
                # Runs with these numbers are new, so none of them is the one that got the case accepted.
                outcomes = self.executor.map(lambda run: checker.outcome(case, -1 - run), range(runs - RUNS, runs))
                if failed := [outcome for outcome in outcomes if found.failure.is_in(outcome)]:
                    return Reduced(found.case, case, checker, found.failure, failed[0], len(failed), runs, is_flaky)
            return None

        self.on_answer(found.case)
        is_flaky = found.run > 0
        best = search_from(found.case, FLAKY_TRIES if is_flaky else 1)
        result = checked(best)
        if (result and result.failed_runs == RUNS) or (not result and checker is not found.prober):
            return result
        if not is_flaky:
            # Candidates may have passed by luck.
            is_flaky, best = True, search_from(best, FLAKY_TRIES)
        # A script is reported only if it fails again. One that does not gives way to a larger one.
        earlier = list(accepted.values())
        cases = dict.fromkeys((best, earlier[len(earlier) // 2], found.case))
        return next(filter(None, (checked(case, FLAKY_TRIES) for case in cases)), None)
