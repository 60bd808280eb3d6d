from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fuseir.commands import errors, loading, options, running, writing
from fuseir.commands.guard import load_guarded
from fuseir.diagnostics import FuseirError, note, warning
from fuseir.files import write_atomically
from fuseir.report.terminal import say

if TYPE_CHECKING:
    from fuseir.probe.device import Device
    from fuseir.probe.outcome import Outcome
    from fuseir.probe.runner import Limits
    from fuseir.probe.trial import Trial


class On(str, Enum):
    torch = "torch"
    compile = "compile"
    gpu = "gpu"


def _on_torch(loaded: loading.Loaded, save: Path | None, as_json: bool) -> None:
    from fuseir.analysis.reference.compare import depends_on_chance
    from fuseir.analysis.reference.inputs import save_results
    from fuseir.analysis.reference.interpreter import evaluate

    fusion, _ = loading.prepare(loaded.fusion, loaded.source)
    if loaded.tensors is None and fusion.inputs:
        say(
            [
                note(
                    "random-inputs",
                    "the input values are random, from a fixed seed; give your own with --inputs FILE.pt",
                )
            ]
        )
    if any(depends_on_chance(fusion)):
        say(
            [
                note(
                    "random-outputs",
                    "some outputs depend on chance, and torch does not draw the numbers that nvFuser does",
                )
            ]
        )
    with errors.located_in(loaded.source):
        outputs, inputs_after = evaluate(fusion, loaded.tensors)
    if save is not None:
        save_results(save, outputs, inputs_after)
    names = [output.value.name for output in fusion.outputs if output.into is None]
    described = [
        {
            "name": name,
            "shape": list(getattr(value, "shape", ())),
            "dtype": str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch."),
        }
        for name, value in zip(names, outputs, strict=True)
    ]
    if as_json:
        writing.write_json(
            {"outcome": "ok", "signature": None, "segments": [], "device": "torch", "outputs": described}
        )
        return
    lines = [f"  {entry['name']} {entry['dtype']}{entry['shape']}" for entry in described]
    lines += [f"  {value.name} into {into}" for value, into, _ in fusion.outputs if into is not None]
    writing.write("\n".join(["ok on torch", *lines, ""]), None)


def _can_compare(trial: "Trial", source: str) -> bool:
    try:
        trial.reference()
    except FuseirError as failure:
        found = failure.diagnostic
        say([warning("not-compared", f"the results are not compared with torch: {found.message}", found.line)], source)
        return False
    return True


def _report(outcome: "Outcome", facts: dict[str, Any], as_json: bool) -> None:
    from fuseir.report.run import outcome_text

    if as_json:
        writing.write_json({**outcome.to_json(), **facts})
    else:
        writing.write(outcome_text(outcome, facts["nvfuser"], facts["compared"]), None)
    if outcome.kind == "unavailable":
        raise FuseirError("unavailable", outcome.message)
    if outcome.failed:
        raise typer.Exit(1)


def _on_nvfuser(
    load: Callable[[], "Trial"],
    source: str,
    spelling: str | None,
    device: "Device",
    limits: "Limits",
    saves: tuple[Path | None, Path | None],
    as_json: bool,
) -> None:
    from fuseir.probe.device import require_device
    from fuseir.probe.outcome import Outcome
    from fuseir.probe.runner import Runner
    from fuseir.releases.install import obtain
    from fuseir.releases.release import installed_release
    from fuseir.releases.spec import choose

    save, cuda_folder = saves
    try:
        require_device(device)
    except FuseirError as failure:
        outcome = Outcome("unavailable", message=failure.diagnostic.message, device=str(device))
        if as_json:
            writing.write_json(outcome.to_json())
        raise
    choice = choose(spelling, running.tell)
    # The file is read while torch loads, unless a fault in it should spare the user a download.
    trial = None if isinstance(choice, Path) or installed_release(choice.name) else load()
    release = obtain(choice, running.progress)
    with Runner(release, device, limits) as runner:
        runner.warm()
        trial = trial or load()
        compare = device.kind == "gpu" and _can_compare(trial, source)
        with errors.located_in(source):
            outcome, api, results = trial.run(
                runner, compare=compare, keep_results=save is not None, kernels=cuda_folder is not None
            )
    if save is not None and results is not None:
        from fuseir.analysis.reference.inputs import save_results

        save_results(save, *results)
    if cuda_folder is not None:
        cuda_folder.mkdir(parents=True, exist_ok=True)
        for name, text in outcome.kernels:
            write_atomically(cuda_folder / name, text)
        say([note("saved-cuda", f"kernels written to {cuda_folder}: {len(outcome.kernels)}")])
    name = f"{release.label} in {release.name}" if release.stamp else release.name
    _report(outcome, {"nvfuser": name, "commit": release.commit, "api": api, "compared": compare}, as_json)


def run(
    *,
    on: Annotated[
        On | None,
        typer.Option(help="Where to run it. The default is `torch`, or `compile` if an option asks for nvFuser."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Save the outputs and the inputs afterwards, as a .pt file.")
    ] = None,
    save_cuda: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save the CUDA source of each kernel here.")
    ] = None,
    as_json: options.AsJson = False,
    nvfuser: running.Nvfuser = None,
    api: options.Api = options.ApiChoice.auto,
    probing: running.Probing,
    selection: options.Selection,
) -> None:
    """Evaluate a fusion with torch, compile it with real nvFuser and no GPU, or run it on a GPU.

    Example: fuseir run model.log --on compile --nvfuser 0.2.26
    """
    writing.refuse_to_overwrite(save, selection.file, selection.inputs)
    wants_nvfuser = any(option is not None for option in (nvfuser, probing.gpu, save_cuda))
    on = on or (On.compile if wants_nvfuser else On.torch)
    if on is On.torch:
        if wants_nvfuser:
            raise FuseirError("bad-usage", "--nvfuser, --gpu and --save-cuda go with `--on compile` or `--on gpu`")
        _on_torch(load_guarded(selection, needs_layout=False), save, as_json)
        return
    from fuseir.probe.device import choose_device

    if on is On.compile and save is not None:
        raise FuseirError("bad-usage", "`--on compile` computes no values to save: use `--on torch` or `--on gpu`")
    device, limits = choose_device(on.value, probing.gpu), probing.limits()

    def load() -> "Trial":
        return running.trial(load_guarded(selection, needs_layout=True), api)

    _on_nvfuser(load, errors.source_name(selection.file), nvfuser, device, limits, (save, save_cuda), as_json)
