"""Turns one job into its outcome, in a runner of its release."""

import functools
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuseir.analysis.reference.compare import first_difference
from fuseir.analysis.reference.inputs import restored, saved
from fuseir.analysis.reference.interpreter import evaluate, random_inputs
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.files import write_atomically
from fuseir.ir import Fusion
from fuseir.probe.classify import lacks_api
from fuseir.probe.job import SCRIPT_VARIABLE, Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Runner
from fuseir.records import Evaluation


@functools.lru_cache(maxsize=1)
def expected(fusion: Fusion, inputs: bytes | None) -> tuple[list[Any], Evaluation]:
    """A job's inputs, and what torch makes of them. Raises FuseirError if torch can't evaluate the fusion."""
    values = random_inputs(sized(fusion)) if inputs is None else restored(inputs)
    return values, evaluate(fusion, values)


def perform(job: Job, runner: Runner) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="fuseir-") as folder:
        outcome = (_run_scripts if job.command is None else _run_command)(job, runner, Path(folder))
    if "results" not in job.keep:
        outcome = replace(outcome, results=None)
    return outcome if "output" in job.keep else replace(outcome, dump="", stderr="")


def _run_command(job: Job, runner: Runner, folder: Path) -> Outcome:
    line, env = job.command or "", dict(job.env)
    if job.scripts:
        write_atomically(path := folder / "candidate.py", job.scripts[0][1])
        if "{}" not in line and SCRIPT_VARIABLE not in line:
            line = f"{line.rstrip()} {{}}"
        line, env[SCRIPT_VARIABLE] = line.replace("{}", shlex.quote(str(path))), str(path)
    return runner.run_command(["/bin/sh", "-c", line], env=env, seconds=job.limits.seconds)


def _run_scripts(job: Job, runner: Runner, folder: Path) -> Outcome:
    try:
        reference = None if job.reference is None else expected(job.reference, job.inputs)
    except FuseirError as failure:
        return Outcome("unavailable", message=f"torch gives no reference: {failure.diagnostic.message}")
    inputs = results = None
    if content := job.inputs or (reference and saved(reference[0])):
        write_atomically(inputs := folder / "inputs.pt", content)
    if reference or "results" in job.keep:
        results = folder / "results.pt"
    run = functools.partial(
        runner.run, env=dict(job.env), inputs=inputs, timed=job.timed_runs > 0, seconds=job.limits.seconds
    )
    for api, script in job.scripts:
        outcome = replace(run(script, results=results, kernels="kernels" in job.keep), api=api)
        if not lacks_api(outcome):
            break
    while outcome.kind == "ok" and len(outcome.milliseconds) < job.timed_runs:
        again = run(script, results=results)
        outcome = replace(again, api=api, milliseconds=outcome.milliseconds + again.milliseconds)
    if results is None or outcome.kind != "ok":
        return outcome
    outcome = replace(outcome, results=(content := results.read_bytes()))
    if job.reference is None or reference is None:
        return outcome
    if difference := first_difference(job.reference, Evaluation(**restored(content)), reference[1]):
        signature = "values differ from torch" if " differs in " in difference else "outputs differ in kind"
        return replace(outcome, kind="mismatch", signature=signature, signatures=(signature,), message=difference)
    return outcome
