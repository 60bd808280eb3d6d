"""Finds the single nvFuser options that make a failure go away."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Executor

from fuseir.probe.job import Job
from fuseir.probe.outcome import Failure, Outcome
from fuseir.probe.service import Probes
from fuseir.records import Ablation, Effect

VARIABLES = ("NVFUSER_DISABLE", "NVFUSER_ENABLE")
_WAITS_FOR_EVER = "wait_debugger"
# Only its argument makes it replace the legacy indexing and loops.
_WITH_ARGUMENTS = {("NVFUSER_ENABLE", "id_model"): ("NVFUSER_ENABLE", "id_model(all)")}

Attempt = Callable[[str, str, int], Outcome]
"""Runs the fusion with a variable and its option, added to those that the user has set. The number tells runs apart."""


def listed_options(probes: Probes, job: Job) -> list[tuple[str, str]]:
    """Each variable with each of its options, or with "" if they are not known. The job must run a script.

    A release lists its options when it is given one that it lacks.
    """
    pairs = []
    for variable in VARIABLES:
        asking = job._replace(keep=("output",), reference=None).with_env(**{variable: "fuseir_lists_options"})
        listed = re.search(r"Available options:\s*([\w, ]+)", probes.run(asking).stderr)
        pairs += [(variable, option) for option in (re.findall(r"\w+", listed[1]) if listed else [""])]
    return [*pairs, *(more for pair, more in _WITH_ARGUMENTS.items() if pair in pairs)]


def _effect(outcome: Outcome, failure: Failure) -> tuple[Effect, str]:
    if failure.is_in(outcome):
        return "same", ""
    if outcome.kind == "unavailable":
        return "untried", outcome.message
    if outcome.kind == "ok" or failure.signature is None:
        return "gone", ""
    return "other", outcome.signature or ""


def ablate(
    options: list[tuple[str, str]], attempt: Attempt, failure: Failure, executor: Executor, tries: int = 1
) -> Iterator[Ablation]:
    """Try each option, and yield the results in their order. One must hold in all `tries` to count."""

    def result(variable: str, option: str) -> Ablation:
        if not option:
            return Ablation(variable, option, "untried", "the release did not list its options")
        if option == _WAITS_FOR_EVER:
            return Ablation(variable, option, "untried", "it waits for a debugger")
        for run in range(tries):
            effect, detail = _effect(attempt(variable, option, run), failure)
            if effect != "gone":
                break
        return Ablation(variable, option, effect, detail)

    return executor.map(lambda pair: result(*pair), options)
