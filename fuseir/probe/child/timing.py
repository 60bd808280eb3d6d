"""Times a call on a real GPU by its kernels, with a cold L2 cache. It needs nothing but torch."""

from __future__ import annotations

import contextlib
import fcntl
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_CALLS = range(3, 12)
"""In one round. Fewer are made of a slow call."""
_ROUND_SECONDS = 0.02
_PAUSE_SECONDS = 0.1
"""Between rounds, so that one spell of other work on the GPU does not hold up all of them."""
_USUAL_L2_BYTES = 128 << 20


class Times(NamedTuple):
    rounds: list[float]
    """The microseconds of one call, as each round found them."""
    kernels: list[tuple[str, float]]
    """The name and the microseconds of each kernel, fill and copy of one call."""


@contextlib.contextmanager
def turn(lock: str, alone: bool = True) -> Iterator[None]:
    """Wait until nobody is timing, or with `alone` until nobody else has a turn at all."""
    with open(f"{lock}.queue", "a") as queue, open(lock, "a") as held:
        # Without the queue, shared turns that overlap would keep a timing waiting for ever.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(held, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


def kernel_times(call: Callable[[], object], lock: str, rounds: int = 1) -> Times:
    """Time a call that is compiled already. Processes that name the same `lock` file take turns."""
    import torch

    l2_bytes = getattr(torch.cuda.get_device_properties(torch.cuda.current_device()), "L2_cache_size", _USUAL_L2_BYTES)
    # Four times the cache, and with a kernel that no fusion falls back on, so that it marks each call's start.
    evictor = torch.zeros(2 * l2_bytes, dtype=torch.int16, device="cuda").bitwise_not_()
    # `torch.profiler` would import torch's compiler, which takes seconds in each process.
    device = {"use_device": "cuda"} if torch.__version__ >= "2.4" else {"use_cuda": True}
    with torch.autograd.profiler.profile(use_cpu=False, use_kineto=True, **device) as profile:

        def repeat(times: int) -> float:
            started = time.monotonic()
            for _ in range(times):
                evictor.bitwise_not_()
                call()
            torch.cuda.synchronize()
            return time.monotonic() - started

        with turn(lock):
            calls = max(_CALLS[0], min(_CALLS[-1], int(_ROUND_SECONDS / repeat(1))))
            repeat(calls)
        for _ in range(rounds - 1):
            time.sleep(_PAUSE_SECONDS)
            with turn(lock):
                repeat(calls)
    launched = (event for event in profile.function_events if event.device_type == torch.autograd.DeviceType.CUDA)
    return summarized(_by_call(sorted(launched, key=lambda event: event.time_range.start))[1:], rounds)


def _by_call(events: list[Any]) -> list[list[tuple[str, float]]]:
    calls: list[list[tuple[str, float]]] = []
    for event in events:
        if "bitwise_not" in event.name and (not calls or event.name == events[0].name):
            calls.append([])
        elif calls:
            calls[-1].append((event.name, event.time_range.elapsed_us()))
    return calls


def summarized(calls: list[list[tuple[str, float]]], rounds: int) -> Times:
    """Take each kernel's median, since another process may have held up any one launch."""
    if len(calls) < rounds or len({len(call) for call in calls}) != 1:
        raise RuntimeError("torch's profiler did not record the same kernels for each call")

    def medians(some: list[list[tuple[str, float]]]) -> list[tuple[str, float]]:
        return [(same[0][0], statistics.median(took for _, took in same)) for same in zip(*some, strict=True)]

    each = len(calls) // rounds
    totals = [sum(took for _, took in medians(calls[at * each : (at + 1) * each])) for at in range(rounds)]
    return Times(totals, medians(calls))
