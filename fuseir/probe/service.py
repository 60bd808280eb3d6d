"""The probe service: a job goes in and its outcome comes out, from the cache, the journal or an executor."""

from __future__ import annotations

import contextlib
import functools
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from fuseir.diagnostics import FuseirError
from fuseir.probe.classify import SKIP_CODE, lacks_api
from fuseir.probe.devices.device import Device
from fuseir.probe.executors import cluster_of, is_local
from fuseir.probe.job import Job, Limits, nvfuser_settings
from fuseir.probe.journal import Journal
from fuseir.probe.outcome import Outcome
from fuseir.probe.pool import Pool
from fuseir.probe.runner import Closed
from fuseir.probe.signature import renewed
from fuseir.probe.verdict import judged
from fuseir.releases.cache import Notify, quiet
from fuseir.releases.install import obtain
from fuseir.releases.release import Release, installed_release, require_linux
from fuseir.releases.spec import Choice


class Probes:
    """Runs each distinct job once. Threads may share it. With no executor, a job runs in the thread that asks."""

    def __init__(
        self,
        executor: Executor | None = None,
        journal: Journal | None = None,
        notify: Notify = quiet,
        progress: Notify = quiet,
    ) -> None:
        """`progress` hears, from the thread that runs a job in this process, of a kernel that takes long."""
        self.cluster = cluster_of(executor, lambda found: notify(found.message))
        self.executor, self.journal, self._notify = self.cluster or executor, journal, notify
        self.counts: Counter[str] = Counter()
        """Of the jobs that were `run` or `resumed` from the journal, and of those that were `unavailable`."""
        self._pool = Pool(progress)
        self._outcomes: dict[str, Outcome] = {}
        self._lock = threading.Lock()
        self._details: dict[tuple[str | None, Device], str] = {}
        self._closed = threading.Event()

    def __enter__(self) -> Probes:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self.close()
        # A search may have taken it for a probe that can't be made, and drawn a conclusion from that.
        if raised is None and self.cluster and self.cluster.breakdown:
            raise self.cluster.breakdown

    @property
    def total(self) -> int:
        return self.counts["run"] + self.counts["resumed"]

    def obtain(self, choice: Choice) -> Release:
        """A release, installed where the probes run. With a cluster its paths may be a worker's, and of no use here."""
        if self.cluster is None or isinstance(choice, Path):
            return obtain(choice, self._notify)
        return installed_release(choice.name) or self.cluster.install(choice, self._closed)

    def job(self, release: Release, device: Device, limits: Limits, context: str = "") -> Job:
        """A job with nothing to run yet: it has the release, the device, the limits and the user's nvFuser options."""
        name = release.name if release.version else None
        self._pool.releases[name] = release
        context = f"{release.label} {release.stamp} {context}{self._detail(name, device)}{self._whose(device)}"
        return Job(name, device, limits=limits, context=context).with_env(**nvfuser_settings())

    def _detail(self, release: str | None, device: Device) -> str:
        if self.cluster is None:
            return device.detail(self._pool.suited(release, device, self._notify))
        if device.has_own_wheels and (release, device) not in self._details:
            self._details[release, device] = self.cluster.detail(release, device, self._closed)
        return self._details.get((release, device), "")

    def _whose(self, device: Device) -> str:
        """Keeps the outcomes of other machines' hardware apart from those of this one, whose name is in the key."""
        if not device.is_hardware or is_local(self.executor):
            return ""
        return f" on workers with {self.cluster.gpu() if self.cluster else 'unknown GPUs'}"

    def require(self, device: Device) -> None:
        """Refuse a device that plainly can't work. An executor's workers may have what this machine lacks."""
        require_linux()
        if self.executor is None:
            device.require()
        elif self.cluster and device.is_hardware and self.cluster.gpu() is None:
            raise FuseirError("no-gpu", "no worker has a GPU. `--on cpu` runs the kernels without one.")

    def warm(self, job: Job) -> None:
        """Start to load the release for jobs like this one, and return at once."""
        if self.executor is None:
            with self._pool.runner(job.release, job.device, job.limits) as runner:
                runner.warm()

    def refusal(self, job: Job) -> str | None:
        """Why jobs like this one can't run in this process, such as a failed self-check. `outcome` asks by itself."""
        return self._pool.refusal(job)

    def run(self, job: Job) -> Outcome:
        """Run a job, past the cache and the counts."""
        if self.executor is None:
            return self._pool.run(job)
        if self.cluster:
            release = self._pool.releases.get(job.release)
            return self.cluster.run(job, release.stamp if release and job.release else "", self._closed)
        try:
            future = self.executor.submit(functools.partial(_run, self._pool, uuid.uuid4().hex), job)
        except RuntimeError as failure:
            raise FuseirError("bad-executor", f"the executor takes no jobs: {failure}") from None
        try:
            return future.result()
        except (BrokenExecutor, CancelledError) as failure:
            raise FuseirError(
                "bad-executor", f"the executor lost a job: {str(failure) or 'it was cancelled'}"
            ) from None

    def outcome(self, job: Job, former_key: Callable[[], str] | None = None) -> Outcome:
        """The job's outcome. `former_key` gives the name that it has in a journal which fuseir 0.1.0 wrote."""
        key = job.key()
        if key in self._outcomes:
            return self._outcomes[key]
        # Those keys tell no hardware from this machine's.
        former_key = None if job.device.is_hardware and not is_local(self.executor) else former_key
        outcome = self._resumed(key) or (former_key and self._resumed(former_key())) or self.run(job)
        # An older journal has outcomes whose shapes were not checked.
        outcome = judged(job, outcome)
        # Other obstacles, such as a full disk, may be gone by the next run.
        is_lasting = outcome.kind != "unavailable" or outcome.exit_code == SKIP_CODE or lacks_api(outcome)
        with self._lock:
            if self._closed.is_set():
                raise Closed
            if self.journal and is_lasting and not outcome.resumed:
                self.journal.put(key, {"outcome": outcome.to_json(), "api": outcome.api, "dump": outcome.dump})
            self._outcomes[key] = outcome
            self.counts["resumed" if outcome.resumed else "run"] += 1
            self.counts["unavailable"] += outcome.kind == "unavailable"
        return outcome

    def forget(self, job: Job) -> None:
        """Make the next search run a job again, whatever the journal has of it."""
        if self.journal:
            self.journal.put(job.key(), {})

    def _resumed(self, key: str) -> Outcome | None:
        if entry := self.journal and self.journal.get(key):
            with contextlib.suppress(KeyError, TypeError):
                outcome = Outcome.from_json(entry["outcome"])
                if signatures := renewed(outcome.signatures, outcome.message):
                    outcome = replace(outcome, signature=signatures[0], signatures=signatures)
                return replace(outcome, api=entry.get("api"), dump=entry.get("dump", ""), resumed=True)
        return None

    @contextlib.contextmanager
    def threads(self, count: int) -> Iterator[Executor]:
        """Threads from which a search asks for outcomes. An exception, such as Ctrl-C, closes the service."""
        from fuseir.releases.uv import stop_uv

        with ThreadPoolExecutor(count) as threads:
            try:
                yield threads
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                stop_uv()
                self.close()
                raise
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        """End the probes that run in this process or on a cluster."""
        with self._lock:
            self._closed.set()
        self._pool.close()


def _run(pool: Pool, _: str, job: Job) -> Outcome:
    """The second argument differs each time, for executors that would give equal calls one result."""
    return pool.run(job)
