"""Shares the time between trying fusions and reducing their failures. Each of several threads does either."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fuseir.diagnostics import FuseirError, warning
from fuseir.probe.outcome import Failure
from fuseir.probe.runner import Closed
from fuseir.words import count
from fuseir.workflows.fuzz import filing
from fuseir.workflows.fuzz.candidates import Source, case_of, change_by
from fuseir.workflows.fuzz.causes import Form, form_of
from fuseir.workflows.fuzz.ledger import Suspect
from fuseir.workflows.fuzz.steering import Knowledge
from fuseir.workflows.fuzz.tally import Tally
from fuseir.workflows.fuzz.triage import Shrunk, confirmed, reduced_by, searchers, sharing, shrunk
from fuseir.workflows.fuzz.trying import attempt, not_tried
from fuseir.workflows.options import Listener, Probing
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.probes import Prober

_REDUCING_SHARE, _DOUBTING_SHARE = 0.6, 0.3
"""The most of the time that goes to reducing failures which are like no finding, and those which are like one."""
_LAST_PART = 0.2
"""Of the time, in which reducing comes first."""
_GRACE, _LEAST_GRACE = 0.05, 20
"""How long a reduction may go on after the time is up, as a share of it and in seconds."""
_LONGEST_REDUCTION = 300
_HOPELESS = 24
"""If none of the first so many fusions can be tried, the fault is not theirs."""
Texts = Callable[[str], dict[str, str]]
"""Gives the files of a finding, from its name."""


class Setting(NamedTuple):
    source: Source
    prober: Prober
    probing: Probing
    release: str | None
    """As `check --nvfuser` takes it, unless it is a build that fuseir knows nothing of."""
    header: dict[str, str | None]
    """The `release` and the `gpu` that a repro's header names, so that `run` replays it there."""
    write_up: filing.WriteUp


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

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def work(self) -> None:
        while task := self._wait_for_task():
            began = time.monotonic()
            try:
                task[1]()
            except BaseException:
                self.stop()
                raise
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
            return "reducing", partial(self._examine, suspect)
        if left > 0 and self._next < self._most and (knowledge := tally.steering.knowledge_for(self._next)):
            self._next += 1
            return "trying", partial(self._try, self._next - 1, knowledge)
        return None

    @property
    def _grace(self) -> float:
        return max(_LEAST_GRACE, _GRACE * self._seconds)

    def _try(self, number: int, knowledge: Knowledge) -> None:
        setting, name = self._setting, self._tally.name_of(number)
        try:
            tried = attempt(name, setting.source.candidate(number, knowledge), sharing(setting.prober), setting.release)
        except (FuseirError, Closed):
            raise
        except Exception as failure:
            tried = not_tried(self._own_fault(f"fusion {number}", failure))
        with self._changed:
            self._tally.add(number, tried)
            self._tried, self._unavailable = self._tried + 1, self._unavailable + (tried.outcome == "unavailable")
            if self._tried == self._unavailable == _HOPELESS:
                raise FuseirError("unavailable", f"none of {_HOPELESS} fusions could be tried: {tried.reasons[0]}")

    def _own_fault(self, subject: str, failure: Exception) -> str:
        """A fault of fuseir's own must not end hours of work."""
        reason = f"fuseir failed on it: {type(failure).__name__}: {failure}"
        self._listener.tell(warning("internal-error", f"{subject} is left out, since {reason}"))
        return reason

    def _examine(self, suspect: Suspect) -> None:
        began = time.monotonic()

        def end() -> float:
            return min(began + _LONGEST_REDUCTION, self._end + self._grace) * (not self._is_stopped)

        try:
            start = case_of(suspect.script, self._setting.source.target)
            start = Case(start.fusion._replace(**self._setting.header), start.target)  # type: ignore[arg-type]
            is_settled = (self._of_rule if suspect.rule else self._of_nvfuser)(suspect, start, end)
        except (FuseirError, Closed):
            raise
        except Exception as failure:
            self._own_fault(f"the failure of fusion {suspect.name}", failure)
            is_settled = False
        if not is_settled:
            self._tally.folder.keep_unconfirmed(suspect.name, suspect.script)
            with self._changed:
                self._tally.settle(suspect, None, None)

    def _of_rule(self, suspect: Suspect, start: Case, end: Callable[[], float]) -> bool:
        rule = str(suspect.rule)
        small = shrunk(start, lambda case: change_by(rule, case) is not None, end)
        if difference := change_by(rule, small.best):
            self._file(suspect, small, False, lambda name: filing.of_rule(rule, small.best, difference))
        return difference is not None

    def _of_nvfuser(self, suspect: Suspect, start: Case, end: Callable[[], float]) -> bool:
        setting, failure = self._setting, Failure(suspect.signature)
        for searcher in searchers(setting.prober, suspect.signature):
            if (small := reduced_by(searcher, start, failure, setting.release, end)) is None:
                continue
            if self._joined(suspect, form_of(small.best, setting.release, True)):
                return True
            checker = setting.prober._replace(compare=searcher.compare)
            if found := confirmed(start, small.best, checker, failure):
                texts = partial(filing.of_failure, found, small.probes, setting.probing, setting.write_up)
                files_of = self._tally.folder.files_of
                self._file(suspect, small, found.is_flaky, lambda name: texts(files_of(name)))  # noqa: B023
                return True
        return False

    def _joined(self, suspect: Suspect, form: Form) -> bool:
        """Count a reduced failure with the finding that has its cause, if there is one."""
        with self._changed:
            if name := self._tally.ledger.name_of(suspect.signature, form):
                self._tally.settle(suspect, name, form)
            return name is not None

    def _file(self, suspect: Suspect, small: Shrunk, is_flaky: bool, texts: Texts) -> None:
        folder, form = self._tally.folder, form_of(small.best, self._setting.release, True)
        signature = suspect.signature if suspect.names_its_cause else f"{suspect.signature} ({', '.join(form.cause)})"
        with self._changed:
            if self._joined(suspect, form):
                return
            name = folder.reserve(signature if suspect.names_its_cause else f"{suspect.kind} {' '.join(form.cause)}")
            self._tally.settle(suspect, name, form)
        facts = {"outcome": suspect.kind, "signature": signature, "ops": small.best.size.calls}
        facts |= {"minimal": small.is_minimal, "flaky": is_flaky, "known_as": form.hazards}
        folder.file(name, texts(name) | {"original": suspect.script}, facts)
        self._listener.notify(f"found {folder.path / name}: {suspect.kind}, {signature}")
