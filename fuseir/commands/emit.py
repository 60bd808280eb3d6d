from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.report.terminal import Terminal
from fuseir.workflows.loading import load
from fuseir.workflows.options import Selection


def emit(
    *,
    format: options.Format = "script",
    api: options.Api = "auto",
    nvfuser: str | None = option("--nvfuser RELEASE", "Write for this release's API and spelling. Installs nothing."),
    output: options.OutputPath = None,
    selection: Selection,
) -> None:
    """Write the fusion as a script that needs only torch and nvFuser, as a test, or as eager PyTorch.

    Example: fuseir emit model.log --segment 2 -o repro.py
    """
    fusion, source, tensors = load(selection, Terminal())
    values = {"tensors": tensors, "tensors_file": selection.inputs if selection.segment is None else None}
    writing.write_fusion(fusion, source, format, output, api=api, release=nvfuser, **values)
