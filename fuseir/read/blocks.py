"""Gathers the lines of one printed body, or of one list of segments."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fuseir import limits
from fuseir.diagnostics import Diagnostic, FuseirError, error, warning
from fuseir.read.patches import NumberedLines, new_side

OPENING = re.compile(r"(Inputs:|%kernel(?:_math)? ?\{|Segmented_Fusion\{|\bg\{\([\w-]+\))\s*$")
LOOKS_LIKE_IR = re.compile(
    r"\s*(?:\(? ?T\d+[_\[]|[a-z]{1,3}\d+(?: =|,| \w+$|$)|[,)}%]|=(?!==)|[-+*/<>&|^!]=?[<>&|]? |\(\d+\)$|"
    r"[a-z_]+(?: value)? ?=|"
    r"(?:Inputs|Outputs|inputs|outputs|groups|edges|group id|group details|contiguity|Split|Outer split|Merge|Resize):|"
    r"[a-z ]+ domain ?:|TransformPrinter|Segmented_Fusion|[\w-]+\{|\(\w+\) \}|-> |Grouped|"
    r"[\w().+-]{1,40}\((?:Var|N)\)$|(?:\w+\(2D\)|Partition|Combine): )"
)
MENTIONS_IR = re.compile(r"\bT\d+(?:_[\w:<>*]+)?\[|[a-z?]S\d+\{")
"""Finds a tensor or an axis."""
_LISTED = re.compile(r"T\d+[_\[]|[a-z]+\d+\b|-?\d|Outputs:|%kernel|(?:double|float)\(|true|false|\w+\.[xyz]\b")
_STATEMENT = re.compile(r"= \S|T\d+_.*\] = |[bdfi]\d+ = .*;$")
_LISTS_A_VALUE = re.compile(r"^(?:T\d+[_\[]|[bdfi]\d+\b)", re.M)
_CLOSING = re.compile(r"\}(?:\s*//.*|\s*[^\w\s,{}()\[\]].*|\s+[A-Z].*)?")
MOST_FOREIGN_LINES = 40
"""How many lines that are not IR, in a row, end a dump that has no closing brace."""
AFTER_A_DUMP = re.compile(r"Fusion (?:before|after|IR|Un-|Dump)|Concretized Fusion|FusionDefinition|DynamicTransform")
_DEDUPLICATED = "x across cluster]"


class Block(NamedTuple):
    """The cleaned lines of one body, or of one list of segments."""

    has_segments: bool
    stage: str
    text: str
    numbers: Sequence[int]
    """Where each of those lines was first seen."""
    closed: bool
    line: int
    """Where it starts this time."""
    worker: str | None = None
    """The process that printed it, in a log of several."""
    diagnostics: tuple[Diagnostic, ...] = ()
    interrupted: bool = False
    """Whether another dump began before it was closed."""
    overlaps: bool = False
    """Whether it began inside another dump, or has a header twice."""
    skipped: tuple[tuple[int, str], ...] = ()
    """The lines among its own that are not IR, each after its number."""

    def lines(self) -> NumberedLines:
        return list(zip(self.numbers, self.text.split("\n"), strict=True))


class Collector:
    """Takes the lines of one block, without their prefixes, until it ends."""

    def __init__(self, opening: str, number: int, stage: str, worker: str | None, overlaps: bool) -> None:
        self.has_segments = opening[0] in "Sg"
        self.is_listing = opening == "Inputs:"
        self.is_lone_group = opening[0] == "g"
        self.stage, self.worker, self.overlaps = stage, worker, overlaps
        self.lines, self.numbers = [opening], [number]
        self.skipped: NumberedLines = []
        self.closed = self.done = self.interrupted = False
        self.foreign_lines = self.size = 0

    def feed(self, line: str, number: int) -> bool:
        """Take the next line. Returns False if the block has ended and the line is not part of it."""
        bare = line.strip()
        is_plain = not bare or ((bare[0] == "T" or bare[:2] == "= ") and not (self.is_listing or self.foreign_lines))
        if not is_plain and not self._accepts(bare, number):
            return not self.done or self.closed
        self.size += len(line)
        if self.size > limits.DUMP_BYTES:
            raise FuseirError("too-large", f"one dump may be at most {limits.DUMP_BYTES >> 20} MiB", self.numbers[0])
        self.lines.append(line)
        self.numbers.append(number)
        return True

    def _last(self) -> str:
        return next(line.strip() for line in reversed(self.lines) if line.strip())

    def _accepts(self, bare: str, number: int) -> bool:
        """Whether to keep a line that may not be IR. Sets `done` if it ends the block."""
        opening = OPENING.search(bare) if bare[-1] in ":{)" else None
        if opening and self.skipped and len(self.lines) == 1 and not MENTIONS_IR.search(self.skipped[0][1]):
            self.done = True  # Some other program printed `Inputs:`.
            return False
        if self.is_listing and opening and opening[1][0] == "%":
            self.is_listing = False
        elif opening and not (self.has_segments and opening[1][0] == "g"):
            self.overlaps = self.overlaps or opening[1] == self._last()
            self.done = self.interrupted = opening[1] != self._last()
            return False
        elif self.is_listing and _STATEMENT.match(bare) and "Outputs:" in map(str.strip, self.lines):
            self._begin_statements(len(self.lines) - (bare[0] == "="), number)
        elif self.is_listing and not _LISTED.match(bare.lstrip("+-").lstrip()):
            return self._skip(bare, number, bool(_CLOSING.fullmatch(bare)))
        elif _CLOSING.fullmatch(bare) and (not self.has_segments or "Segmented_Fusion" in bare):
            self.closed = self.done = True
            return False
        elif not LOOKS_LIKE_IR.match(bare) and bare[0] not in "+-":
            after_group = self.is_lone_group and self._last() == "}"
            is_fence = bare.startswith(("```", "~~~")) and not self.is_listing
            return self._skip(bare, number, after_group or is_fence or bool(AFTER_A_DUMP.search(bare)))
        self.foreign_lines = 0
        return True

    def _begin_statements(self, at: int, number: int) -> None:
        """Put back the line between the outputs and the statements, which people trim."""
        self.is_listing = False
        self.numbers.insert(at, self.numbers[at] if at < len(self.numbers) else number)
        self.lines.insert(at, "%kernel_math {")

    def _skip(self, bare: str, number: int, ends_it: bool) -> bool:
        self.foreign_lines += 1
        self.done = ends_it or self.foreign_lines > MOST_FOREIGN_LINES
        if not self.done:
            self.skipped.append((number, bare))
        return False

    def block(self, at_end: bool = False) -> Block | None:
        while len(self.lines) > 1 and not self.lines[-1].strip():
            del self.lines[-1], self.numbers[-1]
        later, first = new_side(self.lines), self.numbers[0]
        text = "\n".join(map(str.strip, later or self.lines))
        is_only_a_header = len(self.lines) == 1 and not self.skipped
        if self.is_listing and not _LISTS_A_VALUE.search(text) and not (at_end and is_only_a_header):
            return None  # Some other program printed `Inputs:`.
        diagnostics = [warning("diff", "this dump is a diff of two; read the later one", first)] if later else []
        if _DEDUPLICATED in text:
            message = "Ray left out lines of this dump as repeats. Run it again with RAY_DEDUP_LOGS=0"
            diagnostics.append(error("garbled", message, first))
        block = Block(self.has_segments, self.stage, text, self.numbers, self.closed, first, self.worker)
        block = block._replace(diagnostics=tuple(diagnostics))
        return block._replace(interrupted=self.interrupted, overlaps=self.overlaps, skipped=self._own_skipped())

    def _own_skipped(self) -> tuple[tuple[int, str], ...]:
        """The skipped lines, less those that only came after a block with no closing brace."""
        last, so_far = self.numbers[-1], self._last()
        for number, line in () if self.closed else (found for found in self.skipped if found[0] > self.numbers[-1]):
            if not MENTIONS_IR.search(line) and not (number == last + 1 and is_unfinished(so_far)):
                break
            last, so_far = number, so_far + line
        return tuple((number, line) for number, line in self.skipped if self.closed or number <= last)


def is_unfinished(line: str) -> bool:
    """Whether a line stops inside brackets."""
    return sum(map(line.count, "([{")) > sum(map(line.count, ")]}"))
