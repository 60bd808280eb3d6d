"""The warm runners of one process, and the releases that they need."""

import contextlib
import functools
import os
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

from fuseir.diagnostics import FuseirError
from fuseir.probe.classify import OVER_MEMORY
from fuseir.probe.devices.device import Device
from fuseir.probe.job import Job, Limits
from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Closed, Runner
from fuseir.probe.self_check import failed_self_check
from fuseir.releases.cache import Notify, quiet
from fuseir.releases.install import obtain
from fuseir.releases.release import Release
from fuseir.releases.spec import choose

MOST_IDLE = 2
"""Each holds an imported torch, and a bisection visits many releases."""


def shell_release() -> Release:
    """Stands for the environment of a command that brings its own nvFuser: `python` stays what it is in the shell."""
    python = Path(shutil.which("python") or shutil.which("python3") or sys.executable)
    return Release(str(python), python, "", date.min, None, (), (), stamp="the user's own")


class Pool:
    """Runs jobs for any number of threads. Sent to another process, it becomes that process's own pool."""

    def __init__(self, progress: Notify = quiet) -> None:
        self._progress = progress
        self.releases: dict[str | None, Release] = {None: shell_release()}
        """By name. One that is missing is installed when a job asks for it."""
        self._suited: dict[tuple[Release, Device], Release] = {}
        self._runners: dict[tuple[object, ...], Runner] = {}
        self._busy: Counter[tuple[object, ...]] = Counter()
        self._lock = threading.Lock()
        self.is_closed = False

    def __reduce__(self) -> tuple[object, ...]:
        return _local_pool, ()

    def run(self, job: Job) -> Outcome:
        with self.runner(job.release, job.device, job.limits) as runner:
            name = f"{job.device}{job.device.detail(runner.release)}"
            if refusal := self._refusal(runner):
                return Outcome("unavailable", message=refusal, device=name)
            outcome = _varied(job, runner)
        if outcome.signature == OVER_MEMORY and self._fits_without_tensors(job):
            message = (
                f"{outcome.message}, which the tensors took: on the {job.device} they are in the host's memory. "
                "Raise --memory, or use --shape"
            )
            outcome = replace(outcome, kind="unavailable", signature=None, signatures=(), stage=None, message=message)
        return replace(outcome, device=name) if outcome.device == str(job.device) else outcome

    def refusal(self, job: Job) -> str | None:
        """Why the job's release can't run on its device, whatever the job."""
        with self.runner(job.release, job.device, job.limits) as runner:
            return self._refusal(runner)

    def _refusal(self, runner: Runner) -> str | None:
        return runner.device.refusal(runner.release) or failed_self_check(runner)

    def _fits_without_tensors(self, job: Job) -> bool:
        """Whether nvFuser keeps within the memory limit where the tensors take none of it, as on a GPU."""
        likeness = job.device.without_tensors()
        if likeness is None:
            return False
        control = job._replace(device=likeness, inputs=None, reference=None, keep=())
        return self.run(control).signature != OVER_MEMORY

    def suited(self, release: str | None, device: Device, notify: Notify = quiet) -> Release:
        """The form of a release that suits a device, or the plain one if that can't be installed."""
        if release not in self.releases:
            self.releases[release] = obtain(choose(release, lambda _: None))
        plain = self.releases[release]
        if (plain, device) not in self._suited:
            try:
                self._suited[plain, device] = device.suited(plain, notify)
            except FuseirError as failure:
                notify(f"{failure}; using the wheel that is installed")
                self._suited[plain, device] = plain
        return self._suited[plain, device]

    @contextlib.contextmanager
    def runner(self, release: str | None, device: Device, limits: Limits) -> Iterator[Runner]:
        suited = self.suited(release, device)
        key = (suited, device, limits.gigabytes)
        with self._lock:
            if self.is_closed:
                raise Closed
            # Putting it back in keeps the runners in the order of their last use.
            known = self._runners.pop(key) if key in self._runners else None
            runner = self._runners[key] = known or Runner(suited, device, limits, self._progress)
            self._busy[key] += 1
        try:
            yield runner
        finally:
            with self._lock:
                self._busy[key] -= 1
                idle = [other for other in self._runners if not self._busy[other]]
                stale = [self._runners.pop(other) for other in idle[:-MOST_IDLE]]
            for old in stale:
                old.close()

    def close(self) -> None:
        """End the probes that are under way, and let go of their tensors."""
        from fuseir.probe.perform import forget_expected

        forget_expected()
        with self._lock:
            self.is_closed = True
            runners = list(self._runners.values())
        for runner in runners:
            runner.close()


def _varied(job: Job, runner: Runner) -> Outcome:
    """The job's outcome or, if that is `ok`, the first that is not among the device's variations of it."""
    # What it imports takes a while, and a runner that was warmed loads torch meanwhile.
    from fuseir.probe.perform import perform

    outcome = perform(job, runner)
    is_one_script = job.command is None and job.heat is None
    variations = list(job.device.variations()) if is_one_script and outcome.kind == "ok" else []
    left = job.limits.seconds - outcome.seconds
    for done, (variables, remark) in enumerate(variations):
        # They share the time limit, and each takes about as long as the first run.
        if left < outcome.seconds:
            skipped = f"{len(variations) - done} of {len(variations)} further runs were left out, to keep to --timeout"
            return replace(outcome, message=f"{outcome.message}\n{skipped}".lstrip())
        other = perform(job.with_env(**variables), runner)
        if other.kind != "ok":
            return replace(other, message=f"{other.message}\n{remark}") if _is_finding(other) else other
        left -= other.seconds
    return outcome


def _is_finding(outcome: Outcome) -> bool:
    return outcome.failed and outcome.kind != "timeout"


@functools.cache
def _local_pool() -> Pool:
    return Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_local_pool.cache_clear)
