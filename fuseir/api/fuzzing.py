"""The public function for `fuseir fuzz`."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path

from fuseir.api.calls import INDEX, PATH, SOURCES, Caller, Execute, Source, as_meant, public, selections_of
from fuseir.fuzzings import Fuzzing
from fuseir.records import Progress
from fuseir.workflows.options import HANG_SECONDS, Probing


@public(folder=PATH, paths=SOURCES, count=INDEX)
def fuzz(
    folder: str | os.PathLike[str],
    paths: Source | Sequence[Source] = (),
    *,
    on: str | None = None,
    nvfuser: str | None = None,
    seconds: float | None = None,
    count: int | None = None,
    seed: int = 0,
    execute: Execute = False,
    jobs: int | None = None,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = HANG_SECONDS,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Fuzzing:
    """Make fusions, or mutate those in `paths`, and file each distinct bug in `folder`."""
    from fuseir.report.fuzz import write_up
    from fuseir.workflows.fuzz import fuzzing

    probing = as_meant(Probing(api, gpu, timeout, memory, executor, on, nvfuser, sanitize))
    caller, effort = Caller(progress), fuzzing.Effort(seconds, count, int(seed), jobs)
    found = fuzzing.fuzz(selections_of(paths, execute), Path(folder), probing, effort, write_up, caller)
    return found._replace(diagnostics=caller.said)
