"""Runs script.py in the current folder under nvFuser, and writes what happened to report.json."""

from __future__ import annotations

import ctypes
import faulthandler
import importlib
import itertools
import json
import os
import re
import runpy
import statistics
import sys
import tempfile
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

FOLDER = Path.cwd()
DEVICE = re.compile(r'\bdevice=(?:"cuda(?::(\d+))?"|(\d+))')
LINE_BUFFERED = 1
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


def watched(original: Callable[..., Any], options: dict[str, Any], seen: list[Any]) -> Callable[..., Any]:
    """A method that runs a fusion, made to report on each call. `seen` holds the arguments of the latest."""
    import torch

    def execute(self: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        # It would take the dumps that the outcome is read from.
        keywords.pop("capture_debug_output", None)
        if "FUSEIR_GPU_MODEL" in os.environ:
            # The profiler does not load without a real GPU.
            keywords.pop("profile", None)
        is_repeat = bool(seen) and inputs is seen[0]
        returned = report.get("outputs", [])
        suffix = f".{len(returned)}" if returned else ""
        if not is_repeat:
            record(stage="setup", call=len(returned))
            seen[:] = inputs, replaced(inputs, options["inputs"] and options["inputs"] + suffix)
        inputs = seen[1]
        record(stage="execute")
        result = original(self, inputs, *arguments, **keywords)
        torch.cuda.synchronize()
        if options["timed"] and not returned:
            record(milliseconds=milliseconds_per_call(lambda: original(self, inputs, *arguments, **keywords)))
        if not is_repeat:
            record(stage="setup")
            if options["results"]:
                save(result, inputs, options["results"] + suffix)
                for draw in further_draws(options["inputs"], suffix):
                    drawn = replaced(inputs, options["inputs"] + draw)
                    record(stage="execute")
                    again = original(self, drawn, *arguments, **keywords)
                    torch.cuda.synchronize()
                    record(stage="setup")
                    save(again, drawn, options["results"] + draw)
            kinds = [[list(output.shape), str(output.dtype).removeprefix("torch.")] for output in outputs_of(result)]
            returned = [*returned, kinds]
        record(stage="after", outputs=returned)
        return result

    return execute


def outputs_of(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def save(result: Any, inputs: Any, path: str) -> None:
    import torch

    saved = {"outputs": outputs_of(result), "inputs_after": inputs}
    torch.save({key: [moved(value, "cpu") for value in values] for key, values in saved.items()}, path)


def further_draws(inputs: str | None, suffix: str) -> Iterator[str]:
    """The suffixes of the files that hold more inputs for a call, since some values hide a wrong result."""
    suffixes = (f"{suffix}-{number}" for number in itertools.count(1))
    return itertools.takewhile(lambda draw: inputs and os.path.exists(inputs + draw), suffixes)


def replaced(inputs: Any, path: str | None) -> Any:
    """The inputs, with the tensors of this file in their place if there is one. Numbers stay as the script has them."""
    import torch

    if not path or not os.path.exists(path):
        return inputs
    pairs = zip(torch.load(path, weights_only=True), inputs, strict=True)
    return [moved(new, old.device) if isinstance(old, torch.Tensor) else old for new, old in pairs]


def move_to_present_gpu(script: Path, present: int) -> None:
    """Make a script that uses one GPU, which this machine does not have, use the first."""
    text = script.read_text(encoding="utf-8")
    named = {int(quoted or bare or 0) for quoted, bare in DEVICE.findall(text)}
    if max(named, default=0) >= present:
        if len(named) > 1:
            raise RuntimeError(f"the script uses {len(named)} GPUs, up to cuda:{max(named)}, and there is no such GPU")
        script.write_text(DEVICE.sub('device="cuda:0"', text), encoding="utf-8")


def run_heat(module: Any, options: dict[str, Any]) -> None:
    record(stage="setup")
    # Only fuseir's own folder may be seen: the libraries beside it are another Python's.
    package = sys.modules["fuseir"] = types.ModuleType("fuseir")
    package.__path__ = [str(Path(__file__).parents[2])]
    importlib.import_module("fuseir.probe.child.heat").Heat(module, options, record).run()


def run(options: dict[str, Any]) -> None:
    record(stage="import")
    tempfile.tempdir = None
    import torch

    if "FUSEIR_GPU_MODEL" in os.environ:
        # torch chose its number of threads before the fork.
        torch.set_num_threads(min(torch.get_num_threads(), int(os.environ["FUSEIR_THREADS"])))
    module = importlib.import_module(options["module"])
    if options["crash_handler"]:
        ctypes.CDLL(options["crash_handler"]).fuseir_watch_for_crashes()
    record(stage="device")
    record(gpu=torch.cuda.get_device_name())
    torch.manual_seed(0)
    if "heat" in options:
        return run_heat(module, options["heat"])
    move_to_present_gpu(FOLDER / "script.py", torch.cuda.device_count())
    definition = module.FusionDefinition
    seen: list[Any] = []
    methods = {name: getattr(definition, name) for name in ("execute", "manual_execute") if hasattr(definition, name)}
    for name, method in methods.items():
        setattr(definition, name, watched(method, options, seen))
    if "FUSEIR_SHARE_PROCESS" in os.environ and hasattr(module, "FusionCache"):
        module.FusionCache.reset()
    record(stage="define")
    sys.argv = ["script.py"]
    try:
        runpy.run_path("script.py", run_name="__main__")
    finally:
        for name, method in methods.items():
            setattr(definition, name, method)


def is_unharmed() -> bool:
    """Whether another script can follow. nvFuser's own exceptions leave the GPU usable, and those of CUDA don't."""
    message = report.get("message")
    return not (FOLDER / "unmodelled").exists() and (message is None or ("csrc/" in message and "CUDA" not in message))


def main(may_go_on: bool) -> None:
    faulthandler.enable()
    # A crash must not lose the last dumps, and the server may be waiting for one of their lines.
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, LINE_BUFFERED, 0)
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
    libc.fflush(None)
    if may_go_on and is_unharmed():
        return
    # Skips the exit handlers, in which older releases write out their kernel cache.
    os._exit(status)


if __name__ == "__main__":
    main(globals().get("may_go_on", False))
