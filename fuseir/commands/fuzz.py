from pathlib import Path

import typer

from fuseir.commands import options, writing
from fuseir.commands.options import argument, option
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import HANG_SECONDS, Executing, Probing, Selection
from fuseir.workflows.placement import scheduled

_PATHS = "Folders, logs, scripts and captures whose fusions are to be mutated. With none, it makes its own."
_FOLDER = "Where the findings go. A folder from an earlier run is gone on with."
_SECONDS = "How long to go on. The default is 600, or with --count no limit."
_JOBS = "How many probes to run at once. The default is one for each core up to 16, or a cluster's threads."


def fuzz(
    paths: list[str] | None = argument("[PATH]...", _PATHS),
    *,
    folder: Path = option("-o --output FOLDER", _FOLDER, ...),
    on: options.DeviceChoice | None = option("--on", "Where to run. The default is `gpu`, or with no GPU `cpu`."),
    seconds: float | None = option("--seconds N", _SECONDS),
    count: int | None = option("--count N", "Try only the first N fusions of the seed."),
    seed: int = option("--seed N", "The same seed makes the same fusions.", 0),
    jobs: int | None = option("--jobs -j", _JOBS, min=1),
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    nvfuser: options.Nvfuser = None,
    sanitize: options.Sanitize = False,
    api: options.Api = "auto",
    gpu: options.GpuModel = None,
    timeout: options.Timeout = HANG_SECONDS,
    memory: options.Memory = Probing._field_defaults["memory"],
    executing: Executing,
) -> None:
    """Make fusions, or mutate yours, and file each distinct bug with a repro, a test and a report.

    Example: fuseir fuzz --nvfuser 0.2.36 --seconds 600 -o bugs
    """
    from fuseir.report.fuzz import fuzzing_json, fuzzing_text, write_up
    from fuseir.workflows.fuzz import fuzzing

    probing = Probing(api, gpu, timeout, memory, None, on, nvfuser, sanitize)
    selections = [Selection(path, executing=executing) for path in paths or ()]
    with Terminal() as terminal, scheduled(probing, scheduler, jobs, terminal, usual_jobs=0) as (probing, jobs):
        effort = fuzzing.Effort(seconds, count, seed, jobs)
        found = fuzzing.fuzz(selections, folder, probing, effort, write_up, terminal)
    writing.write_report(as_json, fuzzing_json(found), fuzzing_text(found))
    raise typer.Exit(1 if found.findings or found.unexamined else 0)
