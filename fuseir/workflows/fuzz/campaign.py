"""Shares the time between trying fusions and reducing their failures. Each of several threads does either."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial

from fuseir.diagnostics import FuseirError, warning
from fuseir.words import count
from fuseir.workflows.fuzz.examining import Examiner, Setting
from fuseir.workflows.fuzz.steering import Knowledge
from fuseir.workflows.fuzz.tally import Tally
from fuseir.workflows.fuzz.triage import sharing
from fuseir.workflows.fuzz.trying import attempt, not_tried
from fuseir.workflows.mishaps import as_diagnostic, ends_all
from fuseir.workflows.options import Listener

_REDUCING_SHARE, _DOUBTING_SHARE = 0.6, 0.3
"""The most of the time that goes to reducing failures which are like no finding, and those which are like one."""
_LAST_PART = 0.2
"""Of the time, in which reducing comes first."""
_GRACE, _LEAST_GRACE = 0.05, 20
"""How long a reduction may go on after the time is up, as a share of it and in seconds."""
_HOPELESS = 24
"""If none of the first so many fusions can be tried, the fault is not theirs."""


class Campaign:
    """It ends after `seconds`, or once the fusions numbered below `most` are tried and their failures reduced."""

    def __init__(self, setting: Setting, tally: Tally, seconds: float, most: int | None, listener: Listener) -> None:
        self._setting, self._tally, self._listener = setting, tally, listener
        self._seconds, self._most = seconds, math.inf if most is None else most
        self._end = time.monotonic() + seconds
        self._changed = threading.Condition()
        self._next, self._under_way, self._is_stopped = 0, 0, False
        self._spent = {"trying": 0.0, "reducing": 0.0}
        self._tried = self._unavailable = 0
        self._examiner = Examiner(setting, tally, self._changed, self._end_of_reducing, listener)

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def work(self) -> None:
        while task := self._wait_for_task():
            began = time.monotonic()
            task[1]()
            with self._changed:
                self._spent[task[0]] += time.monotonic() - began
                self._under_way -= 1
                self._changed.notify_all()
                self._listener.in_passing(self.summary())

    def summary(self) -> str:
        tally, left = self._tally, max(0.0, self._end - time.monotonic())
        parts = [f"{count(tally.tried, 'fusion')} tried", count(len(tally.ledger.causes), "finding")]
        parts += [f"{count(len(tally.ledger.open), 'failure')} to reduce"] * bool(tally.ledger.open)
        return ", ".join([*parts, f"{left:.0f} s left"] if math.isfinite(left) else parts)

    def _wait_for_task(self) -> tuple[str, Callable[[], None]] | None:
        with self._changed:
            while not self._is_stopped:
                if task := self._task():
                    self._under_way += 1
                    return task
                if not self._under_way:
                    break
                self._changed.wait()
            return None

    def _task(self) -> tuple[str, Callable[[], None]] | None:
        left, tally = self._end - time.monotonic(), self._tally
        while self._next in tally.numbers:
            self._next += 1
        share = self._spent["reducing"] / (sum(self._spent.values()) or 1)
        is_ending = left < _LAST_PART * self._seconds < math.inf or self._next >= self._most
        unnamed, alike = is_ending or share < _REDUCING_SHARE, not is_ending and share < _DOUBTING_SHARE
        if left > -self._grace / 2 and (suspect := tally.ledger.take(unnamed and left > 0, alike and left > 0)):
            return "reducing", partial(self._examiner.examine, suspect)
        if left > 0 and self._next < self._most and (knowledge := tally.steering.knowledge_for(self._next)):
            self._next += 1
            return "trying", partial(self._try, self._next - 1, knowledge)
        return None

    @property
    def _grace(self) -> float:
        return max(_LEAST_GRACE, _GRACE * self._seconds)

    def _end_of_reducing(self) -> float:
        return -math.inf if self._is_stopped else self._end + self._grace

    def _try(self, number: int, knowledge: Knowledge) -> None:
        setting, name = self._setting, self._tally.name_of(number)
        try:
            tried = attempt(name, setting.source.candidate(number, knowledge), sharing(setting.prober), setting.release)
        except Exception as failure:
            if ends_all(failure):
                raise
            found = as_diagnostic(failure)
            self._listener.tell(warning(found.code, f"fusion {number} is left out: {found.message}"))
            tried = not_tried(found.message)
        with self._changed:
            self._tally.add(number, tried)
            self._tried, self._unavailable = self._tried + 1, self._unavailable + (tried.outcome == "unavailable")
            if self._tried == self._unavailable == _HOPELESS:
                raise FuseirError("unavailable", f"none of {_HOPELESS} fusions could be tried: {tried.reasons[0]}")
