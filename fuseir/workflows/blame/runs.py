"""The blame for a run that failed: it makes the probes that the kind of failure calls for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.explanations import Blame
from fuseir.probe.classify import OVER_MEMORY
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.perform import expected
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.records import Ablation
from fuseir.releases.release import Release
from fuseir.workflows.blame.arguments import blame_arguments
from fuseir.workflows.blame.bench import Bench
from fuseir.workflows.blame.context import in_context
from fuseir.workflows.blame.cures import cures
from fuseir.workflows.blame.errors import cause_in, located
from fuseir.workflows.blame.progress import Reached
from fuseir.workflows.blame.raised import blame_raised
from fuseir.workflows.blame.rerun import rerun
from fuseir.workflows.blame.wrong import blame_wrong
from fuseir.workflows.options import Listener


def blame(
    probes: Probes,
    job: Job,
    release: Release,
    trial: Trial,
    outcome: Outcome,
    listener: Listener,
    *,
    jobs: int = 1,
    try_options: bool = True,
    ablations: Sequence[Ablation] | None = None,
) -> Blame:
    """Find what is at fault for the failed `outcome` of a job that `trial` made.

    Segments have the positions that they have in the outcome's dump, if it has one. `ablations` are the options that
    were tried already, of which the cures only need to be confirmed.
    """
    plain = job._replace(keep=(), env=tuple(pair for pair in job.env if pair[0] != "NVFUSER_DUMP"))
    bench, said = Bench(probes, release, trial, plain, outcome, listener), list[str]()
    if found := blame_arguments(bench, said):
        return found
    try:
        tensors = _failing_inputs(bench)
        found = _located(_one_call(bench, tensors, said), tensors, said)
    except FuseirError as failure:
        # The failure itself stands, and may have taken a long search to find.
        said.append(f"It could not be examined further: {failure.diagnostic.message}.")
        found = Blame()
    # Under most options it would run up to the limit again.
    is_at_a_limit = outcome.kind == "timeout" or outcome.signature == OVER_MEMORY
    if ablations is not None or (try_options and outcome.stage != "define" and not is_at_a_limit):
        found = found._replace(options=cures(bench, jobs, ablations, said))
    return found._replace(evidence=tuple(said))


def _failing_inputs(bench: Bench) -> list[Any] | None:
    """The inputs on which the values were wrong."""
    job, failure = bench.job, bench.failure
    if failure.kind != "mismatch" or job.reference is None:
        return None
    draw = re.search(r"It shows on draw (\d+) ", failure.message)
    return list(
        expected(job.reference, job.inputs, job.limits.seconds)[failure.call][int(draw[1]) - 1 if draw else 0].inputs
    )


def _one_call(bench: Bench, tensors: list[Any] | None, said: list[str]) -> Bench | None:
    """A bench for the failing call alone. None for a wrong result that needs the others, whose dumps would mislead."""
    calls = bench.trial.calls
    if len(calls) == 1 or bench.failure.stage == "define":
        return bench
    try:
        alone = bench.about(bench.trial.fusion.with_calls([calls[bench.failure.call].call]), tensors)
        if bench.is_alike(outcome := bench.run(alone.job, "running the failing call alone")):
            return alone._replace(failure=replace(bench.failure, call=outcome.call))
    except FuseirError:
        pass
    said.append(
        "The failing call does not fail alone, so the fault is in what nvFuser reuses from the calls before it."
    )
    return None if bench.failure.kind == "mismatch" else bench


def _located(bench: Bench | None, tensors: list[Any] | None, said: list[str]) -> Blame:
    if bench is None:
        return Blame()
    failure, again = bench.failure, rerun(bench, said)
    if again is None:
        if failure.kind == "mismatch":
            return Blame()
        message = cause_in(failure.message, failure.signature)[1]
        found = located(cause_in(failure.stderr, failure.signature)[1] or message, message, Reached())
        said += found.evidence
        return found
    found = blame_wrong(bench, again, tensors, said) if failure.kind == "mismatch" else blame_raised(bench, again, said)
    return in_context(found, again, failure.dump, said)
