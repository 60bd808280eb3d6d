"""The nvFuser options under which a failing fusion gives the right result."""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices import choose_device
from fuseir.probe.devices.modelled import Modelled
from fuseir.probe.job import Job
from fuseir.probe.outcome import Failure, Outcome
from fuseir.probe.verdict import OTHER_VALUES
from fuseir.records import Ablation
from fuseir.words import count, in_prose
from fuseir.workflows.ablate import ablate, listed_options
from fuseir.workflows.blame.bench import Bench
from fuseir.workflows.options import Probing
from fuseir.workflows.room import require_room

_NO_CURES = {
    # They change what is logged, cached or named, and not what is computed.
    *("nvtx", "parallel_serde", "nvrtc_caching", "python_inline_definitions", "var_name_remapping", "kernel_db"),
    *("kernel_profile", "kernel_lineinfo", "warn_register_spill", "static_fusion_count", "wait_debugger"),
    # They only add checks, or concern several GPUs.
    *("id_model_extra_validation", "p2p_protocol", "multicast_protocol", "insert_resharding_after"),
    # They give up precision, so a wrong value could pass for rounding.
    *("fast_math", "io_to_lower_precision"),
}
_LIKELIEST = (
    "resize_scheduler",
    "id_model",
    "id_model(all)",
    "expr_simplify",
    "contig_indexing",
    "predicate_elimination",
)
_MOST_SECONDS, _SECONDS_ON_CPU = 120, 60
_SECONDS_WORTH_SCREENING = 1
"""A probe that takes less gains too little from a quicker device to pay for starting that."""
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


def _screening(bench: Bench) -> Job | None:
    """The job on a device that skips NVRTC, if the failure shows there. An option needs no more to be ruled out."""
    job, failure = bench.job, bench.failure
    quick = (job.device.without_tensors() or job.device).quick()
    if quick is None or failure.signature == OTHER_VALUES or failure.seconds < _SECONDS_WORTH_SCREENING:
        return None
    job = bench.impatient(job._replace(device=quick, inputs=None, reference=None))
    return job if bench.is_alike(bench.run(job, "running it without NVRTC")) else None


def _tried(bench: Bench, job: Job, threads: Executor) -> list[Ablation]:
    screen = _screening(bench)
    options = [pair for pair in listed_options(bench.probes, screen or job) if pair[1] not in _NO_CURES]
    options.sort(key=lambda pair: pair[1] not in _LIKELIEST)
    end = time.monotonic() + _MOST_SECONDS

    def attempt(variable: str, option: str, run: int) -> Outcome:
        if time.monotonic() > end:
            return replace(bench.failure, kind="unavailable", message="out of time")
        doing = f"trying option {options.index((variable, option)) + 1} of {len(options)}: {variable}={option}"
        if screen and bench.is_alike(bench.run(screen.with_options({variable: option}), doing)):
            return bench.failure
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


def _on_cpu(bench: Bench, job: Job) -> Job | None:
    """The job of a device that has no values, on the CPU device and compared with torch. None if that can't be."""
    if job.device.has_values or not isinstance(job.device, Modelled):
        return None
    device = choose_device("cpu", job.device.model)
    try:
        bench.probes.require(device)
        require_room(bench.trial.given, Probing(memory=job.limits.gigabytes, executor=bench.probes.executor))
        bench.trial.require_reference(_SECONDS_ON_CPU)
        limits = job.limits._replace(seconds=min(job.limits.seconds, _SECONDS_ON_CPU))
        return bench.trial.job(job._replace(device=device, limits=limits), bench.release, compare=True)
    except FuseirError:
        return None


def _with_right_values(bench: Bench, job: Job, found: list[Ablation], said: list[str]) -> list[Ablation]:
    """The options whose values, which `job` did not compare, are not seen to be wrong on the CPU device."""
    on_cpu, kept, unchecked = _on_cpu(bench, job), list[Ablation](), list[str]()
    for one in found:
        seen = on_cpu and bench.run(on_cpu.with_options({one.variable: one.option}), f"checking the values with {one}")
        if seen and seen.kind in ("mismatch", "crash", "error"):
            said.append(f"With {one} it compiles, but is no cure: on the CPU device, {seen.signature}.")
        else:
            kept.append(one)
            unchecked += [] if seen and seen.kind == "ok" else [str(one)]
    if unchecked:
        said.append(f"With {in_prose(unchecked)} it gives the right shapes. Its values could not be checked.")
    elif kept:
        said.append(f"With {'that option' if len(kept) == 1 else 'each'}, the values are right on the CPU device.")
    return kept


def cures(bench: Bench, jobs: int, ablations: Sequence[Ablation] | None, said: list[str]) -> tuple[str, ...] | None:
    """Each option that cures the failure by itself. `ablations` were made already.

    None if there is none among those tried, and the time ran out or none could be tried.
    """
    job = _judging(bench)
    with bench.probes.threads(jobs) as threads:
        tried = _tried(bench, job, threads) if ablations is None else ablations
        gone = [one for one in tried if one.effect == "gone" and one.option not in _NO_CURES]
        confirmed = _confirmed(bench, job, gone, threads, said) if gone else []
    untried = [one for one in tried if one.effect == "untried" and one.option not in _NO_CURES]
    if doubtful := [str(one) for one in gone if one not in confirmed]:
        said.append(f"It passed once with {in_prose(doubtful)}, but not in every further run, so that is no cure.")
    if confirmed and job.reference is None:
        confirmed = _with_right_values(bench, job, confirmed, said)
    if late := [str(one) for one in untried if one.detail == "out of time"]:
        said.append(f"{count(len(late), 'option')} went untried after {_MOST_SECONDS} s: `reduce --ablate` tries all.")
    if others := [str(one) for one in untried if str(one) not in late]:
        said.append(f"{in_prose(others)} could not be tried here.")
    is_open = bool(late) or all(one.effect == "untried" for one in tried)
    return None if is_open and not confirmed else tuple(map(str, confirmed))
