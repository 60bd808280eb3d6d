"""The measurements that need torch and no nvFuser. Each runs in a process of its own, and prints one line of JSON.

python -m benchmarks.tuning.with_torch          the GPU's name, memory and copy bandwidth
python -m benchmarks.tuning.with_torch FILE     torch.compile of what `emit --format torch` wrote
"""

import json
import runpy
import sys
from collections.abc import Callable
from typing import Any

import torch

from fuseir.probe.child.timing import kernel_times, turn
from fuseir.probe.heat import timing_lock
from fuseir.workflows.speed import ROUNDS, usual

LOCK = str(timing_lock())
_COPIED_BYTES = 1 << 30
_MOST_ERROR = 0.02
"""As a share of the mean size of a result. Inductor leaves out the rounding between ops, so it is never exact."""


def timed(call: Callable[[], object]) -> dict[str, Any]:
    times = kernel_times(call, LOCK, ROUNDS)
    return {"microseconds": usual(times.rounds), "launches": times.kernels}


def machine() -> dict[str, Any]:
    source = torch.ones(_COPIED_BYTES, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    return {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "memory": torch.cuda.get_device_properties(0).total_memory,
        "bytes_per_microsecond": 2 * _COPIED_BYTES / timed(lambda: target.copy_(source))["microseconds"],
    }


def autotune_undisturbed() -> None:
    """Inductor picks among kernels by timing them, so it needs the GPU to itself as much as our timings do."""
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    original = CachingAutotuner.benchmark_all_configs

    def in_turn(*arguments: Any, **keywords: Any) -> Any:
        with turn(LOCK):
            return original(*arguments, **keywords)

    CachingAutotuner.benchmark_all_configs = in_turn


def results(function: Callable[..., Any], inputs: list[Any]) -> list[Any]:
    """The outputs, and the inputs afterwards. Those are put back as they were."""
    # An input that is expanded, or empty, cannot be updated in place.
    writable = [x for x in inputs if isinstance(x, torch.Tensor) and x.numel() and 0 not in x.stride()]
    before = [x.clone() for x in writable]
    outputs = function(*inputs)
    updated = [(x, old) for x, old in zip(writable, before, strict=True) if not torch.equal(x, old)]
    found = [*outputs, *(x.clone() for x, _ in updated)]
    for x, old in updated:
        x.copy_(old)
    return found


def agree(got: Any, want: Any) -> bool:
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    error, size = (x.nan_to_num(0.0, 0.0, 0.0).abs_().sum() for x in (got.float() - want, want.float()))
    return bool(error <= _MOST_ERROR * size)


def compiled(path: str) -> dict[str, Any]:
    script = runpy.run_path(path)
    function, inputs = torch.compile(script["fusion"], dynamic=False), script["inputs"]
    if has_gpu := torch.cuda.is_available():
        autotune_undisturbed()
    got, want = results(function, inputs), results(script["fusion"], inputs)
    verdict = {} if len(got) == len(want) and all(map(agree, got, want)) else {"failure": "differs from eager"}
    del got, want
    return verdict | (timed(lambda: function(*inputs)) if has_gpu else {})


if __name__ == "__main__":
    print(json.dumps(compiled(sys.argv[1]) if sys.argv[1:] else machine()))
