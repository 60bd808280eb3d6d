"""Tries one fusion in one release, and keeps what a sweep needs of the outcome."""

import math
from dataclasses import replace

from fuseir.analysis.check.acceptance import require_accepted
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.probe.classify import lacks_api
from fuseir.probe.job import Heat, Job
from fuseir.probe.outcome import Outcome, failed_while_printing
from fuseir.probe.service import Probes
from fuseir.probe.signature import hides_its_cause
from fuseir.probe.trial import Trial
from fuseir.sweeps import Cell
from fuseir.words import clipped, in_prose
from fuseir.workflows.coverage import by_chance
from fuseir.workflows.mishaps import as_diagnostic, ends_all
from fuseir.workflows.options import Probing
from fuseir.workflows.placement import is_cpu, probes_run_here
from fuseir.workflows.room import Room, free_memory, need_of
from fuseir.workflows.speed import ROUNDS
from fuseir.workflows.sweep.columns import Column
from fuseir.workflows.sweep.reading import worded

_LONGEST_MESSAGE = 600
_NO_REFERENCE = "torch gives no reference"


def attempt(given: Sized, column: Column, probing: Probing, probes: Probes) -> tuple[Cell, bool]:
    """The cell, and whether it will be the same next time. An obstacle such as a lack of memory may be gone by then."""
    assert column.release and column.blank
    said: list[Diagnostic] = []
    try:
        trial = Trial(given, probing.api, say=said.extend)
        require_accepted(trial.fusion, column.release.apis)
        job = trial.job(column.blank, column.release, column.blank.device.has_values)
    except Exception as failure:
        return Cell("unavailable", message=worded(as_diagnostic(failure))), isinstance(failure, FuseirError)
    try:
        outcome, compared = _outcome(job, trial, probing, probes, said)
    except Exception as failure:
        if ends_all(failure):
            raise
        return Cell("unavailable", message=worded(as_diagnostic(failure))), False
    compared &= outcome.kind in ("ok", "mismatch") and not any(replay.misfit for replay in trial.calls)
    if compared and (names := by_chance(trial.fusion)):
        message = f"the values of {in_prose(names)} depend on chance, so only their shapes and dtypes are compared"
        said.append(note("random-outputs", message))
        compared = len(names) < len({output.value.name for output in trial.fusion.outputs})
    cell = Cell(
        outcome.kind,
        outcome.signatures,
        clipped(outcome.message.strip(), _LONGEST_MESSAGE),
        tuple(segment.scheduler for segment in outcome.segments),
        outcome.resources,
        compared,
        tuple(round(took, 3) for took in outcome.microseconds),
        outcome.device,
        tuple(map(worded, said)),
    )
    lacks_option = outcome.message.startswith("Parsing ")
    is_cramped = any(found.code == "too-large" for found in said)
    return cell, (cell.tested or lacks_api(outcome) or lacks_option) and not is_cramped


def _outcome(job: Job, trial: Trial, probing: Probing, probes: Probes, said: list[Diagnostic]) -> tuple[Outcome, bool]:
    """The outcome of the most thorough probe that can be made, and whether that one compares values."""
    if job.device.is_hardware and any(replay.call.method != "execute" for replay in trial.calls):
        said.append(warning("not-timed", "it was not timed, since only calls of `execute` can be"))
    elif job.device.is_hardware:
        timed = _timed(job, probes)
        is_unclear = timed.kind == "unavailable" or hides_its_cause(timed.message) or failed_while_printing(timed)
        if lacks_api(timed) or not is_unclear:
            return timed, True
        if "out of memory" in timed.message:
            said.append(warning("too-large", "the GPU had no room for it beside torch's reference"))
        if timed.kind == "unavailable":
            said.append(warning("not-timed", f"it was not timed: {timed.message}"))
    if job.device.has_values:
        room = Room(probing.memory * 1e9, free_memory() if probes_run_here(probing) else math.inf)
        if is_cpu(job.device) and (shortage := room.shortage(need_of(trial.given, probing.sanitize, compare=False))):
            raise FuseirError("too-large", f"a run on the CPU needs {shortage}. `--on compile` takes any size")
        if shortage := room.shortage(need_of(trial.given, probing.sanitize)):
            said.append(warning("too-large", f"the results are not compared with torch, which needs {shortage}"))
            job = job._replace(reference=None)
    outcome = probes.run(job)
    if outcome.kind == "unavailable" and outcome.message.startswith(_NO_REFERENCE):
        said.append(warning("not-compared", f"the results are not compared: {outcome.message}"))
        outcome = probes.run(job := job._replace(reference=None))
    return outcome, job.reference is not None


def _timed(job: Job, probes: Probes) -> Outcome:
    """Compare and time on the GPU itself, in the first API in which the release has all that the script calls."""
    for api, script in job.scripts:
        heat = probes.run(job._replace(scripts=((api, script),), heat=Heat((script,), ROUNDS)))
        outcome = replace((heat.entrants or (heat,))[0], api=api)
        if not lacks_api(outcome):
            break
    return outcome
