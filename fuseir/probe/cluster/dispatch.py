"""Sends each task to a worker that suits it, and again to another if that one is lost."""

import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from pathlib import Path
from typing import Any, TypeVar

from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.probe.cluster import worker as remote
from fuseir.probe.cluster.connection import Connection
from fuseir.probe.cluster.messages import Again, Premises, own_code, sealed
from fuseir.probe.cluster.roster import Need, Roster, Worker
from fuseir.probe.devices.device import Device
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.programs import file_state, programs_in
from fuseir.probe.runner import Closed
from fuseir.releases.catalog import Build
from fuseir.releases.release import Release
from fuseir.words import clipped

Result = TypeVar("Result")
MOST_LOSSES = 10
"""A job under which so many workers die is what kills them, and would go on to end the whole cluster."""
SILENT_WORKER_SECONDS = 60
SILENT_SCHEDULER_SECONDS = 20
_MOST_FAILURES = 3
"""A release that so many workers can't install is not tried on the rest."""
_STEP_SECONDS = 0.1
_LISTING_SECONDS = 0.5
_QUIET_SECONDS = 2
_SURVEY_SECONDS = 5
"""How long the workers that have answered wait for the others, before the cluster's GPUs are judged by them."""
_WORKERS_OWN = {
    *("install-failed", "unknown-release", "no-uv", "cache-unwritable", "cache-damaged", "cache-version"),
    *("no-compiler", "device-build-failed", "no-cuda-headers", "no-gpu", "cannot-write", "bad-python"),
    *("worker-files", "worker-version"),
}
"""Errors that another worker may not have."""


class Cluster(Executor):
    """The workers of a scheduler, for any number of threads. Whichever of those is waiting keeps the roster current.

    It stands where an executor does, and takes only the tasks below. Each ends with Closed once `stop` is set.
    """

    def __init__(self, connection: Connection, tell: Callable[[Diagnostic], None]) -> None:
        self._connection, self._tell = connection, tell
        self.breakdown: FuseirError | None = None
        """Why it takes no more tasks."""
        self._roster = Roster()
        self._changed = threading.Condition()
        self._listing: Future[dict[str, dict[str, Any]]] | None = None
        self._asked = float("-inf")
        self._heartbeats: dict[str, tuple[float, float]] = {}
        """Each worker's last, by the scheduler's clock and by ours."""
        self._surveys: dict[Worker, Future[bytes]] = {}
        self._said: set[Diagnostic] = set()
        self._lacks: dict[str, float] = {}
        """Since when workers have been lacking in each way."""
        self._served: set[Need] = set()
        self._gpus: list[str | None] = []
        """Empty until the model is settled."""

    def threads(self) -> int:
        """How many tasks it can run at once. Waits for the first worker."""
        self._survey()
        with self._changed:
            return max(1, sum(one.threads for one in self._roster.workers.values() if not one.fault))

    def gpu(self) -> str | None:
        """The one model that jobs for a GPU run on, since outcomes and times of different ones don't compare."""
        if not self._gpus:
            self._survey()
        with self._changed:
            if not self._gpus:
                models = [model for model, _ in self._roster.threads_by_gpu()]
                self._gpus.append(models[0] if models else None)
                if models[1:]:
                    message = f"only the workers with {models[0]} run jobs for a GPU, and none with {models[1]}"
                    self._say(warning("worker-unused", message))
            return self._gpus[0]

    def install(self, build: Build, stop: threading.Event) -> Release:
        """Have a worker get a release, and describe it. Its paths are that worker's."""
        # Once the jobs are known to need a GPU, a worker with none has no use for it.
        return self._call(Need(build.name, gpu=self._gpus[0] if self._gpus else None), stop, remote.install, build)

    def detail(self, release: str | None, device: Device, stop: threading.Event) -> str:
        return self._call(Need(release, str(device)), stop, remote.detail, release, device)

    def run(self, job: Job, stamp: str, stop: threading.Event) -> Outcome:
        """`stamp` is that of the job's release."""
        premises = Premises(stamp)
        if job.command is not None:
            states = ((str(path), file_state(path)) for path in programs_in(job.command))
            premises = Premises(stamp, str(Path.cwd()), tuple((name, state) for name, state in states if state))
            message = "the command runs on the workers. Its programs are checked, and its other files taken to be there"
            with self._changed:
                self._say(note("shared-files", message))
        gpu = self.gpu() if job.device.is_hardware else None
        need = Need(job.release, str(job.device), gpu, bool(job.reference and not job.heat), job.command is not None)
        try:
            return self._call(need, stop, remote.run, job, premises)
        except FuseirError as failure:
            if failure.diagnostic.code != "install-failed":
                raise
            return Outcome("unavailable", message=failure.diagnostic.message, device=str(job.device))

    def _call(self, need: Need, stop: threading.Event, function: Callable[..., Result], *arguments: object) -> Result:
        request, losses = _request(function, *arguments), 0
        while losses < MOST_LOSSES:
            worker = self._reserve(need, stop)
            try:
                answer = self._answer(worker, request, stop)
                if isinstance(answer, FuseirError) and answer.diagnostic.code in _WORKERS_OWN:
                    with self._changed:
                        worker.failures[need] = answer
                    continue
            finally:
                with self._changed:
                    worker.busy -= 1
                    self._changed.notify_all()
            if isinstance(answer, FuseirError):
                raise _on(worker, answer)
            if not isinstance(answer, Again):
                self._served.add(need)
                return answer  # type: ignore[no-any-return]
            losses += 1
        message = f"{losses} workers died under one probe, the last at {worker.address}. Their logs may say why"
        advice = "if they ran out of memory, raise Dask's `--memory-limit`"
        raise self._broken_by(FuseirError("worker-lost", f"{message}: {advice}"))

    def _broken_by(self, failure: FuseirError) -> FuseirError:
        self.breakdown = self.breakdown or failure
        return self.breakdown

    def _answer(self, worker: Worker, request: bytes, stop: threading.Event) -> Any:
        future = self._connection.send(request, worker.address)
        try:
            while not wait([future], _STEP_SECONDS).done:
                with self._changed:
                    self._keep_up(stop)
                    if self._roster.workers.get(worker.address) is not worker:
                        break
            answer = self._opened(future) if future.done() else Again()
        finally:
            future.cancel()
        if isinstance(answer, Again):
            with self._changed:
                self._keep_up(stop)
                # It may be about to leave, and would lose the job again.
                worker.is_paused = True
                self._say(note("worker-lost", f"lost the worker at {worker.address}; its probes run again"))
        return answer

    def _opened(self, future: Future[bytes]) -> Any:
        failure = None if future.cancelled() else future.exception()
        if future.cancelled() or type(failure).__name__ in ("KilledWorker", "NoValidWorkerError", "NoWorkerError"):
            return Again()
        if failure is None:
            return pickle.loads(future.result())
        if not self._connection.is_open:
            raise self._broken_by(self._connection.lost())
        if isinstance(failure, ImportError | AttributeError) and "fuseir" in str(failure):
            has = "no fuseir" if getattr(failure, "name", None) == "fuseir" else "another fuseir"
            return FuseirError("worker-version", f"it has {has}, and needs the same as here, {own_code()}")
        return FuseirError("worker-failed", f"{type(failure).__name__}: {clipped(str(failure), 500)}")

    def _reserve(self, need: Need, stop: threading.Event) -> Worker:
        began = last = time.monotonic()
        with self._changed:
            while True:
                self._keep_up(stop)
                last, waited = time.monotonic(), time.monotonic() - last
                is_had = any(self._roster.has(one, need.release) for one in self._roster.ready(need))
                failed = [one for one in self._roster.workers.values() if need in one.failures]
                if len(failed) >= _MOST_FAILURES and not is_had:
                    raise _on(failed[0], failed[0].failures[need])
                # One that has yet to answer may have the release.
                is_early = not is_had and self._surveys and last - began < _SURVEY_SECONDS
                if not is_early and (worker := self._roster.choose(need, waited)):
                    break
                self._mind_lack(need)
                self._changed.wait(_STEP_SECONDS)
            self._say_objections(need)
            if not self._roster.has(worker, need.release):
                self._say(note("worker-installs", f"workers install {need.release}"))
            self._roster.take(worker, need)
            return worker

    def _survey(self) -> None:
        """Wait until there is a worker, and the others have had time to say what they have."""
        began, never = time.monotonic(), threading.Event()
        with self._changed:
            while True:
                self._keep_up(never)
                waited = time.monotonic() - began
                if self._roster.ready(Need()) and (not self._surveys or waited > _SURVEY_SECONDS):
                    return
                self._mind_lack(Need())
                self._changed.wait(_STEP_SECONDS / 5)

    def _mind_lack(self, need: Need) -> None:
        """Raise if every worker objects to what none has ever done, and say so if there is none to wait for."""
        if self._roster.ready(need):
            return
        workers = list(self._roster.workers.values())
        # A worker that lacks only a little says most about what to do.
        workers.sort(key=lambda one: one.fault is not None)
        objections = [(one, why) for one in workers if (why := one.objection(need))]
        if not workers:
            lack, patience = "no workers", _QUIET_SECONDS
        elif len(objections) < len(workers):
            lack, patience = "only workers that are paused, starting or busy with other work", _SURVEY_SECONDS
        elif tried := [pair for pair in objections if need in pair[0].failures]:
            raise _on(*tried[0])
        elif need in self._served or need.gpu:
            # Those that could do it may be restarting.
            lack, patience = f"no worker that will do ({_on(*objections[0])})", _QUIET_SECONDS
        else:
            raise _on(*objections[0])
        if time.monotonic() - self._lacks.setdefault(lack, time.monotonic()) > patience:
            message = f"the scheduler at {self._connection.address} has {lack}; waiting for one. Ctrl-C ends the wait"
            self._say(warning("no-workers", message))

    def _say_objections(self, need: Need) -> None:
        for worker in self._roster.workers.values():
            # That some have no GPU is as their owner meant it.
            if (why := worker.objection(need)) and why.diagnostic.code != "no-gpu" and why.diagnostic not in self._said:
                self._said.add(why.diagnostic)
                self._say(warning("worker-unused", f"{_on(worker, why)}. The other workers stand in"))

    def _keep_up(self, stop: threading.Event) -> None:
        """Take in what the scheduler and new workers have answered, and ask again if it is time."""
        if stop.is_set():
            raise Closed
        if self.breakdown:
            raise FuseirError.of(self.breakdown.diagnostic)
        if not self._connection.is_open:
            raise self._broken_by(self._connection.lost())
        if self._listing is None:
            if time.monotonic() - self._asked > _LISTING_SECONDS:
                self._listing, self._asked = self._connection.workers(), time.monotonic()
        elif self._listing.done():
            if self._listing.cancelled() or self._listing.exception():
                raise self._broken_by(self._connection.lost())
            self._enrol(self._listing.result())
            self._listing = None
        elif time.monotonic() - self._asked > SILENT_SCHEDULER_SECONDS:
            raise self._broken_by(self._connection.lost(f"has not answered for {SILENT_SCHEDULER_SECONDS} s"))
        for worker in [worker for worker, future in self._surveys.items() if future.done()]:
            answer = self._opened(self._surveys.pop(worker))
            if isinstance(answer, Again):
                del self._roster.workers[worker.address]
            elif isinstance(answer, FuseirError):
                worker.fault = answer
            else:
                worker.survey = answer
                # The next lack of workers is news again.
                self._said = {one for one in self._said if one.code != "no-workers"}
                self._lacks.clear()

    def _enrol(self, listed: dict[str, dict[str, Any]]) -> None:
        workers = self._roster.workers
        listed = {address: facts for address, facts in listed.items() if self._is_heard(address, facts["last_seen"])}
        for address in workers.keys() - listed.keys():
            if survey := self._surveys.pop(workers.pop(address), None):
                survey.cancel()
        for address, facts in listed.items():
            if address not in workers:
                workers[address] = Worker(address, facts["nthreads"], facts["memory_limit"] or 0)
                self._surveys[workers[address]] = self._connection.send(_request(remote.survey), address)
            workers[address].is_paused = facts["status"] != "running"

    def _is_heard(self, address: str, last_seen: float) -> bool:
        """A host that loses its power closes no connection, and Dask takes minutes to give it up."""
        if address not in self._heartbeats or self._heartbeats[address][0] != last_seen:
            self._heartbeats[address] = last_seen, time.monotonic()
        return time.monotonic() - self._heartbeats[address][1] < SILENT_WORKER_SECONDS

    def _say(self, found: Diagnostic) -> None:
        if found not in self._said:
            self._said.add(found)
            self._tell(found)


def _request(function: Callable[..., Any], *arguments: object) -> bytes:
    return sealed(remote.answer, own_code(), sealed(function, *arguments))


def _on(worker: Worker, failure: FuseirError) -> FuseirError:
    return FuseirError(failure.diagnostic.code, f"on the worker at {worker.address}: {failure.diagnostic.message}")
