"""A test in the style of nvFuser's own, which compares with eager PyTorch and needs only torch and nvFuser."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fuseir.analysis.caveats import prepare
from fuseir.analysis.reference.inputs import input_code
from fuseir.analysis.reference.leeway import coarseness_of
from fuseir.analysis.replay import Replay, caveats, replays
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import Diagnostic, note
from fuseir.emit.eager.function import eager_function
from fuseir.emit.executions import call_text, omissions, settings_for
from fuseir.emit.formats import Request
from fuseir.emit.pytest.checks import Checks
from fuseir.emit.pytest.reference import Reference, reference_for
from fuseir.emit.script import MODULES, changes, definition_lines, header_lines, note_lines, old_release
from fuseir.emit.targets import targets_for
from fuseir.emit.values import own_inputs
from fuseir.ir import Fusion
from fuseir.ops.target import Target


def write(fusion: Fusion, request: Request) -> str:
    """A module with one test. It has no guard against any release, since only the results are to decide."""
    given = prepare(fusion, request.say)
    target, calls = targets_for(fusion, request.api, request.release)[0], replays(given)
    definition = definition_lines(*given, target)
    settings = _settings(request, calls, target)
    said = [*caveats(calls), *changes(given, calls, target), *omissions(calls, target, sets_variables=True)]
    if settings:
        message = "the test sets nvFuser's options for its whole process, so run its file alone"
        said.append(note("options-moved", message))
    if request.release is None and request.api is None and target.api == "direct":
        said += old_release(fusion)
    runs = _Runs(request, target, coarseness_of(fusion.executions, settings))
    statements = [line for call in calls for line in ("", *runs.lines(call))]
    request.say(said := list(dict.fromkeys([*said, *runs.caveats])))
    body = [
        "def fusion_func(fd: FusionDefinition) -> None:",
        *_indented(definition),
        *(line for source in runs.references for line in ("", *source.splitlines())),
        "",
        "with FusionDefinition() as fd:",
        "    fusion_func(fd)",
        *statements,
    ]
    name = _test_name(request.path)
    lines = [
        *header_lines(None if request.release else fusion.release, fusion.gpu),
        *note_lines([*assumptions(given.fusion), *given.sizes.diagnostics, *said]),
        *_setting_lines(settings),
        "import torch",
        f"from {MODULES[target.api]} import DataType, FusionDefinition",
        *(f"\n\n{source}" for source in dict.fromkeys(runs.helpers)),
        f"\n\ndef {name}():",
        *_indented(body),
        '\n\nif __name__ == "__main__":',
        f"    {name}()",
    ]
    return "\n".join(lines) + "\n"


class _Runs:
    """Writes the statements for each call, and collects the functions that those need."""

    def __init__(self, request: Request, target: Target, coarseness: float) -> None:
        self._request, self._target, self._coarseness = request, target, coarseness
        self._names: dict[str, str] = {}
        self.references: list[str] = []
        self.helpers: list[str] = []
        self.caveats: list[Diagnostic] = []

    def lines(self, replay: Replay) -> list[str]:
        examples = [example for example in replay.call.examples if example is not None]
        own = own_inputs(examples, self._request) if replay.reference else None
        reference = Reference()
        if replay.reference:
            reference = reference_for(replay.reference, self._request.tensors if own else None, self._coarseness)
        made = (f"    {input_code(example, on_host=reference.on_host)}," for example in examples)
        lines = [*(own or ["inputs = [", *made, "]"]), *self._checked_call(replay, reference)]
        if len(reference.seeds) == 1:
            lines = ["torch.manual_seed(0)", *lines]
            return lines if replay.times == 1 else [f"for _ in range({replay.times}):", *_indented(lines)]
        listed = f"{list(reference.seeds)}{f' * {replay.times}' if replay.times > 1 else ''}"
        why = "# One draw of inputs may hide a misplaced element."
        return [why, f"for seed in {listed}:", *_indented(["torch.manual_seed(seed)", *lines])]

    def _checked_call(self, replay: Replay, reference: Reference) -> Iterator[str]:
        call = call_text(replay.call, self._target)
        if replay.reference is None:
            yield call
            return
        checks = Checks(replay.reference, reference)
        self.caveats += [*reference.caveats, *checks.caveats]
        self.helpers += [inspect.getsource(helper).rstrip() for helper in checks.helpers]
        if checks.compares:
            copy = 'x.to("cpu", copy=True)' if reference.on_host else "x.clone()"
            has_numbers = any(example and example.shape is None for example in replay.call.examples)
            yield f"eager_inputs = [{copy}{' if torch.is_tensor(x) else x' if has_numbers else ''} for x in inputs]"
        # nvFuser goes first, so that its outputs cannot lie in memory where torch has left the right values.
        yield f"nvf_out = {call}"
        if checks.compares:
            yield f"eager_out = {self._reference(reference)}(*eager_inputs)"
        yield from checks.lines

    def _reference(self, reference: Reference) -> str:
        """Name the function for this call. Other sizes may need another one."""
        assert reference.given is not None
        device = '"cpu"' if reference.on_host else '"cuda"'
        *helpers, source = eager_function(reference.given, "reference", device).definitions
        if source not in self._names:
            self._names[source] = name = f"reference{len(self._names) + 1}" if self._names else "reference"
            self.references.append(source.replace("reference", name, 1))
            self.helpers += helpers
        return self._names[source]


def _settings(request: Request, calls: Sequence[Replay], target: Target) -> dict[str, str]:
    """The variables with the options of the user's environment, and those that the target's calls cannot take."""
    sources = request.environment, settings_for(calls, target)
    names = sorted({name for source in sources for name, value in source.items() if value})
    return {name: ",".join(dict.fromkeys(filter(None, (one.get(name) for one in sources)))) for name in names}


def _setting_lines(settings: dict[str, str]) -> list[str]:
    lines = [f"os.environ[{json.dumps(name)}] = {json.dumps(value)}" for name, value in settings.items()]
    why = "# nvFuser reads its options once in a process, so run this file alone."
    return ["import os", "", why, *lines, ""] if lines else []


def _test_name(path: Path | None) -> str:
    stem = path.stem.removeprefix("test_") if path else ""
    return f"test_{re.sub(r'[^0-9A-Za-z]+', '_', stem).strip('_') or 'fusion'}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]
