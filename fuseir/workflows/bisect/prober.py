"""Tries the subject of a bisection in one release after another."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.probe.devices.device import Device
from fuseir.probe.job import Job, Limits, host_of, nvfuser_settings
from fuseir.probe.journal import digest
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.records import Boundary, Progress
from fuseir.releases.release import Release, own_release
from fuseir.releases.spec import Choice
from fuseir.workflows.bisect.behaviour import Question
from fuseir.workflows.bisect.evidence import Evidence, gather
from fuseir.workflows.bisect.history import History, Probe, search_history
from fuseir.workflows.diff_releases import diff_releases
from fuseir.workflows.options import Listener

_TIMED_RUNS = 3


class Prober(NamedTuple):
    """Installs releases and tries the fusion, or else the command, in each."""

    probes: Probes
    device: Device
    limits: Limits
    trial: Trial | None
    command: str | None
    regress: str
    file_states: list[str | None]
    listener: Listener

    @property
    def compares(self) -> bool:
        return self.regress == "mismatch" and self.device.has_values

    def search(self, choices: Sequence[Choice], question: Question, jobs: int, everything: bool) -> History:
        def show(history: History, index: int) -> None:
            probed = history.probed(index)
            detail = f", {probed.detail}" if probed.detail else ""
            resumed = " (from the journal)" if probed.resumed else ""
            message = f"{probed.release}: {probed.result_text}{detail}{resumed}"
            self.listener.progress(Progress(message, len(history.probes)))

        candidates = [own_release(choice) if isinstance(choice, Path) else choice for choice in choices]
        try:
            with self.probes.threads(jobs) as threads:
                return search_history(
                    candidates, lambda index: self.probe(choices[index]), question, threads, jobs, everything, show
                )
        except KeyboardInterrupt:
            self.listener.tell(note("interrupted", "interrupted; run the same command to go on from here"))
            raise

    def probe(self, choice: Choice) -> Probe:
        if not isinstance(choice, Path) and (refusal := self.device.refusal(choice)):
            return Probe(Outcome("unavailable", message=refusal, device=str(self.device)))
        try:
            release = self.probes.obtain(choice)
            job = self._job(release)
        except FuseirError as failure:
            if failure.diagnostic.code not in ("install-failed", "unsupported-op", "unsupported-dtype"):
                raise
            return Probe(Outcome("unavailable", message=failure.diagnostic.message))
        outcome = self.probes.outcome(job, lambda: self._former_key(release, job))
        if self.command is not None and outcome.kind == "error" and (outcome.exit_code or 0) >= 128:
            self.probes.forget(job)
            message = f"the command exited {outcome.exit_code} in {release.name}, and from 128 up that means stop"
            raise FuseirError("bisect-stopped", message)
        return Probe(outcome, release.commit)

    def _job(self, release: Release) -> Job:
        if self.trial is None:
            job = self.probes.job(release, self.device, self.limits, digest(self.file_states, Path.cwd()))
            return job._replace(command=self.command).with_env(FUSEIR_RELEASE=release.name)
        job = self.trial.job(self.probes.job(release, self.device, self.limits), release, self.compares)
        return job._replace(timed_runs=_TIMED_RUNS if self.regress == "slower" else 0)

    def _former_key(self, release: Release, job: Job) -> str:
        measured = self.regress if self.regress in ("mismatch", "slower") else None
        setting = (self.device, host_of(self.device), self.limits, measured, nvfuser_settings(), self.file_states)
        subject = dict(job.scripts) or (self.command, Path.cwd())
        return digest(digest("0.1.0", *setting), release.name, release.label, release.stamp, subject)

    def with_diff(self, change: Boundary, *choices: Choice) -> Boundary:
        assert self.trial is not None
        try:
            releases = list(map(self.probes.obtain, choices))
            found = diff_releases(self.trial, releases, self.device, self.limits, self.probes, self.compares)
            return change._replace(diff=found)
        except FuseirError as failure:
            self.listener.tell(warning(failure.diagnostic.code, f"no diff: {failure.diagnostic.message}"))
            return change

    def evidence(self, release: Release, outcome: Outcome, jobs: int) -> Evidence:
        """What a release does on the way to the outcome that it had."""
        job = self._job(release)._replace(timed_runs=0)
        try:
            return gather(self.probes, job, release, self.trial, outcome, self.listener, jobs)
        except FuseirError as failure:
            message = f"the commits are ranked with no blame from {release.name}: {failure.diagnostic.message}"
            self.listener.tell(warning(failure.diagnostic.code, message))
            return Evidence(signature=outcome.signature)
