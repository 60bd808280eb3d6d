"""Runs several forms of one fusion in one process: compiles each, checks its values where they lie, and times it.

Real fusions are too large to compare on the CPU, so fuseir's own reference runs here, with the release's torch.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import pickle
import runpy
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from fuseir.analysis.reference.draws import expectations
from fuseir.analysis.reference.inputs import restored
from fuseir.analysis.reference.interpreter import NEVER
from fuseir.analysis.reference.judge import Expectation, Verdict
from fuseir.analysis.reference.screen import is_close
from fuseir.diagnostics import FuseirError
from fuseir.probe.child.probe import move_to_present_gpu, moved, outputs_of
from fuseir.probe.child.timing import kernel_times, turn
from fuseir.records import Evaluation

_LONGEST_NAME = 120


@contextlib.contextmanager
def _filling_new_memory() -> Iterator[None]:
    """An element that a kernel leaves unwritten must not pass because an earlier form put the right value there."""
    # The public function imports torch's compiler, which takes seconds.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


class Heat:
    def __init__(self, module: Any, options: dict[str, Any], record: Callable[..., None]) -> None:
        self.module, self.options, self.record = module, options, record
        self.calls, self.tensors, self.coarseness = pickle.loads(Path("subject.pickle").read_bytes())
        self.expected: dict[int, list[Expectation]] = {}
        self.entry: dict[str, Any] = {}
        self.latest_inputs: Any = None
        self.execute = module.FusionDefinition.execute
        module.FusionDefinition.execute = lambda *arguments, **keywords: self.watch(*arguments, **keywords)

    def run(self) -> None:
        """Go through the scripts until one fails, since that may have left the GPU unusable, or the time is up."""
        started, finished = time.monotonic(), list[dict[str, Any]]()
        for name in self.options["scripts"]:
            if finished and time.monotonic() - started > self.options["seconds"]:
                break
            ctypes.CDLL(None).fflush(None)
            os.write(1, self.options["divider"].encode())
            self.record(stage="define", call=0)
            if hasattr(self.module, "FusionCache"):
                # The legacy API would reuse the kernels of a form that differs only in its options.
                self.module.FusionCache.reset()
            self.entry = {"outputs": [], "unchecked": [], "kernels": [], "rounds": [0.0] * self.options["rounds"]}
            move_to_present_gpu(Path(name), torch.cuda.device_count())
            runpy.run_path(name, run_name="__main__")
            finished.append(self.entry)
            self.record(stage="after", entrants=finished)
            if "difference" in self.entry:
                break

    def watch(self, definition: Any, inputs: Any, **keywords: Any) -> None:
        """Stands for `execute`."""
        if inputs is self.latest_inputs or "difference" in self.entry:
            return
        self.latest_inputs, call = inputs, len(self.entry["outputs"])
        for name in ("capture_debug_output", "profile"):
            keywords.pop(name, None)
        self.record(stage="setup", call=call)
        for draw, expectation in enumerate(self.expectations(call)):
            pairs = zip(expectation.inputs, inputs, strict=True)
            own = [moved(new, old.device) if isinstance(old, torch.Tensor) else old for new, old in pairs]
            self.record(stage="execute")
            with _filling_new_memory():
                outputs = list(outputs_of(self.execute(definition, own, **keywords)))
            torch.cuda.synchronize()
            self.record(stage="setup")
            if not draw:
                self.entry["outputs"].append([[list(x.shape), str(x.dtype).removeprefix("torch.")] for x in outputs])
                self.entry.setdefault("gpu_share", _share_of_memory())
            verdict = self.judge(expectation, Evaluation(outputs, [_on_gpu(x) for x in own]))
            self.entry["unchecked"] += [] if draw else verdict.unchecked
            if verdict.difference:
                self.entry |= {"difference": verdict.difference, "is_of_kind": verdict.is_of_kind, "call": call}
                return
        del outputs
        if self.options["rounds"]:
            lock, rounds = self.options["lock"], self.options["rounds"]
            times = kernel_times(lambda: self.execute(definition, own, **keywords), lock, rounds)
            self.entry["rounds"] = [sum(pair) for pair in zip(self.entry["rounds"], times.rounds, strict=True)]
            self.entry["kernels"] += [(name[:_LONGEST_NAME], took) for name, took in times.kernels]

    def expectations(self, call: int) -> list[Expectation]:
        if call not in self.expected:
            values = None if call or self.tensors is None else [_on_gpu(x) for x in restored(self.tensors)]
            with torch.device("cuda"):
                self.expected[call] = expectations(self.calls[call], values, call, NEVER)
        return self.expected[call]

    def judge(self, expectation: Expectation, got: Evaluation) -> Verdict:
        with torch.device("cuda"):
            passes = is_close(got, expectation.own())
            if passes and not self.options["thorough"]:
                return Verdict()
            with turn(self.options["lock"], alone=False):
                try:
                    return expectation.judge(got, self.coarseness)
                except (FuseirError, torch.cuda.OutOfMemoryError) as failure:
                    if not passes:
                        raise
                    why = str(failure).partition("\n")[0].partition(". ")[0]
                finally:
                    torch.cuda.empty_cache()
        return Verdict(unchecked=(f"the results are close to torch's, and could not be judged more finely: {why}",))


def _on_gpu(value: Any) -> Any:
    return moved(value, "cuda") if isinstance(value, torch.Tensor) and not value.is_cuda else value


def _share_of_memory() -> float:
    """How much of the GPU's memory this process has needed."""
    context = 1 << 30
    total = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return float((torch.cuda.max_memory_reserved() + context) / total)
