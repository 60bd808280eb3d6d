"""Finds the single nvFuser options that make a failure go away."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Literal, NamedTuple

from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Runner
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.probes import Failure, Prober

VARIABLES = ("NVFUSER_DISABLE", "NVFUSER_ENABLE")
_WAITS_FOR_EVER = "wait_debugger"
Effect = Literal["gone", "same", "other", "untried"]


class Ablation(NamedTuple):
    variable: str
    option: str
    """Empty if the release did not list this variable's options."""
    effect: Effect
    detail: str = ""


def options_of(variable: str, case: Case, runner: Runner) -> list[str]:
    """A release lists its options when it is given one that it lacks."""
    outcome = runner.run(case.script, env={variable: "fuseir_lists_options"})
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
    """Each option is added to those that the user has set. An option must hold in all `tries` to count."""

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

    pairs = [(name, option) for name in VARIABLES for option in options_of(name, case, prober.runner) or [""]]
    results = []
    for future in [executor.submit(attempt, *pair) for pair in pairs]:
        results.append(future.result())
        on_result()
    return results
