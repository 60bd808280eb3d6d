import sys
from pathlib import Path
from typing import Any

import typer

from fuseir.commands import options, writing
from fuseir.commands.options import argument, option
from fuseir.diagnostics import FuseirError
from fuseir.files import refuse_to_overwrite
from fuseir.report.sweep import FORMS, form_for, written
from fuseir.report.terminal import Terminal, is_coloured
from fuseir.workflows.options import Executing, Probing, Selection
from fuseir.workflows.placement import scheduled

FormChoice: Any = options.choice(FORMS)

_USUAL = Probing()
_PATHS = "Folders, dumps, logs, scripts, archives and fuseir's JSON. `-` is standard input."
_VERSIONS = "One release, a range or a list. Each may be the path of a Python."
_OPTIONS = "Also try each fusion with these variables, such as NVFUSER_DISABLE=resize_scheduler. Repeat it for others."
_MODELS = "The GPUs that `--on compile` or `--on cpu` models, as for `run`, with commas between. The default is H100."
_BASELINE = "The JSON of an earlier sweep. Exit 1 only for what it does not have."
_FORM = "The form of the report. The default follows the ending of -o, and is else a table."


def sweep(
    *,
    paths: list[str] = argument("PATH...", _PATHS, ...),
    versions: str = option("--versions A..B|A,B,C", _VERSIONS, ...),
    on: options.DeviceChoice | None = option("--on", "Where to run. The default is `compile`."),
    variants: list[str] | None = option("--options NAME=VALUE", _OPTIONS),
    baseline: Path | None = option("--baseline FILE", _BASELINE),
    threshold: float = option("--threshold PERCENT", "The least change of time on a GPU that counts as slower.", 10),
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    fresh: options.Fresh = False,
    form: FormChoice | None = option("--format", _FORM),
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    api: options.Api = "auto",
    gpu: str | None = option("--gpu MODEL,...", _MODELS, panel=options.RUNNING),
    sanitize: options.Sanitize = False,
    timeout: options.Timeout = _USUAL.timeout,
    memory: options.Memory = _USUAL.memory,
    executing: Executing,
) -> None:
    """Try many fusions in several releases, and report what broke, was fixed or changed.

    Example: fuseir sweep fusions/ --versions 0.2.35,latest
    """
    from fuseir.workflows.sweep import sweeping
    from fuseir.workflows.sweep.files import require_no_input

    if as_json and form not in (None, "json"):
        raise FuseirError("bad-usage", f"--json and --format {form} ask for different reports")
    refuse_to_overwrite(output, baseline)
    require_no_input(output, paths)
    selections = [Selection(path, executing=executing) for path in paths]
    probing = Probing(api, gpu, timeout, memory, on=on, sanitize=sanitize)
    with Terminal() as terminal, scheduled(probing, scheduler, jobs, terminal) as (probing, jobs):
        asked = sweeping.Sweeping(versions, variants or (), baseline, threshold, jobs, fresh)
        found = sweeping.sweep(selections, asked, probing, terminal)
    form = "json" if as_json else form or form_for(output)
    writing.write(written(found, form, coloured=output is None and is_coloured(sys.stdout)), output)
    sweeping.require_conclusion(found, selections)
    raise typer.Exit(1 if found.findings else 0)
