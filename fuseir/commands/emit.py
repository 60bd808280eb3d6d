from typing import Annotated

import typer

from fuseir.commands import options, writing
from fuseir.files import refuse_to_overwrite
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Selection


def emit(
    *,
    api: options.Api = "auto",
    nvfuser: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="Write for this release's API and spelling. Installs nothing.")
    ] = None,
    output: options.OutputPath = None,
    selection: Selection,
) -> None:
    """Write a script that defines the fusion and runs it, with only torch and nvFuser.

    Example: fuseir emit model.log --segment 2 -o repro.py
    """
    from fuseir.workflows.loading import load

    refuse_to_overwrite(output, selection.file, selection.inputs)
    writing.write_fusion(load(selection, Terminal()).fusion, selection.source, "script", output, api, nvfuser)
