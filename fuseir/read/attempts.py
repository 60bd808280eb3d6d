"""Reads what `NVFUSER_DUMP=segmenter_logging` prints: each set of ops that was tried as a kernel, and the answers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile

from fuseir.analysis.cuts.parts import Attempt, Rejection
from fuseir.read.prefixes import SAMPLE_LINES, Prefix, learn_prefix, worker_named

_WHOLE, _PART = "***Runtime***: Try to schedule fusion un-seg", "**Segmenter** Considering"
_OPENING = re.compile(r"\*\*\*Runtime\*\*\*: |\*\*Segmenter\*\* ")
_CONTENT = re.compile(r"\s*(?:T\d+_[a-z]|Scheduler _|Inputs:|[bdfi]\d+ = )")
_ANSWER = re.compile(
    r"Scheduler ?_(?P<scheduler>[\w-]+?)_ ?\*\*\*rejected\*\*\* ?because ?: ?(?P<said>.*)"
    r"|\*\*\*Accepted\*\*\* as: ?(?P<accepted>[\w-]+)"
)
_TENSOR_OR_ASSIGNMENT = re.compile(
    r"\b(T\d+)_[glst]|\](?: \w+\( [\w, ]+ \)| \(DeviceMesh\{[^)]*\))*(?:\(\w+\)|,)?\s*\)?\s*=(?!=)"
)
_NARROWEST = 60


def read_attempts(lines: Iterable[str], worker: str | None = None) -> list[Attempt]:
    """The attempts among the lines of one compilation, in their order. `worker` is the process that is meant."""
    held = _unwrapped(list(dropwhile(lambda line: "**" not in line or not _OPENING.search(line), lines)))
    text = "\n".join(_own_lines(held, worker))
    starts = [found.start() for found in _OPENING.finditer(text)]
    entries = (text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=False))
    return [_attempt(entry) for entry in entries if entry.startswith((_WHOLE, _PART))]


def _unwrapped(lines: list[str]) -> list[str]:
    """The lines as printed, if a terminal has broken them all at one width."""
    lengths = Counter(map(len, lines))
    width = max(lengths, default=0)
    # In a log that is not wrapped, one long line may come many times.
    if width < _NARROWEST or not any(len(line) == width and "***rejected" in line for line in lines):
        return lines
    joined: list[str] = []
    for before, line in zip(["", *lines], lines, strict=False):
        # A space at the break may have been trimmed.
        if len(before) >= width - 1 and not (_ANSWER.search(line) or _OPENING.search(line)):
            joined[-1] += line if len(before) == width else f" {line}"
        else:
            joined.append(line)
    return joined


def _prefix(lines: Sequence[str]) -> Prefix | None:
    opening = _OPENING.search(lines[0]) if lines else None
    start = lines[0][: opening.start()] if opening else ""
    return learn_prefix(start, lines[:SAMPLE_LINES], _CONTENT) if start.strip() else None


def first_worker(lines: Sequence[str]) -> str | None:
    """The process that printed the first of these lines, which opens an entry."""
    parts = (prefix := _prefix(lines)) and prefix.split(lines[0])
    return worker_named(parts[0]) if parts else None


def _own_lines(lines: Sequence[str], worker: str | None) -> Iterator[str]:
    """A worker's lines, without what a launcher or a logger has put before them."""
    prefix = _prefix(lines)
    for line in lines:
        if (parts := prefix and prefix.split(line)) is None:
            yield line
        elif worker is None or worker_named(parts[0]) in (None, worker):
            yield parts[1]


def _attempt(entry: str) -> Attempt:
    answers = list(_ANSWER.finditer(entry))
    said = ((found["scheduler"], found["said"]) for found in answers if found["scheduler"])
    rejections = tuple(Rejection(name.replace("-", "_"), text.strip()) for name, text in said)
    accepted_by = next((found["accepted"] for found in answers if found["accepted"]), None)
    if entry.startswith(_WHOLE):
        return Attempt(None, rejections, accepted_by)
    # The last entry runs on into the next dump.
    statements = entry[: answers[0].start()] if answers else entry.partition("Segmented_Fusion")[0]
    made, last = set(), None
    for tensor in _TENSOR_OR_ASSIGNMENT.findall(statements):
        if not tensor and last:
            made.add(last)
        last = tensor
    return Attempt(frozenset(made), rejections, accepted_by, statements.partition("\n")[2])
