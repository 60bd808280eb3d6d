import os
import sys

import typer

from fuseir.commands import options, writing
from fuseir.diagnostics import FuseirError, first_error
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Probing, Selection, located_in
from fuseir.workflows.placement import scheduled

_WHERE = (
    "Run one fusion here, and draw nvFuser's stages of it. `cpu` and `gpu` also check the values. "
    "The default is no run, or with --nvfuser or --gpu, `compile`."
)


def view(
    output: options.OutputPath = None,
    *,
    on: options.DeviceChoice | None = options.option("--on", _WHERE),
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    nvfuser: options.Nvfuser = None,
    sanitize: options.Sanitize = False,
    probing: Probing,
    selection: Selection,
) -> None:
    """Draw the fusions as one HTML page that works offline, with each cut's reason, each pass's changes and the blame.

    Example: fuseir view model.log -o model.html
    """
    from fuseir.report.page import to_page
    from fuseir.workflows import view as workflow

    if output is None and sys.stdout.isatty():
        raise FuseirError("bad-usage", "name the page to write, as in -o page.html")
    with Terminal() as terminal, scheduled(probing, scheduler, jobs, terminal) as (probing, jobs):
        found = workflow.view(selection, probing._replace(on=on, nvfuser=nvfuser, sanitize=sanitize), terminal, jobs)
    with located_in(selection.file):
        writing.write(to_page(found, os.path.basename(selection.source)), output)
    if found.failure:
        raise found.failure
    if first_error(found.unread):
        raise typer.Exit(2)
