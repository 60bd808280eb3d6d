"""Keeps several probes busy with the search's candidates until the time is up, and journals what comes of them."""

import contextlib
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

from fuseir.probe.job import script_key
from fuseir.probe.journal import Journal, digest
from fuseir.records import Progress
from fuseir.words import count
from fuseir.workflows.options import Listener
from fuseir.workflows.tune.candidates import Candidates
from fuseir.workflows.tune.contest import Contest, Result
from fuseir.workflows.tune.search import Search, Steps

_HEAT_SIZE = 3
"""More would share CUDA's start further, and make the search wait longer for what it learns."""
_USABLE_MEMORY = 0.8
_LEAST_SECONDS = 0.5


class Rounds:
    def __init__(self, contest: Contest, candidates: Candidates, journal: Journal, listener: Listener) -> None:
        self._contest, self._candidates, self._journal, self._listener = contest, candidates, journal, listener
        self._search = Search(candidates, candidates.results[()].cost)
        self._waiting: deque[Steps] = deque()
        self._suspects: list[Steps] = []
        """Candidates with a known hazard. They can't win, so they only get the time that is left, to show a bug."""
        self.resumed = 0
        self.is_exhausted = False
        """Nothing that is worth trying is left."""

    def resume(self) -> None:
        """Take over the results of earlier runs, for each candidate whose steps still give the same script."""
        for key, entry in self._journal.items():
            with contextlib.suppress(KeyError, TypeError):
                steps, result = tuple(entry["steps"]), Result(**entry["result"])
                if not steps or not self._search.has(steps[:-1]) or not self._candidates.build(steps):
                    continue
                if key == self._key(steps):
                    self._take(steps, result)
                    self.resumed += 1
                else:
                    self._waiting.append(steps)

    def run(self, threads: Executor, jobs: int, deadline: float) -> None:
        if share := self._candidates.results[()].gpu_share:
            jobs = max(1, min(jobs, int(_USABLE_MEMORY / share)))
        running: dict[Future[list[Result]], list[Steps]] = {}
        while True:
            while len(running) < jobs and deadline - time.monotonic() > _LEAST_SECONDS:
                if not (batch := self._batch() or ([self._suspects.pop(0)] if self._suspects and not running else [])):
                    break
                forms = [self._candidates.forms[steps] for steps in batch]
                running[threads.submit(self._contest.screen, forms, max(deadline - time.monotonic(), 0.1))] = batch
            if not running:
                self.is_exhausted = deadline - time.monotonic() > _LEAST_SECONDS
                return
            for future in wait(running, 1, FIRST_COMPLETED).done:
                batch, results = running.pop(future), future.result()
                self._waiting += batch[len(results) :]
                for steps, result in zip(batch, results, strict=False):
                    # Once a best so far is announced, Ctrl-C must not lose it.
                    self._write(steps, result)
                    self._take(steps, result)
            self._show(deadline)

    def store(self, steps: Steps, result: Result) -> None:
        self._write(steps, result)
        self._candidates.results[steps] = result

    def _write(self, steps: Steps, result: Result) -> None:
        # An obstacle, such as a lack of memory, may be gone by the next run.
        if result.outcome != "unavailable":
            self._journal.put(self._key(steps), {"steps": steps, "result": result._asdict()})

    def _key(self, steps: Steps) -> str:
        return digest(script_key(self._candidates.forms[steps].script))

    def _batch(self) -> list[Steps]:
        batch: list[Steps] = []
        while len(batch) < (_HEAT_SIZE if self._contest.is_timed else 1):
            if (steps := self._waiting.popleft() if self._waiting else self._search.propose()) is None:
                break
            (self._suspects if self._candidates.hazard(steps) else batch).append(steps)
        return batch

    def _take(self, steps: Steps, result: Result) -> None:
        before = self._candidates.leaders()[:1]
        self._candidates.results[steps] = result
        self._search.record(steps, None if self._candidates.hazard(steps) else result.cost)
        if before != [steps] == self._candidates.leaders()[:1]:
            tried, by = len(self._candidates.results), " ".join(self._candidates.spelled(steps))
            self._listener.progress(Progress(f"best so far: {result}, by {by}", tried))

    def _show(self, deadline: float) -> None:
        tried, left = len(self._candidates.results), max(0.0, deadline - time.monotonic())
        self._listener.progress(Progress(f"{count(tried, 'candidate')} tried, {left:.0f} s left", tried, passing=True))
