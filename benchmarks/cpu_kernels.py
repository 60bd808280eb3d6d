"""Times three fusions beside eager torch. cpu_device.py runs it in a release's Python, on the CPU device."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from nvfuser_direct import FusionDefinition

SIZE = 4096


def rms_norm(ops: Any, x: Any) -> Any:
    mean = ops.div(ops.sum(ops.mul(x, x), [1], keepdim=True), float(SIZE))
    return ops.mul(x, ops.rsqrt(ops.add(mean, 1e-6)))


def softmax(ops: Any, x: Any) -> Any:
    powers = ops.exp(ops.sub(x, ops.max(x, [1], keepdim=True)))
    return ops.div(powers, ops.sum(powers, [1], keepdim=True))


CASES = {
    "x * tanh(x)": (lambda ops, x: ops.mul(x, ops.tanh(x)), lambda x: x * torch.tanh(x)),
    "RMS norm": (rms_norm, lambda x: torch.nn.functional.rms_norm(x, [SIZE], eps=1e-6)),
    "softmax": (softmax, lambda x: torch.softmax(x, 1)),
}


def seconds(work: Callable[[], object]) -> float:
    # torch's threads spin for a while after an op, and would take the cores from what comes next.
    time.sleep(0.1)
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(define: Callable[[Any, Any], Any], eager: Callable[[Any], Any], repeats: int) -> list[float]:
    x = torch.randn(SIZE, SIZE)
    inputs = [x.cuda()]
    with FusionDefinition() as fd:
        fd.add_output(define(fd.ops, fd.from_pytorch(inputs[0])))
    torch.testing.assert_close(fd.execute(inputs)[0].cpu(), eager(x))
    rounds = [(seconds(lambda: fd.execute(inputs)), seconds(lambda: eager(x))) for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    print(json.dumps({name: measure(*case, int(sys.argv[1])) for name, case in CASES.items()}))
