"""Probes one release for a bisection: installs it, runs the fusion or the command, and journals the result."""

from __future__ import annotations

import contextlib
import platform
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuseir.diagnostics import FuseirError
from fuseir.probe.classify import SKIP_CODE, lacks_api
from fuseir.probe.device import Device
from fuseir.probe.journal import Journal, digest, nvfuser_settings
from fuseir.probe.outcome import Outcome
from fuseir.probe.programs import file_state, programs_in
from fuseir.probe.runner import Closed, Limits, Runner
from fuseir.releases.cache import Notify
from fuseir.releases.install import obtain
from fuseir.releases.release import Release, own_release
from fuseir.releases.spec import Choice
from fuseir.releases.uv import stop_uv
from fuseir.version import __version__
from fuseir.workflows.bisect.history import Candidate, Probe
from fuseir.workflows.bisect.verdicts import Regress

if TYPE_CHECKING:
    from fuseir.probe.trial import Trial

TIMED_RUNS = 3
"""Each in a process of its own, since times vary more between processes than within one."""


def candidate(choice: Choice) -> Candidate:
    found = own_release(choice) if isinstance(choice, Path) else choice
    return Candidate(found.name, found.version, found.date, found.commit)


class Prober:
    """`subject` is a fusion, or a line for the shell. `files` are those that the user's results depend on."""

    def __init__(
        self,
        choices: Sequence[Choice],
        subject: Trial | str,
        regress: Regress,
        device: Device,
        limits: Limits,
        journal: Journal,
        notify: Notify,
        files: Sequence[Path] = (),
    ) -> None:
        self._choices, self._subject, self._regress = choices, subject, regress
        self._device, self._limits, self._journal, self._notify = device, limits, journal, notify
        self._lock = threading.Lock()
        self._runners: set[Runner] = set()
        self._closed = False
        if isinstance(subject, str):
            files = [*files, *programs_in(subject)]
        measured = regress if regress in ("mismatch", "slower") else None
        host = platform.node() if device.kind == "gpu" else None
        self._setting = digest(
            __version__, device, host, limits, measured, nvfuser_settings(), list(map(file_state, files))
        )

    def __call__(self, index: int) -> Probe:
        try:
            release = obtain(self._choices[index], self._notify)
            scripts = self._scripts(release)
        except FuseirError as failure:
            if failure.diagnostic.code not in ("install-failed", "unsupported-op", "unsupported-dtype"):
                raise
            return Probe(Outcome("unavailable", message=failure.diagnostic.message))
        key = digest(self._setting, release.name, release.label, release.stamp, scripts)
        if entry := self._journal.get(key):
            with contextlib.suppress(KeyError, TypeError):
                return Probe(Outcome.from_json(entry["outcome"]), release.commit, entry["api"], resumed=True)
        with self._runner(release) as runner:
            outcome, api = self._run(runner)
        # Other obstacles, such as a full disk, may be gone by the next run.
        if outcome.kind != "unavailable" or outcome.exit_code == SKIP_CODE or lacks_api(outcome):
            self._journal.put(key, {"outcome": outcome.to_json(), "api": api})
        return Probe(outcome, release.commit, api)

    def close(self) -> None:
        """Ends the probes and installs that are under way."""
        with self._lock:
            self._closed = True
            runners = list(self._runners)
        stop_uv()
        for runner in runners:
            runner.close()

    def _scripts(self, release: Release) -> Any:
        subject = self._subject
        return (subject, Path.cwd()) if isinstance(subject, str) else subject.scripts(release, self._device)

    def _run(self, runner: Runner) -> tuple[Outcome, str | None]:
        if isinstance(self._subject, str):
            return _run_command(runner, self._subject), None
        timed = self._regress == "slower"
        outcome, api, _ = self._subject.run(runner, compare=self._regress == "mismatch", timed=timed)
        while timed and outcome.kind == "ok" and len(outcome.milliseconds) < TIMED_RUNS:
            again = self._subject.run(runner, timed=True).outcome
            outcome = replace(again, milliseconds=outcome.milliseconds + again.milliseconds)
        return outcome, api

    @contextlib.contextmanager
    def _runner(self, release: Release) -> Iterator[Runner]:
        with Runner(release, self._device, self._limits) as runner:
            with self._lock:
                if self._closed:
                    raise Closed
                self._runners.add(runner)
            try:
                yield runner
            finally:
                with self._lock:
                    self._runners.discard(runner)


def _run_command(runner: Runner, line: str) -> Outcome:
    outcome = runner.run_command(["/bin/sh", "-c", line], env={"FUSEIR_RELEASE": runner.release.name})
    if outcome.kind == "error" and (outcome.exit_code or 0) >= 128:
        message = f"the command exited {outcome.exit_code} in {runner.release.name}, and from 128 up that means stop"
        raise FuseirError("bisect-stopped", message)
    return outcome
