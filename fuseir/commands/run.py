from pathlib import Path

import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import first_error, note, unavailable
from fuseir.files import write_atomically
from fuseir.report.terminal import Terminal, say
from fuseir.workflows.options import Probing, Selection

_WHERE = (
    "Where to run it. The default is `torch`, or `compile` if an option asks for nvFuser. "
    "With --save as well it is `gpu`, or with no GPU `cpu`."
)


def run(
    *,
    on: options.PlaceChoice | None = option("--on", _WHERE),
    save: Path | None = option("--save PATH", "Save the outputs and the inputs afterwards, as a .pt file."),
    save_cuda: Path | None = option("--save-cuda FOLDER", "Save the CUDA source of each kernel here."),
    as_json: options.AsJson = False,
    nvfuser: options.Nvfuser = None,
    sanitize: options.Sanitize = False,
    probing: Probing,
    selection: Selection,
) -> None:
    """Evaluate a fusion with torch, or have real nvFuser compile it, run it on the CPU or run it on a GPU.

    Example: fuseir run model.log --on cpu --nvfuser 0.2.26
    """
    from fuseir.report.run import run_text
    from fuseir.workflows import run as workflow

    probing = probing._replace(on=on, nvfuser=nvfuser, sanitize=sanitize)
    with Terminal() as terminal:
        found = workflow.run(selection, probing, terminal, save_cuda is not None, save is not None)
    obstacle = first_error(found.diagnostics)
    if save is not None and found.results is not None:
        from fuseir.analysis.reference.inputs import saved

        write_atomically(save, saved(found.results._asdict()))
    if save_cuda is not None and not obstacle:
        save_cuda.mkdir(parents=True, exist_ok=True)
        for name, text in found.cuda:
            write_atomically(save_cuda / name, text)
        say([note("saved-cuda", f"kernels written to {save_cuda}: {len(found.cuda)}")])
    writing.write_report(as_json, found.details, "" if obstacle else run_text(found))
    if found.outcome == "unavailable":
        raise unavailable(found.diagnostics, found.message)
    if found.outcome != "ok":
        raise typer.Exit(1)
