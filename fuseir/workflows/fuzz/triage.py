"""Reduces one failure, and confirms the result in fresh processes."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.probe.outcome import Failure, Outcome
from fuseir.probe.verdict import OTHER_VALUES
from fuseir.workflows.fuzz.causes import hazards_of
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.moves import minimise
from fuseir.workflows.reduce.probes import Prober
from fuseir.workflows.reduce.reducer import Reduced
from fuseir.workflows.reduce.search import Oracle, Search

_RUNS = 3
_PATIENCE, _LEAST_SECONDS = 10, 20


class _OutOfTime(Exception):
    pass


class Shrunk(NamedTuple):
    best: Case
    is_minimal: bool
    probes: int


def shrunk(start: Case, fails: Oracle, end: Callable[[], float]) -> Shrunk:
    """The smallest failing case that is found by the `end` of the time."""
    probes = 0

    def oracle(case: Case) -> bool:
        nonlocal probes
        if time.monotonic() > end():
            raise _OutOfTime
        probes += 1
        return fails(case)

    with ThreadPoolExecutor(1) as thread:
        search = Search(start, oracle, thread)
        with contextlib.suppress(_OutOfTime):
            minimise(search)
            return Shrunk(search.best, True, probes)
    return Shrunk(search.best, False, probes)


def sharing(prober: Prober) -> Prober:
    """On a GPU, CUDA's start takes longer than a small fusion. Elsewhere a process of its own costs next to nothing."""
    return prober._replace(job=prober.job.in_shared_process()) if prober.job.device.is_hardware else prober


def searchers(prober: Prober, signature: str) -> list[Prober]:
    """The ways to look for a failure, the cheapest first. Most show before NVRTC, which takes most of the time."""
    is_of_values, device = signature.startswith(OTHER_VALUES), prober.job.device
    own = prober._replace(compare=is_of_values)
    if device.is_hardware:
        return [sharing(own), own]
    quick = (device.without_tensors() or device).quick()
    if is_of_values or quick is None or signature.startswith("nvrtc"):
        return [own]
    return [own._replace(job=own.job._replace(device=quick)), own]


def reduced_by(
    searcher: Prober, start: Case, failure: Failure, release: str | None, end: Callable[[], float]
) -> Shrunk | None:
    """As `shrunk`. None if the case does not fail in this way of running it."""
    first = searcher.once(start)
    if not failure.is_in(first):
        return None
    if first.kind != "timeout" and not searcher.compare:
        patience = max(_LEAST_SECONDS, _PATIENCE * first.seconds)
        searcher = searcher._replace(seconds=min(patience, searcher.job.limits.seconds))
    hazards = set(hazards_of(start, release))

    def fails(case: Case) -> bool:
        try:
            case.as_written()
        except FuseirError:
            # The frontend is right to refuse it.
            return False
        # A wrong value must not slide into another that is known already.
        if first.kind == "mismatch" and not hazards.issuperset(hazards_of(case, release)):
            return False
        return failure.is_in(searcher.once(case))

    return shrunk(start, fails, end)


def confirmed(start: Case, best: Case, prober: Prober, failure: Failure) -> Reduced | None:
    """Run a case as `fuseir run` would. None unless it fails so. Further runs tell whether it always does."""
    outcomes: list[Outcome] = []
    for run in range(_RUNS):
        outcomes.append(prober.once(best, prober.job.device.other_addresses(run) if run else None))
        if outcomes[0].kind == "timeout" or (prober.job.device.other_addresses(1) and not failure.is_in(outcomes[0])):
            break
    failed = [outcome for outcome in outcomes if failure.is_in(outcome)]
    if not failed:
        return None
    return Reduced(start, best, prober, failure, failed[0], len(failed), len(outcomes), len(failed) < len(outcomes))
