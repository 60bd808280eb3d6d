"""Turns what a process left behind into an outcome, and tells a fusion's failure from the machine's."""

import re
import signal
from dataclasses import replace
from typing import Any, NamedTuple

from fuseir.probe.devices.device import Device
from fuseir.probe.outcome import Outcome, resources_in, segments_in
from fuseir.probe.signature import crash_signature, is_nvfuser_check, signatures_of, without_backtraces
from fuseir.records import Kind

SKIP_CODE = 125
"""As for `git bisect run`."""

# Python raises these when a script spells something in a way that the release doesn't know.
_SPELLING_ERRORS = {
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "SyntaxError",
    "TypeError",
}
_MACHINE_ERRORS = re.compile(
    r"CUDA (error: )?out of memory|No space left on device|Parsing \w+ failed|Found no NVIDIA driver"
    r"|driver on your system is too old|no kernel image is available"
    r"|CUDA_ERROR_(UNSUPPORTED_PTX|OUT_OF_MEM)\w+|No CUDA GPUs are available|failed to open libnvrtc\S*"
    r"|invalid device ordinal"
)
_CUDA_HEADERS = re.compile(
    r"NVRTC compile error:(?:(?!error\b *:).)*?(?:error: could not open source file (?P<missing>\S+)"
    r"|(?P<unfit>/\S+/cuda_\w+\.h(?:pp)?)\(\d+\): error)",
    re.DOTALL,
)
"""Kernels that sort or scan include CUB from this machine's CUDA, which may be missing or of another version."""
_UNKNOWN_OPTION = re.compile(r"Unrecognized (en|dis)able_option: .*|execute\(\) got an unexpected keyword argument .*")
_FAULT = re.compile(r"fuseir-cpu: fault: (?P<kind>[^:\n]+): (?P<details>.*)")
OVER_MEMORY = "over the memory limit"
_LACKS_API = "this release's Python API lacks something"
# A shell reports a signal as 128 more than its number.
_CRASH_SIGNALS = [one for one in signal.Signals if one.name in ("SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV")]


class Remains(NamedTuple):
    """What a probe's process left behind."""

    exit_code: int | None
    """None if the process could not be started or watched."""
    limit: str | None
    exceeded: str | None
    seconds: float
    report: dict[str, Any]
    stdout: str
    stderr: str
    unmodelled: tuple[str, ...]
    faults: str = ""
    """What the CPU device wrote of its faults to a file, which a program can't redirect as it can stderr."""
    progress: str = ""
    """The last that was heard of a long kernel."""


def script_outcome(remains: Remains, device: Device) -> Outcome:
    report, stage = remains.report, remains.report.get("stage")
    returned = [tuple((tuple(shape), dtype) for shape, dtype in call) for call in report.get("outputs", ())]
    base = replace(
        _base(remains, device),
        segments=segments_in(remains.stdout),
        resources=resources_in(remains.stdout),
        outputs=returned[0] if returned else (),
        later_outputs=tuple(returned[1:]),
        milliseconds=(report["milliseconds"],) if "milliseconds" in report else (),
    )
    exception, message = report.get("exception"), without_backtraces(report.get("message", ""))
    if doubt := device.doubt(remains.unmodelled):
        return _unavailable(base, doubt)
    if report.get("finished") and not exception:
        return base if stage == "after" else _unavailable(base, "the script never executes a fusion")
    if stage not in ("define", "execute", "after"):
        problem = {"import": "nvFuser does not load", "device": "no usable GPU"}.get(stage or "", "cannot run")
        cause = _first_line(message) or _over_limit(remains) or _last_line(remains.stderr) or "the process died"
        return _unavailable(base, f"{problem}: {cause}")
    if stage == "define" and exception in _SPELLING_ERRORS:
        return _unavailable(base, f"{_LACKS_API}: {exception}: {_first_line(message)}")
    if unknown := _UNKNOWN_OPTION.search(message):
        return _unavailable(base, f"{_LACKS_API}: {unknown[0][:300]}")
    base = replace(base, stage="define" if stage == "define" else "execute", call=report.get("call", 0))
    if fault := _fault(base, remains):
        return fault
    if exception:
        return _excused(_failure(base, "error", signatures_of(message, exception), message), remains, device)
    return _excused(_killed(base, remains), remains, device)


def command_outcome(remains: Remains, device: Device) -> Outcome:
    code = remains.exit_code
    base = replace(_base(remains, device), exit_code=code, segments=segments_in(remains.stdout))
    if doubt := device.doubt(remains.unmodelled):
        return _unavailable(base, doubt)
    if code == 0:
        return base
    if code != SKIP_CODE and (fault := _fault(base, remains)):
        return fault
    if code is None or code in (126, 127):
        return _unavailable(base, f"cannot run the command: {_last_line(remains.stderr)}")
    if code == SKIP_CODE:
        return _unavailable(base, f"the command exited {SKIP_CODE}")
    if missing := re.search(r"No module named 'nvfuser\w*'\s*$", remains.stderr):
        return _unavailable(base, missing[0].strip())
    if code < 0 or code - 128 in _CRASH_SIGNALS:
        return _excused(_killed(base, remains), remains, device)
    message = without_backtraces(remains.stderr).strip()
    raised = list(re.finditer(r"^([\w.]*(?:Error|Exception))(?:: |$)", message, re.MULTILINE))
    if raised:
        message = message[raised[-1].end() :]
        signatures = signatures_of(message, raised[-1][1].rpartition(".")[2])
    else:
        signatures = signatures_of(message) if is_nvfuser_check(message) else (f"exit status {code}",)
    return _excused(_failure(base, "error", signatures, message[-20000:]), remains, device)


def lacks_api(outcome: Outcome) -> bool:
    """Whether the script used an op or a spelling that the release does not have."""
    return outcome.kind == "unavailable" and outcome.message.startswith(_LACKS_API)


def _base(remains: Remains, device: Device) -> Outcome:
    name = remains.report.get("gpu", str(device)) if device.is_hardware else str(device)
    return Outcome("ok", device=name, seconds=remains.seconds, dump=remains.stdout, stderr=remains.stderr)


def _fault(base: Outcome, remains: Remains) -> Outcome | None:
    """The crash of a kernel that did what a GPU would trap on, or what the sanitizer looks for."""
    found = _FAULT.search(remains.faults) or _FAULT.search(remains.stderr)
    return found and _failure(base, "crash", (found["kind"],), found["details"])


def _killed(base: Outcome, remains: Remains) -> Outcome:
    if remains.limit:
        kind: Kind = "timeout" if remains.limit == "time" else "crash"
        message = _over_limit(remains)
        if kind == "timeout" and remains.progress:
            message += f". It had come to {remains.progress}, and a GPU is far faster: raise --timeout, or use --shape"
        return _failure(base, kind, (f"over the {remains.limit} limit",), message)
    if remains.exit_code is None:
        return _unavailable(base, f"the process that watches probes died: {_last_line(remains.stderr)}")
    if remains.exit_code == -9:
        return _unavailable(base, "the probe was killed from outside, perhaps for lack of memory")
    signature = crash_signature(remains.exit_code, remains.stderr)
    return _failure(base, "crash", (signature,), without_backtraces(remains.stderr)[-4000:].strip() or signature)


def _excused(outcome: Outcome, remains: Remains, device: Device) -> Outcome:
    """Turn a failure into `unavailable` if the machine or the device may have caused it."""
    if not outcome.failed:
        return outcome
    if machine := _MACHINE_ERRORS.search(outcome.message):
        return _unavailable(outcome, _first_line(outcome.message[machine.start() :]))
    if headers := _CUDA_HEADERS.search(outcome.message):
        problem = f"it finds no {headers['missing']}" if headers["missing"] else f"it cannot compile {headers['unfit']}"
        return _unavailable(outcome, f"this machine's CUDA headers do not suit the release's NVRTC: {problem}")
    excuse = device.excuse(outcome.message, remains.unmodelled)
    return _unavailable(outcome, excuse) if excuse else outcome


def _failure(base: Outcome, kind: Kind, signatures: tuple[str, ...], message: str) -> Outcome:
    return replace(base, kind=kind, signature=signatures[0], signatures=signatures, message=message)


def _unavailable(base: Outcome, reason: str) -> Outcome:
    return replace(base, kind="unavailable", signature=None, signatures=(), stage=None, message=reason)


def _over_limit(remains: Remains) -> str:
    return f"stopped at the {remains.limit} limit of {remains.exceeded}" if remains.limit else ""


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].partition(" The following argument types")[0][:300]


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300]
