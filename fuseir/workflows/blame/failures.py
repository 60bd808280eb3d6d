"""Finds nvFuser's failure in a log, among the errors of whatever else wrote to it."""

import re

from fuseir.probe.outcome import Outcome
from fuseir.probe.signature import signatures_of, without_backtraces
from fuseir.records import Kind

_START = re.compile(
    r"\b(?P<exception>[A-Z]\w*Error): |(?P<uncaught>what\(\):)|C\+\+ exception with description \""
    r"|Fatal Python error: (?P<fatal>.+)|fuseir-cpu: fault: (?P<fault>[^:\n]+): |(?=INTERNAL ASSERT FAILED)"
)
# The lines of one error, after whatever a logger or pytest put before them.
_LATER_LINE = re.compile(r"Error from segmentation group \d|NvFuser error message|Exception raised from |frame #\d+: ")
_OF_NVFUSER = re.compile(
    r"(?:ASSERT FAILED|Exception raised from .+?) at \"?\S*[Ff]user|frame #\d+: .*nvfuser|repro script to NVFuser"
)
_PYTHON_FRAME = re.compile(r'File "(?P<path>[^"\n]+)", line \d+,? in \S+')
_PACKAGE = re.compile(r"/nvfuser(_direct|_common)?/(?!(.*/)?(tests?|benchmarks)/)[\w/]*\.py$")
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Aborted": "SIGABRT",
}
_KILLED = re.compile(rf"(?:^|\d:? +)(?P<how>{'|'.join(_SIGNALS)})(?: +\(core dumped\)|  |$)")
_NEAR = 4
"""How many lines apart an error and its innermost frame may be."""


def failure_in(log: str) -> Outcome | None:
    """The first error or crash of nvFuser's in a log. Its `stderr` is all the text of that failure.

    An error counts only if its place, its native stack or the innermost frame of its traceback is nvFuser's. A log
    that ends with a shell's word of a crash counts too, though that names no culprit.
    """
    lines = log.rstrip().split("\n")
    # A paste may lack the name of the exception, whose message is the line before its place.
    place = next((at for at, line in enumerate(lines) if "Exception raised from " in line), 0)
    if place and not any(map(_START.search, lines[:place])):
        lines[place - 1] = f"RuntimeError: {lines[place - 1]}"
    starts = [(at, found) for at, found in enumerate(map(_start_in, lines)) if found]
    ends = [*(at for at, _ in starts[1:]), len(lines)]
    for (at, start), end in zip(starts, ends, strict=False):
        if failure := _failure(start, lines[max(0, at - _NEAR) : at], lines[at + 1 : end]):
            return failure
    killed = _KILLED.search(lines[-1])
    return killed and _outcome("crash", (_SIGNALS[killed["how"]],), lines[-1])


def _start_in(line: str) -> re.Match[str] | None:
    found = _START.search(line)
    return None if found and _LATER_LINE.search(line, 0, found.start()) else found


def _failure(start: re.Match[str], before: list[str], after: list[str]) -> Outcome | None:
    """The failure that begins at `start`, if it is nvFuser's. `after` are the lines up to the next error."""
    first = start.string[start.end() :]
    if start["fault"]:
        return _outcome("crash", (start["fault"],), start[0] + first)
    if start["fatal"]:
        # No thread is the current one where the crash is in one of nvFuser's own.
        threads = [at for at, line in enumerate(after) if "(most recent call first)" in line]
        threads = [at for at in threads if "Current thread" in after[at]] or threads
        is_ours = any(_is_nvfusers(after[at : at + 2]) for at in threads)
        name = _SIGNALS.get(start["fatal"].strip(), start["fatal"])
        return _outcome("crash", (name,), start[0]) if is_ours else None
    later = list(map(_LATER_LINE.search, after))
    # Its end is known only where it has a stack.
    count = max((at + 1 for at, found in enumerate(later) if found), default=0)
    text = "\n".join([first, *(after[at][found.start() if found else 0 :] for at, found in enumerate(later[:count]))])
    if not (_OF_NVFUSER.search(text) or _is_nvfusers(before)):
        return None
    if start["uncaught"]:
        return _outcome("crash", signatures_of(text, "abort"), text)
    return _outcome("error", signatures_of(text, start["exception"]), text)


def _is_nvfusers(traceback: list[str]) -> bool:
    """Whether the last Python frame in some lines is in nvFuser's package, or calls one of its ops."""
    text = "\n".join(traceback)
    frame = next(reversed(list(_PYTHON_FRAME.finditer(text))), None)
    return bool(frame and (_PACKAGE.search(frame["path"]) or "fd.ops." in text[frame.end() :]))


def _outcome(kind: Kind, signatures: tuple[str, ...], text: str) -> Outcome:
    return Outcome(kind, signatures[0], without_backtraces(text).strip(), signatures, stderr=text)
