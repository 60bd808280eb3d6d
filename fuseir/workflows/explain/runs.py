"""Explains a fusion by having a release of nvFuser compile it, with its logs turned on."""

import contextlib
from collections.abc import Sequence

from fuseir.analysis.cuts import Segmentation, summaries
from fuseir.analysis.cuts.structure import origins_of
from fuseir.analysis.passes import passes_in
from fuseir.analysis.replay import numbered
from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.explanations import Explanation
from fuseir.ir import Fusion
from fuseir.ir.graph import pruned
from fuseir.probe.job import Job
from fuseir.probe.outcome import SEGMENTS_END, Outcome
from fuseir.probe.service import Probes
from fuseir.read.attempts import read_attempts
from fuseir.read.context import with_contexts
from fuseir.records import Progress
from fuseir.workflows.explain.narrowing import Narrowing
from fuseir.workflows.options import Listener, Probing, Question, Selection, located_in
from fuseir.workflows.placement import device_of
from fuseir.workflows.replay import other_hardware
from fuseir.workflows.run import Setting, set_up
from fuseir.workflows.stages import compilations_in, source_lines, with_segmenter_log, with_stage_dumps


def explain_run(
    selection: Selection, probing: Probing, listener: Listener, question: Question, jobs: int
) -> Explanation:
    if probing.on == "cpu" and not question.needs_kernels:
        # Segments follow from the model of the GPU alone.
        probing = probing._replace(on="compile", sanitize=False)
    listener.progress(Progress(f"explaining on {probing.on}", probes=0))
    with Probes(probing.executor, notify=listener.notify, progress=listener.in_passing) as probes:
        try:
            probes.require(device := device_of(probing))
        except FuseirError as failure:
            why = failure.diagnostic
            return Explanation("unavailable", message=why.message, device=str(device), diagnostics=(why,))
        setting = set_up(selection, probing, probes, listener)
        with located_in(selection.file):
            found, said = explain_trial(setting, probes, listener, question, jobs)
    listener.say(said, selection.source)
    return found


def explain_trial(
    setting: Setting, probes: Probes, listener: Listener, question: Question, jobs: int = 1
) -> tuple[Explanation, list[Diagnostic]]:
    """The explanation, and notes on what it does not cover."""
    trial, release, blank, compare = setting
    job = trial.job(blank, release, compare)
    said: list[Diagnostic] = []
    with listener.waiting(f"running nvFuser on the {job.device}"):
        outcome, logged = _outcomes(job, setting, probes, question, said)
    found = Explanation(
        outcome.kind if question.needs_kernels or outcome.kind != "ok" else None,
        signature=outcome.signature,
        message=outcome.message,
        nvfuser=release.title,
        device=outcome.device,
        checked=("values" if compare else "kernels") if question.needs_kernels else "segments",
    )
    if outcome.kind == "unavailable":
        return found, []
    said += other_hardware(trial.fusion, outcome.device) if job.device.is_hardware else []
    if printed := compilations_in(logged.dump):
        stages = _in_context(printed[0], trial.fusion)
        found = found._replace(passes=passes_in(stages), stages=stages, lines=source_lines(trial.fusion, stages))
        if stages[-1].segments:
            attempts = read_attempts(logged.dump.partition(SEGMENTS_END)[0].split("\n"))
            segmentation = Segmentation(stages[-1], attempts, origins_of(stages, pruned(trial.fusion)))
            narrowing = Narrowing(segmentation, setting, probes, question.probes)
            with listener.waiting("finding the ops that cause each cut"):
                cuts = narrowing.narrowed(segmentation.cuts())
            if question.cuts and narrowing.ran_out:
                message = "fewer ops than those named may cause a cut; --probes 100 looks for them for longer"
                said.append(note("probes-spent", message))
            found = found._replace(segments=summaries(stages[-1], segmentation.measure), cuts=cuts)
    if outcome.failed:
        from fuseir.workflows.blame import blame

        found = found._replace(blame=blame(probes, job, release, trial, outcome, listener, jobs=jobs))
    return found, [*said, *_limits(setting, outcome, logged)]


def _outcomes(
    job: Job, setting: Setting, probes: Probes, question: Question, said: list[Diagnostic]
) -> tuple[Outcome, Outcome]:
    """The outcome to report, and the one with the logs.

    Values and failures come from a plain run. Logging moves nvFuser's objects, on whose addresses some wrong results
    depend, and it runs code that can fail by itself.
    """
    stopped = job._replace(device=job.device.without_tensors() or job.device).up_to_segments()
    plain = job if question.needs_kernels else stopped
    outcome = probes.run(job) if question.needs_kernels and job.device.has_values else None
    if outcome and outcome.kind == "unavailable":
        return outcome, outcome
    # One run serves where it can: for some large fusions, segmenting takes nearly all the time.
    logged = probes.run(with_segmenter_log(with_stage_dumps(stopped if outcome else plain, setting.release)))
    outcome = outcome or (probes.run(plain) if logged.failed and logged.kind != "timeout" else logged)
    if logged.failed and logged.signature != outcome.signature and SEGMENTS_END not in logged.dump:
        message = f"nvFuser fails with its logs on ({logged.signature}), so what its passes did is not shown"
        said.append(warning("logs-failed", message))
        logged = probes.run(with_segmenter_log(stopped))
        logged = probes.run(stopped) if logged.failed else logged
    return outcome, logged


def _in_context(stages: Sequence[Fusion], source: Fusion) -> tuple[Fusion, ...]:
    """The stages with the source's fills, updates and sizes."""
    *completed, _ = with_contexts([*stages, source._replace(stage="script", worker=None)])
    with contextlib.suppress(ValueError):
        # A pass may have changed the fusion past recognition, but never its inputs.
        if all(type(a) is type(b) for a, b in zip(completed[-1].inputs, source.inputs, strict=True)):
            completed[-1] = completed[-1]._replace(examples=completed[-1].examples or source.examples)
    return tuple(completed)


def _limits(setting: Setting, outcome: Outcome, logged: Outcome) -> list[Diagnostic]:
    """What the segments and passes that are shown do not cover."""
    said, calls = [], setting.trial.calls
    if len(calls) > 1:
        message = "the segments and passes are those of the script's first call"
        if outcome.failed and outcome.call:
            message += f", and the failure is in {numbered(calls, outcome.call)}"
        said.append(note("several-calls", message, calls[outcome.call].call.line))
    if outcome.segments and outcome.segments != logged.segments:
        message = (
            "the run with nvFuser's logs on was not cut as the run that gave the outcome; the cuts are the former's"
        )
        said.append(warning("other-segments", message))
    return said
