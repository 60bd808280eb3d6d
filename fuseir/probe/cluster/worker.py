"""What runs in a worker of the cluster. All its threads, and all clients, share one pool."""

import contextlib
import os
import pickle
import platform
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.probe.cluster.messages import Again, Premises, Survey, own_code
from fuseir.probe.devices.device import Device
from fuseir.probe.devices.gpu import gpu_model
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.pool import Pool
from fuseir.probe.programs import file_state
from fuseir.probe.runner import Closed
from fuseir.releases.cache import cache_root
from fuseir.releases.catalog import Build
from fuseir.releases.install import obtain
from fuseir.releases.release import Release, installed_names, own_release, require_linux
from fuseir.releases.uv import stop_uv

_WATCH_SECONDS = 0.2
_WARM_SECONDS = 120
"""How long the releases stay loaded after the last job."""
_DYING_SECONDS = 1
"""Whatever ends a worker may reach its probes first. After so long it has reached the worker too."""
_STOPPED = re.compile(
    r"killed from outside|watches probes died|^(cannot run|nvFuser does not load|no usable GPU)|fails the self-check"
)
_ENDING_SIGNALS = re.compile(r"SIG(TERM|HUP|INT)\b|KeyboardInterrupt|exit status (129|130|137|143)")


def answer(code: str, request: bytes) -> bytes:
    """Make a sealed call for a client whose fuseir is `code`. Every version must keep this name and its arguments."""
    try:
        if code != own_code():
            raise FuseirError("worker-version", f"it has fuseir {own_code()}, and this is {code}")
        return pickle.dumps(pickle.loads(request))
    except FuseirError as failure:
        return pickle.dumps(failure)
    except Closed:
        return pickle.dumps(Again())


def survey() -> Survey:
    require_linux()
    return Survey(f"{platform.node()}:{cache_root()}", frozenset(installed_names()), gpu_model())


def install(build: Build) -> Release:
    with _Shift.joined():
        return obtain(build)


def detail(release: str | None, device: Device) -> str:
    with _Shift.joined() as shift:
        return device.detail(shift.pool.suited(release, device))


def run(job: Job, premises: Premises) -> Outcome:
    if job.release is not None:
        job.device.require()
    if job.command is not None:
        job = _in_clients_folder(job, premises)
    with _Shift.joined() as shift:
        if premises.stamp and job.release:
            _require_same_build(shift.pool, job.release, premises.stamp)
        if "FUSEIR_THREADS" not in os.environ:
            job = job.with_env(FUSEIR_THREADS=str(shift.share_of_cores()))
        if _was_stopped(outcome := shift.pool.run(job)):
            time.sleep(_DYING_SECONDS)
            if _was_stopped(outcome := shift.pool.run(job)):
                time.sleep(_DYING_SECONDS)
        return outcome


def _was_stopped(outcome: Outcome) -> bool:
    """Whether a signal from outside may be all that is wrong, as when a batch system ends a worker's processes."""
    if outcome.kind == "unavailable" and _STOPPED.search(outcome.message):
        return True
    return bool(_ENDING_SIGNALS.match(outcome.signature or "")) or any(map(_was_stopped, outcome.entrants))


def _in_clients_folder(job: Job, premises: Premises) -> Job:
    """A program that is missing here would fail, and pass for a failure of the release or the fusion."""
    folder = Path(premises.folder) if os.path.isdir(premises.folder) else Path.cwd()
    for name, state in premises.programs:
        if file_state(folder / name) != state:
            path = Path(premises.folder, name)
            raise FuseirError("worker-files", f"--command runs {path}, which is missing or different there")
    # The folder stays out of the line, where `{}` has a meaning.
    line = f'cd "$FUSEIR_FOLDER" || exit 126; {job.command}'
    return job._replace(command=line).with_env(FUSEIR_FOLDER=str(folder))


def _require_same_build(pool: Pool, python: str, stamp: str) -> None:
    if python not in pool.releases or pool.releases[python].stamp != stamp:
        try:
            release = own_release(Path(python))
        except FuseirError as failure:
            raise FuseirError("worker-files", f"{failure}. A Python that is given by its path must be there") from None
        if release.stamp != stamp:
            raise FuseirError("worker-files", f"{python} has another build of nvFuser there than here")
        pool.releases[python] = release


class _Shift:
    """A pool and the tasks that use it. Dask can't stop a task that runs, so a thread watches for cancelled ones."""

    _current: "_Shift | None" = None
    _lock = threading.Lock()

    def __init__(self) -> None:
        self.pool = Pool()
        self._tasks: dict[object, Any] = {}
        """The worker of each, by its key."""
        self._last_used = time.monotonic()
        threading.Thread(target=self._watch, daemon=True).start()

    @classmethod
    @contextlib.contextmanager
    def joined(cls) -> Iterator["_Shift"]:
        from distributed import get_worker

        worker = get_worker()
        key = worker.get_current_task()
        with cls._lock:
            shift = cls._current = cls._current or cls()
            shift._tasks[key] = worker
        try:
            yield shift
        except FuseirError:
            # Such as an install that was stopped for another client's sake.
            if shift.pool.is_closed:
                raise Closed from None
            raise
        finally:
            with cls._lock:
                del shift._tasks[key]
                shift._last_used = time.monotonic()

    def share_of_cores(self) -> int:
        """A worker has a core for each of its threads, and the host's others are for other workers."""
        with self._lock:
            threads: int = next(iter(self._tasks.values())).state.nthreads
            return max(1, min(threads, len(os.sched_getaffinity(0))) // len(self._tasks))

    def _watch(self) -> None:
        while not self._is_over():
            time.sleep(_WATCH_SECONDS)
        self.pool.close()
        if _Shift._current is None:
            stop_uv()

    def _is_over(self) -> bool:
        with self._lock:
            wanted = [_is_wanted(key, worker) for key, worker in self._tasks.items()]
            is_idle = not wanted and time.monotonic() - self._last_used > _WARM_SECONDS
            # Closing the pool ends all its probes, so new jobs get another while those that are wanted finish.
            if (is_idle or not all(wanted)) and _Shift._current is self:
                _Shift._current = None
            return _Shift._current is not self and not any(wanted)


def _is_wanted(key: object, worker: Any) -> bool:
    task = worker.state.tasks.get(key)
    return task is not None and task.state != "cancelled" and worker.status.name not in ("closing", "closed")
