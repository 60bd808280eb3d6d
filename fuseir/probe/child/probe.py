"""Runs script.py in the current folder under nvFuser, and writes what happened to report.json."""

from __future__ import annotations

import ctypes
import faulthandler
import importlib
import json
import os
import runpy
import statistics
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path.cwd()
report: dict[str, Any] = {}


def record(**facts: object) -> None:
    """Add facts to the report and save it at once, since the next step may crash."""
    report.update(facts)
    (FOLDER / "report.partial").write_text(json.dumps(report))
    (FOLDER / "report.partial").replace(FOLDER / "report.json")


def moved(value: Any, device: Any) -> Any:
    """A copy on `device` with the same strides and offset, which `Tensor.to` does not always keep."""
    import torch

    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().resolve_conj().resolve_neg()
    raw = torch.empty(0, dtype=torch.uint8, device=value.device).set_(value.untyped_storage())
    storage = raw.to(device, copy=True).untyped_storage()
    empty = torch.empty(0, dtype=value.dtype, device=device)
    return empty.set_(storage, value.storage_offset(), value.shape, value.stride())


def milliseconds_per_call(call: Callable[[], object]) -> float:
    """Time a call, as the median over batches that are each long enough to measure."""
    import torch

    def batch(calls: int) -> float:
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(calls):
            call()
        stop.record()
        stop.synchronize()
        return max(float(start.elapsed_time(stop)) / calls, 1e-6)

    batch(3)
    calls = max(1, min(1000, int(20 / batch(3))))
    return statistics.median(batch(calls) for _ in range(11))


def watch_execute(definition: Any, options: dict[str, Any]) -> None:
    import torch

    original = definition.execute

    def execute(self: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        record(stage="setup")
        if options["inputs"]:
            given = torch.load(options["inputs"], weights_only=True)
            inputs = [moved(new, getattr(old, "device", "cpu")) for new, old in zip(given, inputs, strict=True)]
        record(stage="execute")
        result = original(self, inputs, *arguments, **keywords)
        torch.cuda.synchronize()
        if options["timed"]:
            record(milliseconds=milliseconds_per_call(lambda: original(self, inputs, *arguments, **keywords)))
        outputs = result[0] if isinstance(result, tuple) else result
        record(stage="setup")
        if options["results"]:
            saved = {"outputs": outputs, "inputs_after": inputs}
            torch.save({key: [moved(x, "cpu") for x in xs] for key, xs in saved.items()}, options["results"])
        types = [[list(output.shape), str(output.dtype).removeprefix("torch.")] for output in outputs]
        record(stage="after", outputs=types)
        return result

    definition.execute = execute


def run(options: dict[str, Any]) -> None:
    record(stage="import")
    tempfile.tempdir = None
    import torch

    module = importlib.import_module(options["module"])
    record(stage="device")
    record(gpu=torch.cuda.get_device_name())
    torch.manual_seed(0)
    watch_execute(module.FusionDefinition, options)
    record(stage="define")
    sys.argv = ["script.py"]
    runpy.run_path("script.py", run_name="__main__")


def main() -> None:
    faulthandler.enable()
    status = 0
    try:
        run(json.loads((FOLDER / "options.json").read_text()))
    except BaseException as failure:
        if not isinstance(failure, SystemExit) or failure.code:
            status = 1
            traceback.print_exc()
            # An error from NVRTC has the whole kernel in its middle.
            text = str(failure)
            cut = text.rfind("CUDA NVRTC compile error")
            text = text if cut < 2000 else f"{text[:500]}\n[...]\n{text[cut:]}"
            record(exception=type(failure).__name__, message=text[:200_000])
    record(finished=True)
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)
    # Skips the exit handlers, in which older releases write out their kernel cache.
    os._exit(status)


if __name__ == "__main__":
    main()
