"""One whole bisection: from the user's options to its record."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.probe.devices.device import Device
from fuseir.probe.devices.gpu import has_gpu
from fuseir.probe.job import Job, Limits, host_of, nvfuser_settings
from fuseir.probe.journal import Journal, digest
from fuseir.probe.outcome import Outcome
from fuseir.probe.programs import file_state, programs_in
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.records import Bisection, Boundary, Progress
from fuseir.releases.install import download_megabytes, obtain, size_text
from fuseir.releases.release import Release, own_release, require_linux
from fuseir.releases.spec import Choice, choose_range, left_out
from fuseir.workflows.bisect.behaviour import Question
from fuseir.workflows.bisect.history import History, Probe, search_history
from fuseir.workflows.coverage import require_reference, say_by_chance
from fuseir.workflows.diff_releases import diff_releases
from fuseir.workflows.loading import load
from fuseir.workflows.options import Listener, Probing, Searching, Selection, located_in
from fuseir.workflows.placement import TO_CHECK_VALUES, as_asked, device_of, is_cpu, probes_run_here, with_values
from fuseir.workflows.replay import as_filed, other_hardware
from fuseir.workflows.room import require_room

_TIMED_RUNS = 3


def bisect(
    selection: Selection,
    versions: str,
    probing: Probing,
    searching: Searching,
    listener: Listener,
    regress: str = "error",
    threshold: float = 10,
    everything: bool = False,
    diff: bool = False,
) -> Bisection:
    """Find the releases among `versions` at which a fusion's behaviour, or a command's, changed."""
    _, command, jobs, fresh = searching
    probing = _placed(probing, regress, listener)
    device = device_of(probing)
    compare = regress == "mismatch" and device.has_values
    if diff and command is not None:
        raise FuseirError("bad-usage", "--diff needs a fusion, and --command has none")
    question, limits = _question(regress, threshold, searching), probing.limits()
    require_linux()
    trial = load(selection, listener).trial(probing.api, listener) if command is None else None
    if trial:
        probing = as_filed(probing, trial.fusion, selection.source, listener, release=False)
        device = device_of(probing)
        with located_in(selection.file):
            if is_cpu(device):
                require_room(trial.given, probing, compare)
            if compare:
                require_reference(trial, limits, listener)
                say_by_chance(trial.fusion, selection.source, listener)
    if regress == "mismatch" and not compare:
        message = f"only the outputs' shapes and dtypes are compared, and not their values: {TO_CHECK_VALUES}"
        listener.tell(note("shapes-only", message))
    choices, without_wheel = _choices(versions, listener)
    unlisted = left_out(choices, listener.tell) if "," in versions else []
    if regress == "slower" and jobs > 1:
        listener.tell(note("one-job", "times are measured one release at a time, whatever --jobs says"))
        jobs = 1
    files = [selection.inputs] if selection.inputs else []
    files += [] if command is None else [Path(selection.file), *programs_in(command)]
    journal = Journal.of("bisect", Path(selection.file).absolute(), command, device, fresh=fresh, say=listener.tell)
    with Probes(probing.executor, journal, listener.notify, listener.in_passing) as probes:
        probes.require(device)
        megabytes = download_megabytes(choice for choice in choices if not isinstance(choice, Path))
        download = f"; only those that are probed are installed, at most {size_text(megabytes)} to download"
        listener.notify(f"{len(choices)} releases{download if megabytes else ''}")
        prober = _Prober(probes, device, limits, trial, command, regress, list(map(file_state, files)), listener)
        history = prober.search(choices, question, jobs, everything)
        if command is not None or device.is_hardware:
            journal.discard()
        is_direct = trial is not None and (trial.api or trial.fusion.api) == "direct"
        found = history.record(without_wheel, is_direct, unlisted)._replace(on=str(probing.on), compared=compare)
        if diff:
            pairs = zip(found.changes, history.changes, strict=True)
            found = found._replace(
                changes=tuple(prober.with_diff(one, choices[a], choices[b]) for one, (a, b) in pairs)
            )
    if trial and device.is_hardware and found.tested:
        listener.say(other_hardware(trial.fusion, found.device), selection.source)
    is_rewritten = trial and trial.fusion.stage == "script" and regress == "error"
    if is_rewritten and not any(probe.outcome.failed for probe in history.probes.values()):
        message = "each probe ran the fusion as fuseir writes it; --command 'python FILE' runs the script itself"
        listener.tell(note("rewritten-script", message))
    return found


def require_conclusion(found: Bisection) -> None:
    """Raise unless enough releases were tested for a lack of changes to mean anything."""
    if len(found.tested) < 2:
        raise FuseirError("untestable", f"only {len(found.tested)} of the releases could be tested")


def _placed(probing: Probing, regress: str, listener: Listener) -> Probing:
    """The options with the device that the question needs."""
    if regress == "mismatch":
        return with_values(probing, "--regress mismatch needs values", listener)
    probing = probing._replace(on=as_asked(probing).on or ("gpu" if regress == "slower" else "compile"))
    if regress == "slower":
        why = "only a GPU has times, and how long a kernel takes on the CPU says nothing of them"
        if not device_of(probing).is_hardware:
            raise FuseirError("bad-usage", f"--regress slower needs `--on gpu`: {why}")
        if probes_run_here(probing) and not has_gpu():
            raise FuseirError("no-gpu", f"--regress slower needs a GPU, and this machine has none: {why}")
    return probing


def _question(regress: str, threshold: float, searching: Searching) -> Question:
    for flag, value in (("--match", searching.match), ("--command", searching.command)):
        if value is not None and regress != "error":
            raise FuseirError("bad-usage", f"{flag} goes with `--regress error` only")
        if value is not None and not value.strip():
            raise FuseirError("bad-usage", f"{flag} is empty")
    if not 0 <= threshold < float("inf"):
        raise FuseirError("bad-usage", "--threshold must be 0 or more")
    return Question(regress, searching.pattern(), threshold / 100, by_exit_code=searching.command is not None)


def _choices(versions: str, listener: Listener) -> tuple[list[Choice], list[str]]:
    """What can be installed, and the names of the builds that have no wheel."""
    chosen = choose_range(versions, listener.tell)
    installable = [choice for choice in chosen if isinstance(choice, Path) or choice.pythons]
    if len(installable) < 2:
        raise FuseirError("bad-release", f"a bisection needs two releases, and {versions!r} holds {len(installable)}")
    return installable, [choice.name for choice in chosen if choice not in installable]


class _Prober(NamedTuple):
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
                    candidates, lambda index: self._probe(choices[index]), question, threads, jobs, everything, show
                )
        except KeyboardInterrupt:
            self.listener.tell(note("interrupted", "interrupted; run the same command to go on from here"))
            raise

    def _probe(self, choice: Choice) -> Probe:
        if not isinstance(choice, Path) and (refusal := self.device.refusal(choice)):
            return Probe(Outcome("unavailable", message=refusal, device=str(self.device)))
        try:
            release = obtain(choice, self.listener.notify)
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
            releases = list(map(obtain, choices))
            found = diff_releases(self.trial, releases, self.device, self.limits, self.probes, self.compares)
            return change._replace(diff=found)
        except FuseirError as failure:
            self.listener.tell(warning(failure.diagnostic.code, f"no diff: {failure.diagnostic.message}"))
            return change
