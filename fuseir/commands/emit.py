from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.report.terminal import Terminal
from fuseir.workflows.loading import load
from fuseir.workflows.options import Selection


def emit(
    *,
    api: options.Api = "auto",
    nvfuser: str | None = option("--nvfuser RELEASE", "Write for this release's API and spelling. Installs nothing."),
    output: options.OutputPath = None,
    selection: Selection,
) -> None:
    """Write a script that defines the fusion and runs it, with only torch and nvFuser.

    Example: fuseir emit model.log --segment 2 -o repro.py
    """
    fusion, source, _ = load(selection, Terminal())
    writing.write_fusion(fusion, source, "script", output, api=api, release=nvfuser)
