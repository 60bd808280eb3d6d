"""One whole tuning: from the user's options to its record."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.emit.formats import Request, write
from fuseir.files import is_rewritable
from fuseir.probe.job import Limits
from fuseir.probe.journal import Journal
from fuseir.probe.service import Probes
from fuseir.tunings import Tried, Tuning
from fuseir.words import count, in_prose
from fuseir.workflows.coverage import by_chance
from fuseir.workflows.options import Budget, Listener, Probing, Selection, located_in
from fuseir.workflows.placement import TO_CHECK_VALUES, device_of, with_values
from fuseir.workflows.run import Setting, set_up
from fuseir.workflows.speed import Speedup, speedup
from fuseir.workflows.tune.candidates import Candidates
from fuseir.workflows.tune.contest import Contest, Result
from fuseir.workflows.tune.repros import keep_repros
from fuseir.workflows.tune.rounds import Rounds
from fuseir.workflows.tune.search import Steps

_MOST_FINALS = 3
_MOST_JOBS = 16


def usual_jobs() -> int:
    return min(_MOST_JOBS, len(os.sched_getaffinity(0)))


def tune(
    selection: Selection,
    probing: Probing,
    budget: Budget,
    listener: Listener,
    output: Path | None = None,
    keep: Callable[[Tuning], None] = lambda found: None,
) -> Tuning:
    """The best form that is right, or the original. Repros go beside `output`, or into the cache.

    After Ctrl-C, `keep` gets the best so far before the interruption goes on.
    """
    if probing.on == "torch":
        raise FuseirError("bad-usage", "--tune needs nvFuser: use `--on gpu`, `cpu` or `compile`")
    if not 0 <= budget.seconds < float("inf"):
        raise FuseirError("bad-usage", "--seconds must be a number, 0 or more")
    probing.limits()
    probing = with_values(probing, "--tune checks values", listener)
    with Probes(probing.executor, notify=listener.notify, progress=listener.in_passing) as probes:
        probes.require(device_of(probing))
        setting = set_up(selection, probing, probes, listener, for_heats=True)
        jobs = budget.jobs or usual_jobs()
        with located_in(selection.file):
            tuner = _Tuner(probes, setting, probing, budget.fresh, output, listener)
        try:
            tuner.rounds.resume()
            with probes.threads(jobs) as threads:
                tuner.rounds.run(threads, jobs, time.monotonic() + budget.seconds)
            chosen = tuner.choose()
        except KeyboardInterrupt:
            probes.close()
            keep(tuner.interrupted())
            raise
    return tuner.record(chosen)


class _Tuner:
    def __init__(
        self, probes: Probes, setting: Setting, probing: Probing, fresh: bool, output: Path | None, listener: Listener
    ) -> None:
        self.probing, self.listener, self.contest = probing, listener, Contest(probes, setting)
        job, fusion = self.contest.job, setting.trial.fusion
        if job.device.has_values and not setting.compare:
            message = "with no reference, no candidate can be shown to be right. `--on compile` ranks them unchecked"
            raise FuseirError("unavailable", message)
        if job.device.has_values and (names := by_chance(fusion)):
            message = f"a candidate may draw other random numbers, and {in_prose(names)} can hardly be checked"
            listener.tell(warning("not-compared", message))
        with listener.waiting(f"running the original on the {job.device}"):
            form, result = self.contest.open(fusion._replace(examples=setting.trial.given.sizes.examples))
        if result.outcome in ("unavailable", "timeout"):
            raise FuseirError("unavailable", f"the original can't be run on the {job.device}: {result.message}")
        if result.failed:
            message = f"as written it gives {result.outcome} ({result.signature}), so any candidate that is right wins"
            listener.tell(warning("original-fails", message))
        else:
            listener.notify(f"as written: {result}")
        identity = job._replace(limits=Limits()).key(), result.device
        journal = Journal.of("tune", *identity, fresh=fresh, say=listener.tell)
        self.candidates = Candidates(self.contest, form, result, listener)
        self.rounds = Rounds(self.contest, self.candidates, journal, listener)
        self.stem = (output if output and is_rewritable(output) else journal.path).with_suffix("")
        self.speedup: Speedup | None = None

    def choose(self) -> Steps:
        """The first of the leaders that holds up when it is checked, and on a GPU timed, again."""
        forms, results = self.candidates.forms, self.candidates.results
        for steps in self.candidates.leaders()[:_MOST_FINALS]:
            original = results[()]
            with self.listener.waiting(f"checking {' '.join(self.candidates.spelled(steps))} again"):
                before, after = self.contest.confirm(None if original.failed else forms[()], forms[steps])
            self.rounds.store(steps, after)
            if after.outcome != "ok":
                continue
            if original.failed or not self.contest.is_timed:
                return steps
            if before is not None and before.outcome == "ok":
                # The times that chose the winner don't give its gain, and the original counts at its best.
                results[()] = min(original, before, key=lambda result: result.cost or 0.0)
                if (found := speedup(results[()].times, after.times)).is_faster:
                    self.speedup = found
                    return steps
        return ()

    def interrupted(self) -> Tuning:
        chosen = next(iter(self.candidates.leaders()), ())
        again = "checked and timed" if self.contest.is_timed else "checked"
        self.listener.tell(note("interrupted", "interrupted; run the same command to go on from here"))
        if chosen:
            message = f"the best so far has not been {again} again, as a winner is. A run with --seconds 0 does that"
            self.listener.tell(warning("unconfirmed", message))
        return self.record(chosen)._replace(interrupted=True)

    def record(self, chosen: Steps) -> Tuning:
        candidates, contest = self.candidates, self.contest
        repros = keep_repros(candidates, contest, self.probing, self.stem, self.listener)
        self._say_limits(candidates.results[()], candidates.results[chosen])
        tried = tuple(
            Tried(
                candidates.spelled(steps),
                result.outcome,
                result.kernels,
                result.microseconds,
                result.bytes,
                result.signature,
                result.message,
                candidates.hazard(steps),
                repros.get(steps),
                tuple(map(tuple, result.launches)),
            )
            for steps, result in candidates.results.items()
        )
        fusion, release = candidates.forms[chosen].fusion, contest.setting.release
        return Tuning(
            tried,
            list(candidates.results).index(chosen),
            fusion,
            write(fusion, "script", Request(lambda found: None, contest.api, candidates.release)),
            on=str(self.probing.on),
            device=candidates.results[()].device,
            nvfuser=release.title,
            label=candidates.release,
            api=contest.api,
            estimated=not contest.is_timed,
            compared=contest.setting.compare,
            speedup=self.speedup and self.speedup.ratio,
            noise=self.speedup and self.speedup.noise,
            resumed=self.rounds.resumed,
            exhausted=self.rounds.is_exhausted,
            inputs=contest.setting.trial.tensors,
        )

    def _say_limits(self, before: Result, after: Result) -> None:
        tell = self.listener.tell
        if not self.contest.is_timed:
            message = "with no GPU, candidates are ranked by kernels and bytes moved. That is an estimate, not a time"
            tell(note("estimated", f"{message}: `--on gpu` measures"))
        if not self.contest.setting.compare:
            say = note if after is before else warning
            tell(say("not-compared", f"nvFuser's values were not checked: {TO_CHECK_VALUES}"))
        elif after.outcome == "ok" and after.message:
            tell(warning("not-compared", after.message))
        if before.kernels is not None and (after.kernels or 0) > before.kernels:
            message = f"the result has {count(after.kernels or 0, 'kernel')} in place of {before.kernels}"
            tell(warning("more-kernels", f"{message}. Each launch also costs the host time, which is not counted"))
