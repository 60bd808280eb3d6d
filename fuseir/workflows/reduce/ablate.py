"""Finds the single nvFuser options that make a failure go away."""

import os
import re
from collections.abc import Callable
from concurrent.futures import Executor

from fuseir.probe.outcome import Outcome
from fuseir.records import Ablation, Effect
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.probes import Failure, Prober

VARIABLES = ("NVFUSER_DISABLE", "NVFUSER_ENABLE")
_WAITS_FOR_EVER = "wait_debugger"


def _options_of(variable: str, case: Case, prober: Prober) -> list[str]:
    """The options of a variable, which a release lists when it is given one that it lacks."""
    job = prober.job._replace(scripts=((case.target.api, case.script),), command=None, keep=("output",))
    outcome = prober.probes.run(job.with_env(**{variable: "fuseir_lists_options"}))
    listed = re.search(r"Available options:\s*([\w, ]+)", outcome.stderr)
    return re.findall(r"\w+", listed[1]) if listed else []


def _effect(outcome: Outcome, failure: Failure) -> tuple[Effect, str]:
    if failure.is_in(outcome):
        return "same", ""
    if outcome.kind == "unavailable":
        return "untried", outcome.message
    if outcome.kind == "ok" or failure.signature is None:
        return "gone", ""
    return "other", outcome.signature or ""


def ablate(
    case: Case, prober: Prober, failure: Failure, tries: int, executor: Executor, on_result: Callable[[], None]
) -> list[Ablation]:
    """Try each option, added to those that the user has set. One must hold in all `tries` to count."""

    def attempt(variable: str, option: str) -> Ablation:
        if not option:
            return Ablation(variable, option, "untried", "the release did not list its options")
        if option == _WAITS_FOR_EVER:
            return Ablation(variable, option, "untried", "it waits for a debugger")
        env = {variable: ",".join(filter(None, [os.environ.get(variable), option]))}
        for run in range(tries):
            effect, detail = _effect(prober.outcome(case, run, env), failure)
            if effect != "gone":
                break
        return Ablation(variable, option, effect, detail)

    pairs = [(name, option) for name in VARIABLES for option in _options_of(name, case, prober) or [""]]
    results = []
    for future in [executor.submit(attempt, *pair) for pair in pairs]:
        results.append(future.result())
        on_result()
    return results
