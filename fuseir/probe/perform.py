"""Turns one job into its outcome, in a runner of its release."""

import functools
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

from fuseir.analysis.reference.draws import expectations
from fuseir.analysis.reference.inputs import restored, saved
from fuseir.analysis.reference.interpreter import Deadline
from fuseir.analysis.reference.judge import Expectation
from fuseir.analysis.reference.leeway import coarseness_of
from fuseir.analysis.replay import replays
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.files import write_atomically
from fuseir.ir import Fusion
from fuseir.probe.classify import lacks_api
from fuseir.probe.heat import run_heat
from fuseir.probe.job import SCRIPT_VARIABLE, Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Runner
from fuseir.probe.verdict import OTHER_KIND, OTHER_VALUES, judged, mismatched
from fuseir.records import Evaluation

Expected = dict[int, list[Expectation]]


@functools.lru_cache(maxsize=1)
def _remembered(fusion: Fusion, inputs: bytes | None) -> Expected:
    return {}


def forget_expected() -> None:
    _remembered.cache_clear()


def expected(fusion: Fusion, inputs: bytes | None, seconds: float | None = None) -> Expected:
    """For each call that fits the fusion, what it must give on each draw of inputs. `inputs` are those of the first.

    Raises FuseirError if torch can't evaluate the fusion, or not in so many `seconds`.
    """
    known, deadline = _remembered(fusion, inputs), Deadline.after(seconds)
    if not known:
        found = {}
        for at, replay in enumerate(replays(sized(fusion))):
            if replay.reference is not None:
                values = None if at or inputs is None else restored(inputs)
                found[at] = expectations(replay.reference, values, at, deadline)
        known.update(found)
    return known


def _of_call(path: Path, call: int, draw: int = 0) -> Path:
    """Where the child looks for the inputs of one draw of a call, or leaves its results."""
    return Path(f"{path}{f'.{call}' if call else ''}{f'-{draw}' if draw else ''}")


def perform(job: Job, runner: Runner) -> Outcome:
    if job.heat:
        return run_heat(job, runner)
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
        reference = {} if job.reference is None else expected(job.reference, job.inputs, job.limits.seconds)
    except FuseirError as failure:
        return Outcome("unavailable", message=_no_reference(failure))
    given = {(0, 0): job.inputs} if job.inputs else {}
    for call, draws in reference.items():
        given |= {(call, draw): saved(one.inputs) for draw, one in enumerate(draws) if (call, draw) not in given}
    for place, content in given.items():
        _of_call(folder / "inputs.pt", *place).write_bytes(content)
    inputs, results = folder / "inputs.pt" if given else None, None
    if reference or "results" in job.keep:
        results = folder / "results.pt"
    run = functools.partial(
        runner.run, env=dict(job.env), inputs=inputs, timed=job.timed_runs > 0, seconds=job.limits.seconds
    )
    for api, script in job.scripts:
        outcome = run(script, results=results, kernels="kernels" in job.keep, stack="stack" in job.keep)
        outcome = replace(outcome, api=api)
        if not lacks_api(outcome):
            break
    while outcome.kind == "ok" and len(outcome.milliseconds) < job.timed_runs:
        again = run(script, results=results)
        outcome = replace(again, api=api, milliseconds=outcome.milliseconds + again.milliseconds)
    if results is None or outcome.kind != "ok":
        return judged(job, outcome)
    outcome = judged(job, replace(outcome, results=results.read_bytes() if "results" in job.keep else None))
    try:
        return _compared(job, outcome, reference, results) if outcome.kind == "ok" else outcome
    except FuseirError as failure:
        return replace(outcome, kind="unavailable", message=_no_reference(failure))


def _no_reference(failure: FuseirError) -> str:
    return f"torch gives no reference: {failure.diagnostic.message}"


def _coarseness(job: Job) -> float:
    return coarseness_of(job.reference.executions if job.reference else (), dict(job.env))


def _compared(job: Job, outcome: Outcome, reference: Expected, results: Path) -> Outcome:
    """A mismatch for the first draw that is wrong, and else the `ok`, with a word on what could not be checked."""
    deadline, unchecked = Deadline.after(job.limits.seconds), list[str]()
    for call, draws in reference.items():
        for draw, expectation in enumerate(draws):
            content = _of_call(results, call, draw).read_bytes()
            verdict = expectation.judge(Evaluation(**restored(content)), _coarseness(job), deadline)
            if difference := verdict.difference:
                if draw:
                    difference += f"\nIt shows on draw {draw + 1} of the random inputs, and not on those before."
                    outcome = outcome if call else replace(outcome, results=content)
                return mismatched(outcome, OTHER_KIND if verdict.is_of_kind else OTHER_VALUES, difference, call)
            unchecked += [] if draw else verdict.unchecked
    return replace(outcome, message="\n".join(dict.fromkeys(unchecked))) if unchecked else outcome
