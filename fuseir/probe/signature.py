"""Names a failure so that it is recognised in another release, or in a smaller fusion.

A signature is `file.cpp: message`, without the folder, the line, the wrapping, the preamble and the values.
"""

import re
import signal

_SEGMENT = re.compile(r"^Error from segmentation group (\d+): ?", re.MULTILINE)
_ASSERTION = re.compile(
    r"""INTERNAL ASSERT FAILED at "?(?P<path>[^"\n]+?)"?:\d+,? ?"""
    r"(?:[Pp]lease (?:report|file) [^\n]*?\.(?=\s|$))?"
)
_RAISED = re.compile(r"^Exception raised from (?P<function>.+?) at (?P<path>.+?):\d+", re.MULTILINE)
_OF_TORCH = re.compile(r"/(aten|c10|torch)/")
_VALUES = r"(?s:.{0,2000}?) vs (?s:.{0,2000}?)\.(?: |$)"
# What nvFuser's macros have put before the author's message, in one release or another.
_PREAMBLE = re.compile(
    r"(?:\s*(?:"
    r"Expected .+? to be true, but got false\.\s*(?:\(Could this error message.*)?"  # in place of a missing message
    rf"|Expected (?:(?! \. ).)+?, but found {_VALUES}"  # a comparison, March to August 2025
    r"|Expected .+? \.(?:\s|$)"  # the condition, from September 2025
    rf"|Found {_VALUES}"  # a comparison, after its condition
    r"))*"
)
# The legacy frontend wraps every failure in a definition in the same assertion.
_IN_DEFINITION = re.compile(r"^NvFuser error message(?: is)?: ?", re.MULTILINE)
_NVRTC = re.compile(r"NVRTC compile error:.*?\berror\b *(?:#\S+)?: (?P<message>[^\n]+)", re.DOTALL)
_VALUE = re.compile(
    r"\bT\d+(?:_\w+)?(?:\[[^\]]*\]?)?(?: \w+_pos\( \d+ \))*"  # a tensor
    r"|[\w.?]*\d\{[^}]*\}?(?:rf)?"  # an axis
    r"|(?<![\w.])/[\w./+-]+"  # a path
    r"|\b0x[0-9a-f]+|\b[a-z]\d+\b|\bnvfuser_\w+_f\d+\w*|(?<![\w.])-?\d+(?:\.\d+)?(?:e[+-]?\d+)?\b"
)
_GPU_FAULT = re.compile(r"CUDA error|CUDA_ERROR_(MISALIGNED|ILLEGAL|LAUNCH_FAILED|ASSERT)")
_WORDS_THAT_SUFFICE = 4


def errors_by_segment(message: str) -> list[tuple[int, str]]:
    """Split an error into the id and the text of each segment that failed."""
    pieces = _SEGMENT.split(message)
    return list(zip(map(int, pieces[1::2]), pieces[2::2], strict=True))


def signatures_of(message: str, exception: str | None = None) -> tuple[str, ...]:
    """One signature for each distinct failure in an error, in the order in which they are printed."""
    parts = [text for _, text in errors_by_segment(message)] or [message]
    return tuple(dict.fromkeys(_signature(part, exception) for part in parts))


def crash_signature(exit_code: int, stderr: str) -> str:
    """Name the failure of a process that died. An uncaught C++ exception is named as if it had been caught."""
    _, uncaught, message = stderr.partition("what():")
    if uncaught:
        return signatures_of(message.partition("Fatal Python error")[0], "abort")[0]
    number = -exit_code if exit_code < 0 else exit_code - 128
    name = next((known.name for known in signal.Signals if known == number), f"exit status {exit_code}")
    assertion = re.search(r"([^\s/:]+):\d+: .*Assertion [`'](.+)' failed", stderr)
    return f"{assertion[1]}: {_normalised(assertion[2])}" if assertion else name


def same_failure(first: str | None, second: str | None) -> bool:
    """Whether two signatures name one failure, allowing for a check that moved, or an exception that is wrapped."""
    if first is None or second is None or first == second:
        return first == second
    (file, _, text), (other_file, _, other_text) = first.partition(": "), second.partition(": ")
    if "." in file or "." in other_file:
        return "." in file and "." in other_file and text == other_text and len(text.split()) >= _WORDS_THAT_SUFFICE
    # Some releases catch whatever a segment throws, and raise its text again as a RuntimeError.
    return bool(text) and text == other_text and "RuntimeError" in (file, other_file)


def is_vague(signature: str) -> bool:
    """Whether it names no check, and so fits many bugs, as that of a wrong value, a fault or a timeout does."""
    return ": " not in signature or bool(_GPU_FAULT.search(signature))


def renewed(signatures: tuple[str, ...], message: str) -> tuple[str, ...]:
    """Signatures from a journal as they would be written now. An earlier fuseir left some preambles in them."""
    if not any(signature.partition(": ")[2].startswith(("Expected ", "Found ")) for signature in signatures):
        return signatures
    places = [signature.partition(": ")[0] for signature in signatures]
    exception = next((place for place in places if "." not in place), None)
    again = signatures_of(message.partition("what():")[2].partition("Fatal Python error")[0] or message, exception)
    # A very long message is stored in part.
    return again if {signature.partition(": ")[0] for signature in again} == set(places) else signatures


def is_nvfuser_check(message: str) -> bool:
    found = _ASSERTION.search(message) or _RAISED.search(message)
    return bool(found and not _OF_TORCH.search(found["path"]))


def source_of(message: str) -> str | None:
    """The file of nvFuser's that raised an error, from the root of its repository. Of nested errors, the cause's."""
    # The cause is told first, and a wrapper only quotes it.
    found = _RAISED.search(message) or next(reversed(list(_ASSERTION.finditer(message))), None)
    if found is None or _OF_TORCH.search(found["path"]):
        return None
    inside = re.search(r"(?:^|/)(csrc/.*)", found["path"]) or re.search(r".*(?:^|/)(python/.*)", found["path"])
    return inside[1] if inside else found["path"]


def hides_its_cause(message: str) -> bool:
    """Whether an error says only that some segment failed, as older releases do when compiling in parallel."""
    return "compiling fusion segments in parallel" in message and not _SEGMENT.search(message)


def without_backtraces(message: str) -> str:
    """Take the C++ frames out of a message, and what a crash prints about the probe's own machinery."""
    noise = (
        r'frame #\d+: .*|<omitting python frames>|Extension modules: .*|  File ".*(runpy|child/(probe|'
        r'server))\.py", .*'
    )
    return re.sub(rf"^({noise})\n?", "", message, flags=re.MULTILINE).rstrip()


def unwrapped(message: str) -> str:
    """An error without what the legacy frontend puts before each one in a definition."""
    return _IN_DEFINITION.split(message)[-1]


def _signature(message: str, exception: str | None) -> str:
    if compiler := _NVRTC.search(message):
        return f"nvrtc: {_normalised(compiler['message'])}"
    message = unwrapped(message)
    raised = _RAISED.search(message)
    text = message[: raised.start()] if raised else message
    # Of nested assertions, the innermost is the cause.
    assertion = next(reversed(list(_ASSERTION.finditer(text))), None)
    text = (text[assertion.end() :] if assertion else text).strip()
    place = assertion or raised
    own = _normalised(_PREAMBLE.sub("", text, count=1))
    if place is None:
        return ": ".join(filter(None, [exception, own or _normalised(text)])) or "an error with no message"
    # With no message, the function is what all releases have in common.
    described = own or (f"in {raised['function']}" if raised else "assertion")
    return f"{place['path'].rpartition('/')[2]}: {described}"


def _normalised(text: str) -> str:
    line = " ".join(text.strip().partition("\n")[0][:2000].split())
    # What follows the first value is mostly more values, as many as the fusion happens to have.
    for value in _VALUE.finditer(line):
        if len(re.findall(r"[A-Za-z]{2,}", _VALUE.sub("", line[: value.start()]))) >= _WORDS_THAT_SUFFICE:
            line = line[: value.start()]
            break
    line = re.sub(r"[(\[{ ]*#(?:[-+*/%,()\[\]{} ]*#)*[)\]} ]*", " # ", _VALUE.sub("#", line))
    return " ".join(line.split()).rstrip(" .,:;=([{")[:160]
