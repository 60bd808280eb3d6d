"""Settles one failure: it has a cause that is known, it is a new finding, or it does not come back."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import warning
from fuseir.probe.outcome import Failure
from fuseir.workflows.fuzz import filing
from fuseir.workflows.fuzz.candidates import Source, case_of, change_by
from fuseir.workflows.fuzz.causes import Form, form_of
from fuseir.workflows.fuzz.ledger import Suspect
from fuseir.workflows.fuzz.tally import Tally
from fuseir.workflows.fuzz.triage import Shrunk, confirmed, reduced_by, searchers, shrunk
from fuseir.workflows.mishaps import as_diagnostic, ends_all
from fuseir.workflows.options import Listener, Probing
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.probes import Prober

_LONGEST_REDUCTION = 300
Texts = Callable[[dict[str, Path]], dict[str, str]]
"""From the paths of a finding's files, their texts."""


class Setting(NamedTuple):
    source: Source
    prober: Prober
    probing: Probing
    release: str | None
    """As `check --nvfuser` takes it, unless it is a build that fuseir knows nothing of."""
    gpu: str | None
    """The model that a repro's header names, so that `run` replays it there."""
    write_up: filing.WriteUp


class Examiner(NamedTuple):
    """Threads may share it. `lock` guards the tally, and `end` gives the time at which every reduction must stop."""

    setting: Setting
    tally: Tally
    lock: threading.Condition
    end: Callable[[], float]
    listener: Listener

    def examine(self, suspect: Suspect) -> None:
        setting, latest = self.setting, time.monotonic() + _LONGEST_REDUCTION
        try:
            fusion = case_of(suspect.script, setting.source.target).fusion
            start = Case(fusion._replace(release=setting.prober.release.label, gpu=setting.gpu), setting.source.target)
            settle = self._of_rule if suspect.rule else self._of_nvfuser
            is_settled = settle(suspect, start, lambda: min(latest, self.end()))
        except Exception as failure:
            self._bear(failure, f"the failure of fusion {suspect.name} could not be examined")
            is_settled = False
        if not is_settled:
            self.tally.folder.keep_unconfirmed(suspect.name, suspect.script)
            with self.lock:
                self.tally.settle(suspect, None, None)

    def _bear(self, failure: Exception, effect: str) -> str:
        if ends_all(failure):
            raise failure
        found = as_diagnostic(failure)
        self.listener.tell(warning(found.code, f"{effect}: {found.message}"))
        return found.message

    def _of_rule(self, suspect: Suspect, start: Case, end: Callable[[], float]) -> bool:
        rule = str(suspect.rule)
        small = shrunk(start, lambda case: change_by(rule, case) is not None, end)
        if difference := change_by(rule, small.best):
            self._file(suspect, small, False, lambda files: filing.of_rule(rule, small.best, difference))
        return difference is not None

    def _of_nvfuser(self, suspect: Suspect, start: Case, end: Callable[[], float]) -> bool:
        setting, failure = self.setting, Failure(suspect.signature)
        for searcher in searchers(setting.prober, suspect.signature):
            if (small := reduced_by(searcher, start, failure, setting.release, end)) is None:
                continue
            if self._joined(suspect, form_of(small.best, setting.release, True)) or self._put_off(suspect, small):
                return True
            if found := confirmed(start, small.best, setting.prober._replace(compare=searcher.compare), failure):
                texts = partial(filing.of_failure, found, small.probes, setting.probing, setting.write_up)
                self._file(suspect, small, found.is_flaky, texts)
                return True
        return False

    def _joined(self, suspect: Suspect, form: Form) -> bool:
        """Count a reduced failure with the finding that has its cause, if there is one."""
        with self.lock:
            if name := self.tally.ledger.name_of(suspect.signature, form):
                self.tally.settle(suspect, name, form)
            return name is not None

    def _put_off(self, suspect: Suspect, small: Shrunk) -> bool:
        """Leave for the next run what is half reduced, and so may only seem to differ from a finding."""
        with self.lock:
            ledger = self.tally.ledger
            if is_put_off := not small.is_minimal and time.monotonic() > self.end() and ledger.has(suspect.signature):
                ledger.put_back(suspect)
            return is_put_off

    def _file(self, suspect: Suspect, small: Shrunk, is_flaky: bool, texts: Texts) -> None:
        folder, form = self.tally.folder, form_of(small.best, self.setting.release, True)
        cause = ", ".join(form.cause)
        signature = suspect.signature if suspect.names_its_cause else f"{suspect.signature} ({cause})"
        with self.lock:
            if self._joined(suspect, form):
                return
            name = folder.reserve(signature if suspect.names_its_cause else f"{suspect.kind} {cause}")
            self.tally.settle(suspect, name, form)
        try:
            written = texts(folder.files_of(name))
        except Exception as failure:
            written = filing.bare(small.best, self._bear(failure, f"{folder.path / name} has no more than a repro"))
        facts = {"outcome": suspect.kind, "signature": signature, "ops": small.best.size.calls}
        facts |= {"minimal": small.is_minimal, "flaky": is_flaky, "known_as": form.hazards}
        folder.file(name, written | {"original": suspect.script}, facts)
        self.listener.notify(f"found {folder.path / name}: {suspect.kind}, {signature}")
