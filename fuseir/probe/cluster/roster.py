"""What a client knows of the workers, and which of them is to get a job. It does no I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.probe.cluster.messages import Survey
from fuseir.probe.pool import MOST_IDLE
from fuseir.words import in_bytes

PATIENCE_SECONDS = 10
"""How long, in all, jobs wait for the workers that have their release while others are idle. Then those install it."""
BYTES_FOR_TORCH = 1e9
"""Dask pauses or kills a worker near its memory limit, and torch alone can take most of this."""


class Need(NamedTuple):
    """What a task asks of a worker."""

    release: str | None = None
    device: str = ""
    gpu: str | None = None
    torch: bool = False
    """It computes a reference in the worker's own process."""
    files: bool = False
    """It depends on the client's files."""


@dataclass(eq=False)
class Worker:
    address: str
    threads: int
    memory_limit: int = 0
    is_paused: bool = False
    survey: Survey | None = None
    """None until it has answered."""
    fault: FuseirError | None = None
    """Why it can take no task at all."""
    failures: dict[Need, FuseirError] = field(default_factory=dict)
    busy: int = 0
    warm: list[str | None] = field(default_factory=list)
    """The releases of its last jobs."""

    def objection(self, need: Need) -> FuseirError | None:
        if known := self.fault or self.failures.get(need):
            return known
        if need.gpu and self.survey and self.survey.gpu != need.gpu:
            return FuseirError("no-gpu", f"it has no {need.gpu}")
        if need.torch and 0 < self.memory_limit < BYTES_FOR_TORCH:
            limit = f"its memory limit of {in_bytes(self.memory_limit)} is too low to compare values with torch"
            return FuseirError("worker-memory", f"{limit}: start it with `--memory-limit 0`")
        return None


class Roster:
    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        self._sent: set[tuple[str, str | None]] = set()
        """Each cache with each release that it has got, or is getting, since the survey."""
        self._waited: dict[str | None, float] = {}

    def ready(self, need: Need) -> list[Worker]:
        return [one for one in self.workers.values() if one.survey and not one.is_paused and not one.objection(need)]

    def has(self, worker: Worker, release: str | None) -> bool:
        assert worker.survey
        is_installable = release is not None and "/" not in release
        return not is_installable or release in worker.survey.installed or (worker.survey.cache, release) in self._sent

    def choose(self, need: Need, waited: float = 0) -> Worker | None:
        """The best worker with a free thread, or None to wait. `waited` is the time since the task last asked."""
        ready = self.ready(need)
        free = [one for one in ready if one.busy < one.threads]
        if holders := [one for one in free if self.has(one, need.release)]:
            return min(holders, key=lambda one: (need.release not in one.warm, one.busy / one.threads, len(one.warm)))
        if free and any(self.has(one, need.release) for one in ready):
            self._waited[need.release] = self._waited.get(need.release, 0) + waited
            if self._waited[need.release] < PATIENCE_SECONDS:
                return None
        return min(free, key=lambda one: (one.busy / one.threads, len(one.warm)), default=None)

    def take(self, worker: Worker, need: Need) -> None:
        assert worker.survey
        worker.busy += 1
        self._sent.add((worker.survey.cache, need.release))
        worker.warm = [*(other for other in worker.warm if other != need.release), need.release][-MOST_IDLE:]

    def threads_by_gpu(self) -> Sequence[tuple[str, int]]:
        """The most first."""
        threads: Counter[str] = Counter()
        for worker in self.workers.values():
            if worker.survey and worker.survey.gpu:
                threads[worker.survey.gpu] += worker.threads
        return sorted(threads.items(), key=lambda pair: (-pair[1], pair[0]))
