"""Writes the part of a test that makes inputs, runs the fusion and checks what it gives."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from fuseir.analysis.reference.leeway import coarseness_of
from fuseir.analysis.replay import Replay, gpu_number, gpus_of
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.emit.cpp import history
from fuseir.emit.cpp.checks import Checks
from fuseir.emit.cpp.inputs import MOST_SPELLED, spelled_out, tensor_code
from fuseir.emit.cpp.syntax import block, braced, comment, numbers, string, typed_literal, variable
from fuseir.emit.formats import Request
from fuseir.emit.pytest.reference import Reference, reference_for
from fuseir.ir import Example, Execution, Fusion, Tensor

_KEYWORDS = {"_enable_options": "NVFUSER_ENABLE", "_disable_options": "NVFUSER_DISABLE"}
_OPTION = re.compile(r"([^,()]+)(?:\(([^)]*)\))?")
"""One option in a variable's value, with its arguments."""


class Runs:
    """The calls of one test. `lines` writes them, and leaves in `said` what they lose or do not check."""

    def __init__(self, fusion: Fusion, calls: Sequence[Replay], day: date, request: Request) -> None:
        self.fusion, self.calls, self.day, self.request = fusion, calls, day, request
        self.has_holder = history.has(day, "argument_holder")
        self.is_manual = calls[0].call.method == "manual_execute"
        self.said: list[Diagnostic] = []

    def lines(self) -> list[str]:
        if self.is_manual and not (self.has_holder and all(into is None for _, into, _ in self.fusion.outputs)):
            message = "`manual_execute` has a C++ form only from 0.2.27 on, and with no update in place"
            raise FuseirError("unsupported-op", message, self.calls[0].call.line)
        executor = "KernelExecutor ke;" if self.is_manual else "FusionExecutorCache executor_cache(std::move(fusion));"
        if len(self.calls) == 1:
            return [executor, "", *self._replay(self.calls[0])]
        return [executor, *(line for replay in self.calls for line in ("", *block("", self._replay(replay))))]

    def _replay(self, replay: Replay) -> list[str]:
        call, given = replay.call, replay.reference
        examples, tensors = self._examples(replay)
        reference = Reference()
        if given is not None:
            reference = reference_for(given, tensors, coarseness_of(self.fusion.executions, self.request.environment))
        gpu = next(iter(gpus_of(call)), 0)
        lines, run = [*self._inputs(examples, gpu, reference.on_host), ""], [*self._options(call), *self._run(call)]
        if given is None:
            lines += run
        else:
            checks = Checks(given, reference, self.has_holder)
            assertions = list(checks.lines("fusion.get()" if self.is_manual else "executor_cache.fusion()", examples))
            wanted = checks.wanted.lines_for(assertions)
            lines += [*wanted, *([""] if wanted else []), *run, "", *assertions]
            self.said += checks.said
        lines = _seeded(lines, reference.seeds)
        if replay.times > 1:
            lines = block(f"for (int run = 0; run < {replay.times}; run++)", lines)
        if any("options." in line for line in lines):
            lines.insert(0, f"auto options = at::TensorOptions().device(at::kCUDA, {gpu});")
        return lines

    def _examples(self, replay: Replay) -> tuple[list[Example], Sequence[Any] | None]:
        """A call's arguments, and the user's own tensors if the arguments hold their elements."""
        examples, tensors = [one for one in replay.call.examples if one is not None], self.request.tensors
        if tensors is None or replay is not self.calls[0] or replay.reference is None:
            return examples, None
        if (spelled := spelled_out(examples, tensors)) is not None:
            return spelled, tensors
        why = f"the test spells out at most {MOST_SPELLED:,} elements, and none of fp4"
        self.said.append(warning("values-dropped", f"random values stand in for those of the inputs: {why}"))
        return examples, None

    def _inputs(self, examples: Sequence[Example], gpu: int, on_host: bool) -> Iterator[str]:
        names = []
        for at, example in enumerate(examples):
            if example.shape is None:
                names.append(typed_literal(example.value, "std" if self.has_holder else "c10"))
                continue
            # A call that does not fit may have more arguments than the fusion has inputs, or other kinds.
            value = self.fusion.inputs[at] if at < len(self.fusion.inputs) else None
            names.append(variable("t", value.name) if isinstance(value, Tensor) else f"argument{at}")
            yield f"at::Tensor {names[-1]} = {tensor_code(example, gpu, on_host)};"
        holder = "KernelArgumentHolder" if self.has_holder else "std::vector<c10::IValue>"
        yield f"{holder} inputs{f' = {braced(names)}' if names else ''};"

    def _settings(self, call: Execution) -> dict[str, str]:
        """All of a call's options, as variables of the environment."""
        settings = {name: value for name, value in self.request.environment.items() if value}
        for keyword, value in call.options:
            if value and keyword in _KEYWORDS:
                name, listed = _KEYWORDS[keyword], value if isinstance(value, tuple) else (value,)
                settings[name] = ",".join(filter(None, (settings.get(name), *map(str, listed))))
            elif value and keyword != "device":
                self.said.append(warning("options-dropped", f"`{keyword}` is left out of the C++ test", call.line))
        return settings

    def _options(self, call: Execution) -> Iterator[str]:
        for name, value in self._settings(call).items():
            if name not in _KEYWORDS.values() or not history.has(self.day, "options_by_name"):
                message = f"the test cannot set this itself: run it with {name}={value}"
                self.said.append(warning("options-dropped", message, call.line))
                continue
            kind = name.removeprefix("NVFUSER_").title()
            yield f"{kind}OptionsGuard {kind.lower()}_guard;"
            for option, arguments in _OPTION.findall(value):
                more = f", {braced(map(string, arguments.split(',')))}" if arguments else ""
                yield f"{kind}OptionsGuard::getCurOptions().set(stringTo{kind}Option({string(option)}).value(){more});"

    def _run(self, call: Execution) -> list[str]:
        if self.is_manual:
            return [
                *block("if (!ke.isCompiled())", ["ke.compile(fusion.get(), inputs);"]),
                "auto outputs = ke.run(inputs);",
            ]
        gpu = gpu_number(dict(call.options).get("device"))
        device = "" if gpu is None else f", std::nullopt, /*selected_device=*/{gpu}"
        return [f"auto outputs = executor_cache.runFusionWithInputs(inputs{device});"]


def _seeded(lines: list[str], seeds: Sequence[int]) -> list[str]:
    if len(seeds) == 1:
        return [f"at::manual_seed({seeds[0]});", *lines] if any("at::rand" in line for line in lines) else lines
    why = comment("One draw of inputs may hide a misplaced element.")
    return [why, *block(f"for (int seed : {numbers(seeds)})", ["at::manual_seed(seed);", *lines])]
