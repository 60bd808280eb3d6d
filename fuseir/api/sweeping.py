"""The public function for `fuseir sweep`."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

from fuseir.api.calls import RELEASES, SOURCES, Caller, Execute, Kind, Source, as_meant, public, selections_of
from fuseir.records import Progress
from fuseir.sweeps import Sweep
from fuseir.workflows.options import Probing


def _is_words(value: Any) -> bool:
    return isinstance(value, str | list | tuple) and all(isinstance(word, str) and "\0" not in word for word in value)


_WORDS: Kind = "a string or a list of them", _is_words
_BASELINE: Kind = (
    "a Sweep, or the path of its JSON",
    lambda value: isinstance(value, Sweep) or (isinstance(value, str | os.PathLike) and RELEASES[1](value)),
)


@public(paths=SOURCES, gpu=_WORDS, options=_WORDS, baseline=_BASELINE)
def sweep(
    paths: Source | Sequence[Source],
    versions: str | Sequence[str],
    *,
    on: str | None = None,
    options: str | Sequence[str] = (),
    baseline: Sweep | str | os.PathLike[str] | None = None,
    threshold: float = 10,
    execute: Execute = False,
    jobs: int | None = None,
    fresh: bool = False,
    api: str = "auto",
    gpu: str | Sequence[str] | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Sweep:
    """Try every fusion in some folders, files, texts or Fusions in each release, and say what differs."""
    from fuseir.workflows.sweep import sweeping

    selections = selections_of(paths, execute)
    listed = os.fspath(versions) if isinstance(versions, str | os.PathLike) else ",".join(map(os.fspath, versions))
    models = gpu if isinstance(gpu, str | None) else ",".join(gpu)
    probing = as_meant(Probing(api, models, timeout, memory, executor, on, None, sanitize))
    variants = [options] if isinstance(options, str) else options
    caller, asked = Caller(progress), sweeping.Sweeping(listed, variants, baseline, threshold, jobs, fresh)
    found = sweeping.sweep(selections, asked, probing, caller)
    sweeping.require_conclusion(found, selections)
    return found._replace(diagnostics=caller.said)
