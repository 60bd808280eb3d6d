"""Runs one fusion: on torch, or in a real release of nvFuser."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, NamedTuple

from fuseir.diagnostics import Diagnostic, FuseirError, first_error, note, warning
from fuseir.records import Evaluation, Progress, Run
from fuseir.workflows.loading import Loaded, load
from fuseir.workflows.options import Listener, Probing, Selection, located_in, open_release
from fuseir.workflows.placement import as_asked, device_of, is_cpu, with_values

if TYPE_CHECKING:
    from fuseir.analysis.sizes import Sized
    from fuseir.probe.job import Extra, Job
    from fuseir.probe.service import Probes
    from fuseir.probe.trial import Trial
    from fuseir.releases.release import Release


def run(
    selection: Selection, probing: Probing, listener: Listener, keep_cuda: bool = False, needs_results: bool = False
) -> Run:
    """Run a fusion on torch or a device. The default is torch, unless an option asks for nvFuser."""
    wants_nvfuser = probing.nvfuser is not None or probing.gpu is not None or keep_cuda
    if wants_nvfuser and needs_results:
        probing = with_values(probing, "--save needs values", listener)
    on = as_asked(probing).on or ("compile" if wants_nvfuser else "torch")
    listener.progress(Progress(f"running on {on}", probes=0))
    if on == "torch":
        if wants_nvfuser:
            raise FuseirError("bad-usage", "--nvfuser, --gpu and --save-cuda go with `--on compile`, `cpu` or `gpu`")
        return _on_torch(load_guarded(selection, listener, needs_layout=False), listener)

    from fuseir.analysis.replay import numbered
    from fuseir.probe.outcome import Outcome
    from fuseir.probe.service import Probes
    from fuseir.workflows.coverage import by_chance
    from fuseir.workflows.replay import other_hardware

    probing = probing._replace(on=on)
    device = device_of(probing)
    probing.limits()  # Bad ones are refused before anything is read or installed.
    if needs_results and not device.has_values:
        raise FuseirError("bad-usage", f"`--on {on}` computes no values to save: use `--on torch`, `cpu` or `gpu`")

    with Probes(probing.executor, notify=listener.notify, progress=listener.in_passing) as probes:
        try:
            probes.require(device)
        except FuseirError as failure:
            why = failure.diagnostic
            details = Outcome("unavailable", message=why.message, device=str(device)).to_json()
            return Run("unavailable", str(device), message=why.message, details=details, diagnostics=(why,))
        trial, release, job, compare = set_up(selection, probing, probes, listener)
        device = job.device
        wanted: dict[Extra, bool] = {"kernels": keep_cuda, "results": device.has_values}
        job = job._replace(keep=tuple(extra for extra in wanted if wanted[extra]))
        waiting = listener.waiting(f"running nvFuser on the {device}") if is_cpu(device) else contextlib.nullcontext()
        with located_in(selection.file), waiting:
            outcome = probes.outcome(trial.job(job, release, compare))
    from fuseir.analysis.reference.inputs import restored

    if device.is_hardware and outcome.kind != "unavailable":
        listener.say(other_hardware(trial.fusion, outcome.device), selection.source)
    if outcome.stage != "define" and outcome.failed and len(trial.calls) > 1:
        message = f"the failure is in {numbered(trial.calls, outcome.call)}"
        listener.say([note("failed-call", message, trial.calls[outcome.call].call.line)], selection.source)
    fits = not any(replay.misfit for replay in trial.calls)
    facts: dict[str, Any] = {"nvfuser": release.title, "commit": release.commit, "api": outcome.api}
    has_finished = outcome.kind in ("ok", "mismatch")
    names = [output.value.name for output in trial.fusion.outputs]
    unchecked = [] if not (device.has_values and has_finished) else by_chance(trial.fusion) if compare else names
    facts["compared"] = compare and fits and has_finished and not (unchecked and set(unchecked) == set(names))
    facts |= {"shapes_compared": fits and has_finished, "not_compared": tuple(unchecked)}
    return Run(
        outcome.kind,
        outcome.device,
        outcome.signature,
        outcome.message,
        outcome.outputs,
        outcome.segments,
        **facts,
        results=Evaluation(**restored(outcome.results)) if outcome.results else None,
        cuda=outcome.kernels,
        details={**outcome.to_json(), **facts},
    )


class Setting(NamedTuple):
    """What it takes to try one fusion in one release."""

    trial: Trial
    release: Release
    blank: Job
    """For `trial.job` to fill in."""
    compare: bool
    """Whether its values can be compared with torch's."""


def set_up(
    selection: Selection, probing: Probing, probes: Probes, listener: Listener, for_heats: bool = False
) -> Setting:
    """Load a fusion, settle its release and the model of its GPU, and start to load that release.

    `for_heats` spares a real GPU the reference on the CPU, since a heat computes its own.
    """
    from fuseir.analysis.check.acceptance import require_accepted
    from fuseir.workflows.coverage import can_compare
    from fuseir.workflows.replay import as_filed
    from fuseir.workflows.room import require_room

    trial = load_guarded(selection, listener, needs_layout=True).trial(probing.api, listener)
    if is_cpu(device_of(probing)):
        with located_in(selection.file):
            require_room(trial.given, probing)
    probing = as_filed(probing, trial.fusion, selection.source, listener)
    device, release, limits = device_of(probing), open_release(probing.nvfuser, listener, probes), probing.limits()
    with located_in(selection.file):
        require_accepted(trial.fusion, release.apis)
    probes.warm(job := probes.job(release, device, limits))
    if for_heats and device.is_hardware:
        return Setting(trial, release, job, True)
    return Setting(trial, release, job, device.has_values and can_compare(trial, limits, selection.source, listener))


def _on_torch(loaded: Loaded, listener: Listener) -> Run:
    from fuseir.analysis.reference.compare import depends_on_chance
    from fuseir.analysis.reference.interpreter import evaluate

    fusion, _ = given = loaded.prepared(listener)
    if loaded.tensors is None and fusion.inputs:
        message = "the input values are random, from a fixed seed; give your own with --inputs FILE.pt"
        listener.tell(note("random-inputs", message))
    if any(depends_on_chance(fusion)):
        message = "some outputs depend on chance, and torch does not draw the numbers that nvFuser does"
        listener.tell(note("random-outputs", message))
    with located_in(loaded.source):
        results = evaluate(fusion, loaded.tensors)
        if len(fusion.executions) > 1:
            _evaluate_later_calls(given, loaded.source, listener)
    outputs = tuple(
        (tuple(getattr(x, "shape", ())), str(getattr(x, "dtype", type(x).__name__)).removeprefix("torch."))
        for x in results.outputs
    )
    names = [output.value.name for output in fusion.outputs if output.into is None]
    listed = [
        {"name": name, "shape": list(shape), "dtype": dtype}
        for name, (shape, dtype) in zip(names, outputs, strict=True)
    ]
    updates = tuple((value.name, into) for value, into, _ in fusion.outputs if into is not None)
    details = {"outcome": "ok", "signature": None, "segments": [], "device": "torch", "outputs": listed}
    return Run("ok", "torch", outputs=outputs, results=results, updates=updates, details=details)


def _evaluate_later_calls(given: Sized, source: str, listener: Listener) -> None:
    from fuseir.analysis.reference.interpreter import evaluate
    from fuseir.analysis.replay import numbered, replays

    calls = replays(given)
    for at, (call, _, own, misfit) in list(enumerate(calls))[1:]:
        message = f"{numbered(calls, at)} does not fit the fusion: {misfit}"
        if own is None:
            raise FuseirError("input-mismatch", message, call.line)
        listener.say([warning("call-misfit", message, call.line)] if misfit else [], source)
        evaluate(own.fusion, seed=at)
    message = f"the script's {len(given.fusion.executions):,} calls all evaluate; the outputs are those of the first"
    listener.say([note("several-calls", message)], source)


def load_guarded(selection: Selection, listener: Listener, needs_layout: bool) -> Loaded:
    """Load a fusion and check its inputs, apart from their devices and gradients, which a run does not keep.

    A mismatch in `--inputs` stops the run. One in strides only warns where torch does the work, and any in a script's
    own inputs only warns, since it may be what the script reproduces.
    """
    from fuseir.analysis.guard.mismatches import LAYOUT_CODES, fusion_mismatches

    loaded = load(selection, listener)
    given = [one._replace(device=None) for one in loaded.fusion.examples if one is not None]
    if not given or len(given) != len(loaded.fusion.examples):
        return loaded
    with located_in(loaded.source):
        found = fusion_mismatches(loaded.fusion._replace(examples=()), given)

    def stops(one: Diagnostic) -> bool:
        return (selection.inputs or selection.tensors) is not None and (needs_layout or one.code not in LAYOUT_CODES)

    found = [one for one in found if one.severity == "error" or (one.severity == "warning" and needs_layout)]
    found = [one if stops(one) else one._replace(severity="warning") for one in found]
    listener.say(found, loaded.source)
    if first_error(found):
        raise FuseirError("input-mismatch", f"the inputs in {selection.inputs or 'the list'} do not fit the fusion")
    return loaded
