"""After the search: what is to blame in the reduced script, and which options make its failure go away."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

from fuseir.diagnostics import FuseirError
from fuseir.explanations import Blame
from fuseir.probe.outcome import Outcome
from fuseir.probe.trial import Trial
from fuseir.records import Ablation
from fuseir.workflows.ablate import ablate, listed_options
from fuseir.workflows.blame import blame, blame_log
from fuseir.workflows.options import Listener
from fuseir.workflows.reduce.probes import without_place
from fuseir.workflows.reduce.reducer import Reduced


def try_options(found: Reduced, executor: Executor, on_result: Callable[[], None]) -> tuple[Ablation, ...]:
    """What each of the release's options does to the failure."""
    case, prober = found.best, found.prober

    def attempt(variable: str, option: str, run: int) -> Outcome:
        return prober.outcome(case, run, {variable: ",".join(filter(None, [os.environ.get(variable), option]))})

    options = listed_options(
        prober.probes, prober.job._replace(scripts=((case.target.api, case.script),), command=None)
    )
    results = []
    for result in ablate(options, attempt, found.failure, executor, found.tries):
        results.append(result)
        on_result()
    return tuple(results)


def blame_reduced(found: Reduced, ablations: Sequence[Ablation] | None, jobs: int, listener: Listener) -> Blame | None:
    """The blame for the best script, by its own lines. It names cures only if `ablations` were made."""
    case, prober = found.best, found.prober
    if prober.job.command is not None:
        return blame_log((), found.outcome.message)
    try:
        trial = Trial(case.as_written(), case.target.api, prober.values.inputs_of(case) if prober.values else None)
        job = trial.job(prober.job, prober.release, prober.compare)
    except FuseirError as failure:
        return Blame(evidence=(f"The script could not be examined: {failure.diagnostic.message}.",))
    outcome = found.outcome
    if outcome.kind == "mismatch":
        outcome = without_place(outcome)
    else:
        outcome = replace(outcome, signature=found.failure.signature)
    blamed = blame(
        prober.probes, job, prober.release, trial, outcome, listener, jobs=jobs, try_options=False, ablations=ablations
    )
    said = []
    if blamed.tensor and blamed.line:
        source = case.script.split("\n")[blamed.line - 1].strip()
        said.append(f"{blamed.tensor} is nvFuser's name for what line {blamed.line} of the script makes: {source}")
    if ablations is None and blamed.stage != "define":
        said.append("No options were tried as cures: --ablate does that.")
    return blamed._replace(evidence=(*blamed.evidence, *said))
