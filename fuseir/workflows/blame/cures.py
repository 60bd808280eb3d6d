"""The nvFuser options under which a failing fusion gives the right result."""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

from fuseir.diagnostics import FuseirError
from fuseir.probe.job import Job
from fuseir.probe.outcome import Failure, Outcome
from fuseir.records import Ablation
from fuseir.words import count, in_prose
from fuseir.workflows.ablate import ablate, listed_options
from fuseir.workflows.blame.bench import Bench

_NO_CURES = {
    # They change what is logged, cached or named, and not what is computed.
    *("nvtx", "parallel_serde", "nvrtc_caching", "python_inline_definitions", "var_name_remapping", "kernel_db"),
    *("kernel_profile", "kernel_lineinfo", "warn_register_spill", "static_fusion_count", "wait_debugger"),
    # They only add checks, or concern several GPUs.
    *("id_model_extra_validation", "p2p_protocol", "multicast_protocol", "insert_resharding_after"),
    # They give up precision, so a wrong value could pass for rounding.
    *("fast_math", "io_to_lower_precision"),
}
_LIKELIEST = ("resize_scheduler", "id_model", "expr_simplify", "contig_indexing", "predicate_elimination")
_MOST_SECONDS = 120
_CONTROLS, _CONTROLS_IF_FLAKY = 3, 12
"""The further runs that a cure must pass, with nvFuser's objects at other addresses."""


def _judging(bench: Bench) -> Job:
    """The job, made to compare values where the device has them and torch gives a reference."""
    job = bench.job
    if job.device.has_values and job.reference is None:
        with contextlib.suppress(FuseirError):
            bench.trial.require_reference(job.limits.seconds)
            job = job._replace(reference=bench.trial.fusion)
    return bench.impatient(job)


def _tried(bench: Bench, job: Job, threads: Executor) -> list[Ablation]:
    options = [pair for pair in listed_options(bench.probes, job) if pair[1] not in _NO_CURES]
    options.sort(key=lambda pair: pair[1] not in _LIKELIEST)
    end = time.monotonic() + _MOST_SECONDS

    def attempt(variable: str, option: str, run: int) -> Outcome:
        if time.monotonic() > end:
            return replace(bench.failure, kind="unavailable", message="out of time")
        doing = f"trying option {options.index((variable, option)) + 1} of {len(options)}: {variable}={option}"
        return bench.run(job.with_options({variable: option}), doing)

    return list(ablate(options, attempt, Failure(bench.failure.signature), threads))


def _confirmed(bench: Bench, job: Job, found: list[Ablation], threads: Executor, said: list[str]) -> list[Ablation]:
    """The options that pass at other addresses too. Any option can move nvFuser's objects, and so seem to cure."""

    def run(job: Job, number: int) -> Outcome:
        return bench.run(job.with_env(**job.device.other_addresses(number)), "checking that no cure is luck")

    failures = sum(map(bench.is_alike, threads.map(lambda number: run(job, number + 1), range(_CONTROLS))))
    if failures < _CONTROLS:
        said.append(
            f"With no option it failed in only {failures} of {_CONTROLS} more runs, so it depends on chance or on "
            f"nvFuser's addresses. A cure had to pass {_CONTROLS_IF_FLAKY + 1} runs, and may still be luck."
        )
    runs = range(1, 1 + (_CONTROLS if failures == _CONTROLS else _CONTROLS_IF_FLAKY))

    def holds(one: Ablation) -> bool:
        return all(run(job.with_options({one.variable: one.option}), number).kind == "ok" for number in runs)

    return [one for one, does in zip(found, threads.map(holds, found), strict=True) if does]


def cures(bench: Bench, jobs: int, ablations: Sequence[Ablation] | None, said: list[str]) -> tuple[str, ...] | None:
    """Each option that cures the failure by itself. None if none could be tried. `ablations` were made already."""
    job = _judging(bench)
    with bench.probes.threads(jobs) as threads:
        tried = _tried(bench, job, threads) if ablations is None else ablations
        gone = [one for one in tried if one.effect == "gone" and one.option not in _NO_CURES]
        confirmed = _confirmed(bench, job, gone, threads, said) if gone else []
    untried = [one for one in tried if one.effect == "untried" and one.option not in _NO_CURES]
    if doubtful := [str(one) for one in gone if one not in confirmed]:
        said.append(f"It passed once with {in_prose(doubtful)}, but not in every further run, so that is no cure.")
    if late := [str(one) for one in untried if one.detail == "out of time"]:
        said.append(f"{count(len(late), 'option')} went untried after {_MOST_SECONDS} s: `reduce --ablate` tries all.")
    if others := [str(one) for one in untried if str(one) not in late]:
        said.append(f"{in_prose(others)} could not be tried here.")
    if confirmed and job.reference is None:
        said.append("With these options it runs and gives the right shapes. Its values were not checked.")
    return None if all(one.effect == "untried" for one in tried) else tuple(map(str, confirmed))
