from pathlib import Path
from typing import Annotated

import typer

from fuseir.commands import options, writing
from fuseir.diagnostics import FuseirError, first_error, note
from fuseir.files import refuse_to_overwrite, write_atomically
from fuseir.report.terminal import Terminal, say
from fuseir.workflows.options import Probing, Selection


def run(
    *,
    on: Annotated[
        options.PlaceChoice | None,
        typer.Option(help="Where to run it. The default is `torch`, or `compile` if an option asks for nvFuser."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Save the outputs and the inputs afterwards, as a .pt file.")
    ] = None,
    save_cuda: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save the CUDA source of each kernel here.")
    ] = None,
    as_json: options.AsJson = False,
    nvfuser: options.Nvfuser = None,
    probing: Probing,
    selection: Selection,
) -> None:
    """Evaluate a fusion with torch, compile it with real nvFuser and no GPU, or run it on a GPU.

    Example: fuseir run model.log --on compile --nvfuser 0.2.26
    """
    from fuseir.report.run import run_text
    from fuseir.workflows import run as workflow

    refuse_to_overwrite(save, selection.file, selection.inputs)
    found = workflow.run(selection, probing, Terminal(), on, nvfuser, save_cuda is not None, save is not None)
    obstacle = first_error(found.diagnostics)
    if save is not None and found.results is not None:
        from fuseir.analysis.reference.inputs import saved

        write_atomically(save, saved(found.results._asdict()))
    if save_cuda is not None and not obstacle:
        save_cuda.mkdir(parents=True, exist_ok=True)
        for name, text in found.cuda:
            write_atomically(save_cuda / name, text)
        say([note("saved-cuda", f"kernels written to {save_cuda}: {len(found.cuda)}")])
    if as_json:
        writing.write_json(found.details)
    elif not obstacle:
        writing.write(run_text(found), None)
    if found.outcome == "unavailable":
        raise FuseirError.of(obstacle) if obstacle else FuseirError("unavailable", found.message)
    if found.outcome != "ok":
        raise typer.Exit(1)
