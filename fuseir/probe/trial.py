"""Tries one fusion under any release: emits it in that release's spelling, runs it, and compares with torch."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.analysis.reference.compare import first_difference
from fuseir.analysis.reference.evaluation import Evaluation
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate, require_memory
from fuseir.analysis.sizes import Sizes
from fuseir.diagnostics import FuseirError
from fuseir.emit.script import emit_script
from fuseir.ir import Fusion
from fuseir.ops.spec import torch
from fuseir.ops.target import Target
from fuseir.probe.classify import lacks_api
from fuseir.probe.device import Device
from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Runner
from fuseir.releases.release import Api, Release


class Tried(NamedTuple):
    outcome: Outcome
    api: Api
    results: Evaluation | None = None
    """What the GPU computed, if that was asked for."""


class Trial:
    """`fusion` is usable, and `sizes` is solved for it. Threads may share a trial.

    `api` insists on one Python API in releases that have it. `tensors` are the user's own inputs.
    """

    def __init__(
        self, fusion: Fusion, sizes: Sizes, api: str | None = None, tensors: Sequence[Any] | None = None
    ) -> None:
        self.fusion, self.sizes, self.api, self.tensors = fusion, sizes, api, tensors
        self._lock = threading.Lock()
        self._reference: tuple[list[Any], Evaluation] | None = None

    def scripts(self, release: Release, device: Device) -> dict[Api, str]:
        """A script for each API worth trying, the best first."""
        apis = [release.api(self.api or self.fusion.api)]
        if self.api is None:
            apis += [release.api("legacy"), release.api("direct")]
        scripts, refusals = {}, []
        for api in dict.fromkeys(apis):
            try:
                scripts[api] = emit_script(
                    self.fusion,
                    Target(api, release.date),
                    inputs="empty" if device.kind == "compile" else "random",
                    sizes=self.sizes,
                )
            except FuseirError as refusal:
                refusals.append(refusal)
        if not scripts:
            raise refusals[0]
        return scripts

    def reference(self) -> tuple[list[Any], Evaluation]:
        """The inputs, and what torch makes of them. Raises if torch can't evaluate the fusion."""
        with self._lock:
            if self._reference is None:
                require_memory(self.fusion, self.sizes)
                inputs = list(self.tensors or make_inputs(self.sizes.examples))
                self._reference = inputs, evaluate(self.fusion, inputs)
            return self._reference

    def run(
        self,
        runner: Runner,
        *,
        compare: bool = False,
        keep_results: bool = False,
        timed: bool = False,
        kernels: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Tried:
        """`compare`, `keep_results` and `timed` need a real GPU."""
        given = self.reference()[0] if compare else self.tensors if runner.device.kind == "gpu" else None
        with tempfile.TemporaryDirectory(prefix="fuseir-") as folder:
            inputs = None if given is None else _saved(given, Path(folder, "inputs.pt"))
            results = Path(folder, "results.pt") if compare or keep_results else None
            for api, script in self.scripts(runner.release, runner.device).items():
                outcome = runner.run(script, env=env, inputs=inputs, results=results, kernels=kernels, timed=timed)
                tried = Tried(outcome, api)
                if not lacks_api(outcome):
                    break
            if results is None or outcome.kind != "ok":
                return tried
            saved = torch.load(results, weights_only=True)
        got = Evaluation(saved["outputs"], saved["inputs_after"])
        if compare and (difference := first_difference(self.fusion, got, self.reference()[1])):
            signature = "values differ from torch" if " differs in " in difference else "outputs differ in kind"
            outcome = replace(
                outcome, kind="mismatch", signature=signature, signatures=(signature,), message=difference
            )
        return Tried(outcome, tried.api, got)


def _saved(values: Sequence[Any], path: Path) -> Path:
    try:
        torch.save(list(values), path)
    except RuntimeError as failure:
        raise FuseirError("cannot-write", f"cannot write the inputs to {path}: {failure}") from None
    return path
