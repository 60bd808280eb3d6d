from pathlib import Path
from typing import Annotated

import typer

from fuseir.commands import options, writing
from fuseir.files import refuse_to_overwrite
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Probing, Selection


def reduce(
    *,
    on: Annotated[
        options.DeviceChoice | None,
        typer.Option(help="Where to run. The default is `compile`. Wrong results need `gpu`."),
    ] = None,
    match: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Of several failures, keep the one that matches.")
    ] = None,
    command: Annotated[
        str | None,
        typer.Option(
            metavar="LINE",
            help="Your own test. It gets a script's path in place of {}, or last. "
            "A smaller script is kept if the test ends as it does for FILE.",
        ),
    ] = None,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Also find the nvFuser options that make the failure go away.")
    ] = False,
    jobs: options.Jobs = 1,
    fresh: options.Fresh = False,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    report: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write the Markdown report here, not beside the script.")
    ] = None,
    nvfuser: options.Nvfuser = None,
    probing: Probing,
    selection: Selection,
) -> None:
    """Shrink a failing fusion to the smallest script that fails the same way.

    Example: fuseir reduce repro.py --nvfuser 0.2.22 -o small.py
    """
    from fuseir.report.reduce import reduction_json, reduction_markdown, summary
    from fuseir.workflows.reduce import reduction
    from fuseir.workflows.reduce.files import is_rewritable

    refuse_to_overwrite(output, selection.file, selection.inputs)
    terminal = Terminal()
    try:
        found = reduction.reduce(
            selection,
            probing,
            terminal,
            on=on,
            nvfuser=nvfuser,
            match=match,
            command=command,
            ablate=ablate,
            jobs=jobs,
            fresh=fresh,
            output=output,
            report=report,
        )
    finally:
        terminal.end_line()
    writing.write(reduction_markdown(found, command), found.files.report)
    terminal.notify(f"reduced {summary(found)}; the report is in {found.files.report}")
    if not is_rewritable(output) and not (as_json and output is None):
        writing.write(found.script, output)
    if as_json:
        writing.write_json(reduction_json(found))
