"""Finds the dumps in a log as it streams by."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuseir import limits
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.read.prefixes import LOOKS_LIKE_IR, new_side, rank_of, remover_for

_MARKERS = ("Inputs:", "%kernel", "g{(", "Segmented_Fusion{")
_OPENING = re.compile(r"(Inputs:|%kernel(?:_math)? ?\{|Segmented_Fusion\{|\bg\{\([\w-]+\))\s*$")
_STAGES = {
    "before concretization:": "before-concretization",
    "Concretized Fusion:": "concretized",
    "after pre-segmenter optimization passes:": "preseg",
    "Original Fusion Un-modified": "before-segmentation",
    "-- Re-written complete fusion:{": "segmented",
}
_PASS = re.compile(r"Fusion (before|after pass:) (\w+):?\s*$")
_LISTED = re.compile(r"T\d+_|[a-z]+\d+\b|-?\d|Outputs:|%kernel|(?:double|float)\(|true|false|\w+\.[xyz]\b")
_TENSOR_START = r"T\d+_[a-z]+[\w:<>*]*\["
_BARE_START = rf"(?m)^(.*?)(?:Outputs:\s*$|(?:\( ?)?{_TENSOR_START}.*(?:\n.*){{0,4}}= |\b[bdfi]\d+ = .*;$)"
_MOST_FOREIGN_LINES = 40
"""How many lines that are not IR, in a row, end a dump that has no closing brace."""
_LOOK_BACK = 4096
_REMEMBERED_BYTES = 32 << 20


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
    rank: str | None = None
    """The process that printed it, in a log of several."""
    diagnostics: tuple[Diagnostic, ...] = ()
    interrupted: bool = False
    """Whether another dump began before it was closed."""


def _stage(before: str, rank: str | None) -> str:
    """The stage that a body was printed at, from its header in the text `before` it."""
    lines = before.splitlines() if rank else before.rsplit("\n", 9)[-9:]
    if rank:
        lines = ([line for line in lines if rank_of(line) == rank] or lines)[-8:]
    for line in reversed(lines):
        if ("} // " in line and "Re-written" not in line) or line.endswith("}"):
            break
        for header, stage in _STAGES.items():
            if header in line:
                return stage
        if found := _PASS.search(line):
            return f"{found[1].split()[0]}:{found[2]}"
    return "math"


class _Collector:
    """Gathers the lines of one block until it ends."""

    def __init__(self, line: str, opening: re.Match[str], number: int, before: str) -> None:
        prefix = line[: opening.start()]
        self.remove = remover_for(prefix)
        self.rank = rank_of(prefix) if self.remove else None
        self.has_segments = opening[1][0] in "Sg"
        self.is_listing = opening[1] == "Inputs:"
        self.is_lone_group = opening[1][0] == "g"
        self.stage, self.lines, self.numbers = _stage(before, self.rank), [opening[1]], [number]
        self.closed = self.done = self.interrupted = self.rank_is_real = False
        self.foreign_lines = self.size = 0

    def feed(self, line: str, number: int) -> bool:
        """Take the next line. Returns False if the block has ended and the line is not part of it."""
        if self.remove:
            line = self.remove(line)
        bare = line.strip()
        if bare and (self.is_listing or bare[0] not in "T=" or self.foreign_lines) and not self._accepts(bare):
            return not self.done or self.closed
        self.size += len(line)
        if self.size > limits.DUMP_BYTES:
            raise FuseirError("too-large", f"one dump may be at most {limits.DUMP_BYTES >> 20} MiB", self.numbers[0])
        self.lines.append(line)
        self.numbers.append(number)
        return True

    def _accepts(self, bare: str) -> bool:
        """Whether to keep a line that may not be IR. Sets `done` if it ends the block."""
        opening = _OPENING.search(bare) if bare[-1] in ":{)" else None
        if self.is_listing and opening and opening[1][0] == "%":
            self.is_listing = False
        elif opening and not (self.has_segments and opening[1][0] == "g"):
            is_doubled = opening[1] == next(line.strip() for line in reversed(self.lines) if line.strip())
            self.done = self.interrupted = not is_doubled
            return False
        elif self.is_listing and not _LISTED.match(bare.lstrip("+-").lstrip()):
            self.foreign_lines += 1
            self.done = len(self.lines) == 1 or self.foreign_lines > _MOST_FOREIGN_LINES or bare[0] == "}"
            return False
        elif bare[0] == "}" and (not self.has_segments or "Segmented_Fusion" in bare):
            self.closed = self.done = True
            return False
        elif not LOOKS_LIKE_IR.match(bare) and bare[0] not in "+-":
            self.foreign_lines += 1
            after_group = self.is_lone_group and any(line.strip() == "}" for line in self.lines[-3:])
            is_fence = bare.startswith(("```", "~~~")) and not self.is_listing
            self.done = self.foreign_lines > _MOST_FOREIGN_LINES or after_group or is_fence or "Fusion" in bare
            return not self.done and "_" in bare and "[" in bare
        self.foreign_lines = 0
        return True

    def block(self, at_end: bool = False) -> Block | None:
        while len(self.lines) > 1 and not self.lines[-1].strip():
            del self.lines[-1], self.numbers[-1]
        if self.is_listing and len(self.lines) == 1 and not at_end:
            return None  # Some other program printed `Inputs:`.
        later, first = new_side(self.lines), self.numbers[0]
        diagnostics = (warning("diff", "this dump is a diff of two; read the later one", first),) if later else ()
        text = "\n".join(map(str.strip, later or self.lines))
        block = Block(self.has_segments, self.stage, text, self.numbers, self.closed, first)
        return block._replace(rank=self.rank, diagnostics=diagnostics, interrupted=self.interrupted)


class Scanner:
    """Cuts a log into blocks. Other output costs it a substring search, and a repeated dump one comparison."""

    def __init__(self) -> None:
        self.line = 1
        """The number of the next line."""
        self._tail = ""
        self._open: dict[str | None, _Collector] = {}
        self._seen: dict[str, list[tuple[str, Block]]] = {}
        self._seen_bytes = 0

    def feed(self, chunk: str) -> Iterator[Block]:
        """Yield the blocks that end in `chunk`, which must hold whole lines."""
        position, start = 0, -1
        upcoming = dict.fromkeys(_MARKERS, -1)
        while position < len(chunk):
            if not self._open:
                for marker, found in upcoming.items():
                    if found < position:
                        upcoming[marker] = found if (found := chunk.find(marker, position)) >= 0 else len(chunk)
                start = chunk.rfind("\n", 0, min(upcoming.values())) + 1
                self.line += chunk.count("\n", position, start)
                position = start
                if position == len(chunk):
                    break
                if repeat := self._repeat(chunk, position):
                    raw, block = repeat
                    stage = "" if block.has_segments else _stage(self._before(chunk, position), block.rank)
                    yield block._replace(line=self.line, stage=stage)
                    self.line += raw.count("\n")
                    position += len(raw)
                    continue
            end = chunk.index("\n", position) + 1
            alone = len(self._open) == 1
            for block in self._take(chunk, position, end):
                if alone and block.closed and start >= 0:
                    self._remember(chunk[start:end], block)
                start = -1
                yield block
            self.line += 1
            position = end
        self._tail = (self._tail + chunk[-_LOOK_BACK:])[-_LOOK_BACK:]

    def finish(self) -> Iterator[Block]:
        for collector in self._open.values():
            if block := collector.block(at_end=True):
                yield block

    def _before(self, chunk: str, position: int) -> str:
        return self._tail + chunk[:position] if position < _LOOK_BACK else chunk[position - _LOOK_BACK : position]

    def _take(self, chunk: str, position: int, end: int) -> Sequence[Block]:
        """Give one line to the open block of its rank, or start a block with it. Returns any block that it ends."""
        line = chunk[position : end - 1]
        rank = None if None in self._open else rank_of(line)
        collector = self._open.get(rank)
        if collector is not None:
            collector.rank_is_real = True
        elif self._open and not (rank and self._is_another_rank(line)):
            # What looked like a rank was a line number, or the line has no prefix.
            rank = next(reversed(self._open))
            collector = self._open[rank]
        taken = collector is not None and collector.feed(line, self.line)
        if taken and collector is not None and not collector.done:
            return ()
        block = self._open.pop(rank).block() if collector is not None else None
        if not taken and (opening := _OPENING.search(line)):
            started = _Collector(line, opening, self.line, self._before(chunk, position))
            self._open[started.rank] = started
        return (block,) if block else ()

    def _is_another_rank(self, line: str) -> bool:
        """Whether the number before a line is a rank. A rank comes again on later lines; a line number does not."""
        has_ranks = any(other.rank_is_real and other.rank for other in self._open.values())
        return has_ranks or line.rstrip().endswith("Inputs:")

    def _repeat(self, chunk: str, position: int) -> tuple[str, Block] | None:
        candidates = self._seen.get(chunk[position : position + 64], ())
        return next((known for known in candidates if chunk.startswith(known[0], position)), None)

    def _remember(self, raw: str, block: Block) -> None:
        if self._seen_bytes > _REMEMBERED_BYTES:
            self._seen, self._seen_bytes = {}, 0
        self._seen_bytes += len(raw) + len(block.text)
        candidates = self._seen.setdefault(raw[:64], [])
        candidates[:] = [(raw, block), *candidates[:255]]


def bare_statements(text: str) -> Block | None:
    """Statements that were pasted with no header, wherever they are in `text`."""
    first = re.search(_BARE_START, text) if "T" in text else None
    if first is None or not re.search(_TENSOR_START, text):
        return None
    remove = remover_for(first[1]) or str
    start = text.count("\n", 0, first.start()) + 1
    lines = [(number, remove(line).strip()) for number, line in enumerate(text[first.start() :].split("\n"), start)]
    kept = [(number, line) for number, line in lines if LOOKS_LIKE_IR.match(line) and line[0] != "}"]
    if not kept:
        return None
    return Block(False, "math", "\n".join(line for _, line in kept), [number for number, _ in kept], True, start)
