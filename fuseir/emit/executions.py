"""Writes the calls that run a fusion, with as much of each as the release and its API can take."""

import json
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from fuseir.analysis.reference.inputs import input_code
from fuseir.analysis.replay import Replay
from fuseir.diagnostics import Diagnostic, note, warning
from fuseir.ir import Execution
from fuseir.ops.calls import literal
from fuseir.ops.target import Target

_VARIABLES = {"_enable_options": "NVFUSER_ENABLE", "_disable_options": "NVFUSER_DISABLE"}
# The day on which each method and each keyword of `execute` reached nvFuser's main branch.
_GAINED = {
    "legacy": {
        "execute": date.min,
        "device": date.min,
        "override_user_schedule": date.min,
        "capture_debug_output": date(2023, 8, 18),
        "profile": date(2024, 6, 6),
        "print_repro": date(2024, 10, 8),
        "save_repro_inputs": date(2024, 10, 8),
        **dict.fromkeys(_VARIABLES, date(2024, 11, 13)),
    },
    "direct": {
        "execute": date.min,
        "device": date.min,
        **dict.fromkeys(("save_repro_inputs", *_VARIABLES), date(2025, 8, 24)),
        "manual_execute": date(2025, 9, 18),
    },
}


def takes(target: Target, name: str) -> bool:
    """Whether to write a method or a keyword. One that no API has is kept, so that nvFuser rejects it as it did."""
    gained = _GAINED[target.api].get(name)
    if gained is None:
        return all(name not in names for names in _GAINED.values())
    return target.date is None or target.date > gained


def _left_out(call: Execution, target: Target) -> dict[str, Any]:
    """The keywords that the target lacks, apart from those that only repeat their default."""
    return {name: value for name, value in call.options if value and not takes(target, name)}


def _settings(call: Execution, target: Target) -> dict[str, str]:
    options = {_VARIABLES[name]: value for name, value in _left_out(call, target).items() if name in _VARIABLES}
    return {name: ",".join(value) if isinstance(value, tuple) else str(value) for name, value in options.items()}


def settings_for(calls: Sequence[Replay], target: Target) -> dict[str, str]:
    """The variables that stand in for the calls' options, in a release that takes options in no other way."""
    return _settings(calls[0].call, target)


def obstacles(calls: Sequence[Replay], target: Target) -> Iterator[Diagnostic]:
    """What makes the target's calls another program than the script's, so that its outcome says nothing of that."""
    for call, *_ in calls:
        if not takes(target, call.method):
            message = f"`{call.method}` needs the direct API, in a build after {_GAINED['direct'][call.method]}"
            yield warning("call-changed", message, call.line)
        elif _settings(call, target) != settings_for(calls, target):
            message = "the calls have different options, and this release takes only one set, from the environment"
            yield warning("call-changed", message, call.line)


def omissions(calls: Sequence[Replay], target: Target, sets_variables: bool) -> Iterator[Diagnostic]:
    """The keywords that the target lacks. With `sets_variables`, the caller sets those of `settings_for`."""
    if words := " ".join(f"{name}={value}" for name, value in settings_for(calls, target).items()):
        cause, line = "this release takes options only from the environment", calls[0].call.line
        if sets_variables:
            yield note("options-moved", f"{cause}, so it runs with {words}", line)
        else:
            yield warning("options-dropped", f"{cause}: run the script with {words}", line)
    lacked = {name: call.line for call, *_ in reversed(calls) for name in _left_out(call, target)}
    for name in sorted(lacked.keys() - _VARIABLES.keys()):
        message = f"`{name}` is left out, since `execute` does not take it in this release's {target.api} API"
        yield warning("options-dropped", message, lacked[name])


def _value(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value) if isinstance(value, str) else literal(value)


def call_text(call: Execution, target: Target) -> str:
    """The expression that runs `fd` on `inputs`."""
    keywords = "".join(f", {name}={_value(value)}" for name, value in call.options if takes(target, name))
    return f"fd.{call.method if takes(target, call.method) else 'execute'}(inputs{keywords})"


def call_lines(calls: Sequence[Replay], target: Target, empty: bool) -> Iterator[str]:
    """The statements that make each call's inputs and run it. With `empty`, the inputs' elements are left unset."""
    for at, (call, times, *_) in enumerate(calls):
        yield from [""] if at else []
        yield "inputs = ["
        yield from (f"    {input_code(example, empty)}," for example in call.examples if example is not None)
        yield "]"
        statement = f"outputs = {call_text(call, target)}"
        yield from [statement] if times == 1 else [f"for _ in range({times}):", f"    {statement}"]
