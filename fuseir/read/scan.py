"""Finds the dumps in a log as it streams by, and keeps those of its workers apart."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from fuseir.read import pass_domains
from fuseir.read.blocks import AFTER_A_DUMP, LOOKS_LIKE_IR, OPENING, Block, Collector, is_unfinished
from fuseir.read.prefixes import SAMPLE_LINES, Prefix, learn_prefix, worker_named

_MARKERS = ("Inputs:", "%kernel", "g{(", "Segmented_Fusion{")
_STAGES = {
    "before concretization:": "before-concretization",
    "Concretized Fusion:": "concretized",
    "after pre-segmenter optimization passes:": "preseg",
    "Original Fusion Un-modified": "before-segmentation",
    "-- Re-written complete fusion:{": "segmented",
}
_STAGE = re.compile("|".join(map(re.escape, _STAGES)))
_PASS = re.compile(r"Fusion (before|after pass:) (\w+):?\s*$")
CONTENT = re.compile(r"\s*(?:T\d+_[a-z]|[Oo]utputs:|inputs:|groups:|group id:|[bdfi]\d+(?: = |,|$))")
"""Matches a line that comes early in a block, and is not its first."""
_NO_PREFIX = re.compile(r"T\d+_[a-z]|^\s*[=}%,]|(?:In|Out)puts:")
"""Finds IR before a header, where two threads wrote on one line."""
_RUN_TOGETHER = re.compile(r"Inputs:\s*(?:T\d+_|(?:In|Out)puts:|%kernel)|(?:[\];]|puts:)Inputs:")
_LOOK_AROUND = 1 << 16
_HEADER_LINES = 8
_REMEMBERED_BYTES = 32 << 20

Speaker = tuple[Prefix, str] | None
"""Whose line it is: a prefix that is on each of their lines, and the name in it. None for lines with no such prefix."""


def _stage(before: Iterator[str]) -> str:
    """The stage that a body was printed at, from its header in the lines `before` it, which come latest first."""
    later = ""
    for line in islice(before, _HEADER_LINES):
        if ("} // " in line and "Re-written" not in line) or line.endswith("}"):
            break
        # A header may have been wrapped onto the next line.
        if header := _STAGE.search(f"{line}{later}\n{line} {later}"):
            return _STAGES[header[0]]
        if found := _PASS.search(line):
            return f"{found[1].split()[0]}:{found[2]}"
        later = line
    return "math"


class Scanner:
    """Cuts a log into blocks. Other output costs it a substring search, and a repeated dump one comparison."""

    def __init__(self, first_line: int = 1) -> None:
        self.line = first_line
        """The number of the next line to scan."""
        self.lone_ends: list[int] = []
        """The first few lines that close a body which no line opened."""
        self._tail = self._held = ""
        self._markers: tuple[str, ...] = _MARKERS
        self._has_plain_speaker = False
        """Whether a dump with no prefix has been open together with one that has a prefix."""
        self._overlaps = False
        """Whether the next block begins inside another."""
        self._open: dict[Speaker, Collector] = {}
        self._latest: Speaker = None
        self._prefixes: list[Prefix] = []
        """Those that workers have on every line, the longest first."""
        self._occasional: Prefix | None = None
        """What some lines of the block of no speaker begin with."""
        self._seen: dict[str, list[tuple[str, Block, Speaker]]] = {}
        self._seen_bytes = 0

    @property
    def next_line(self) -> int:
        """The number of the first line that it has not been given."""
        return self.line + self._held.count("\n")

    def feed(self, chunk: str, is_last: bool = False) -> Iterator[Block]:
        """Yield the blocks that end in `chunk`, which must hold whole lines."""
        chunk, self._held = self._held + chunk, ""
        position, start = 0, -1
        upcoming: dict[str, int] = {}
        while position < len(chunk):
            if not self._open:
                for marker in self._markers:
                    if upcoming.get(marker, -1) < position:
                        upcoming[marker] = found if (found := chunk.find(marker, position)) >= 0 else len(chunk)
                start = chunk.rfind("\n", 0, min(upcoming.values())) + 1
                self.line += chunk.count("\n", position, start)
                position = start
                if position == len(chunk):
                    break
                if not self._overlaps and (repeat := self._repeat(chunk, position)):
                    raw, block, speaker = repeat
                    stage = "" if block.has_segments else self._stage_at(chunk, position, speaker)
                    yield block._replace(line=self.line, stage=stage)
                    self.line += raw.count("\n")
                    position += len(raw)
                    continue
            end = chunk.index("\n", position) + 1
            alone = len(self._open) == 1
            ended = self._take(chunk, position, end, is_last)
            if ended is None:
                chunk, self._held = chunk[:position], chunk[position:]
                break
            for block in ended:
                if alone and block.closed and start >= 0 and not block.overlaps:
                    self._remember(chunk[start:end], block)
                start = -1
                yield block
            self.line += 1
            position = end
        self._tail = (self._tail + chunk[-_LOOK_AROUND:])[-_LOOK_AROUND:]

    def finish(self) -> Iterator[Block]:
        yield from self.feed("", is_last=True)
        for collector in self._open.values():
            if block := collector.block(at_end=True):
                yield block

    def _stage_at(self, chunk: str, position: int, speaker: Speaker) -> str:
        stage = _stage(self._before(chunk, position, speaker))
        if ":" in stage:
            # Each marker slows the search, so only a log of passes pays for these.
            self._markers = (*_MARKERS, *pass_domains.MARKERS)
        return stage

    def _before(self, chunk: str, position: int, speaker: Speaker) -> Iterator[str]:
        """The lines that a speaker printed lately, latest first."""
        size = _LOOK_AROUND if self._prefixes else _LOOK_AROUND >> 4
        text = self._tail[-size:] + chunk[:position] if position < size else chunk[position - size : position]
        end = len(text) - 1
        while end > 0:
            start = text.rfind("\n", 0, end) + 1
            line, end = text[start:end], start - 1
            if speaker is None:
                if not any(prefix.split(line) for prefix in self._prefixes if prefix.names_workers):
                    yield line
            elif parts := speaker[0].split(line):
                if parts[0] == speaker[1]:
                    yield parts[1]
            elif not self._has_plain_speaker:
                yield line

    def _route(self, line: str) -> tuple[Speaker, Collector | None, str]:
        """Whose a line is, their open block, and the line without its prefix."""
        stranger: Speaker = None
        for prefix in self._prefixes:
            if parts := prefix.split(line):
                if (prefix, parts[0]) in self._open:
                    return (prefix, parts[0]), self._open[prefix, parts[0]], parts[1]
                stranger = stranger or (prefix, parts[0])
        # A prefix can resemble `Outputs:`.
        if stranger and not (None in self._open and LOOKS_LIKE_IR.match(line)):
            return stranger, None, line
        if None not in self._open:
            latest = self._open.get(self._latest)
            if latest and (OPENING.search(line) or AFTER_A_DUMP.search(line)) and not line.startswith("}"):
                return None, None, line
            # The rest of a wrapped line has no prefix, and nor has a launcher's own output.
            if latest and (not self._has_plain_speaker or is_unfinished(latest.lines[-1])):
                return self._latest, latest, line
            return None, None, line
        mark = self._occasional
        parts = mark.split(line) if mark and (mark.is_punctuation or not LOOKS_LIKE_IR.match(line)) else None
        return None, self._open[None], parts[1] if parts else line

    def _take(self, chunk: str, position: int, end: int, is_last: bool) -> Sequence[Block] | None:
        """Give one line to its speaker's open block, or start a block with it. Returns any block that it ends.

        Returns None if the line must wait for those after it, which show what its prefix is.
        """
        line = chunk[position : end - 1]
        speaker, collector, text = self._route(line)
        if "Inputs:" in line or "{" in line[-24:]:
            opening = OPENING.search(line)
            # Another worker's prefix may have a form that has not been met.
            if (
                opening
                and opening.start() > len(line) - len(text.lstrip())
                and not _NO_PREFIX.search(line[: opening.start()])
            ):
                ahead = chunk[position : position + _LOOK_AROUND]
                if (
                    not is_last
                    and len(ahead) < _LOOK_AROUND
                    and "} //" not in ahead
                    and ahead.count("\n") < SAMPLE_LINES
                ):
                    return None
                return self._take_prefixed(chunk, position, opening, ahead)
        if collector is not None and collector.feed(text, self.line):
            self._latest = speaker
            return self._close(speaker) if collector.done else ()
        ended = self._close(speaker) if collector is not None else ()
        self._overlaps = self._overlaps or bool(_RUN_TOGETHER.search(line))
        if opening := OPENING.search(line):
            is_own = speaker is None or text is not line
            self._start(chunk, position, opening[1], speaker if is_own else None)
        elif speaker not in self._open and (first := pass_domains.opening_in(line)):
            worker = worker_named(speaker[1]) if speaker else None
            self._open[speaker] = pass_domains.DomainCollector(first, self.line, pass_domains.STAGE, worker, False)
            self._latest = speaker
        elif collector is None and "} // %kernel" in line and len(self.lone_ends) < 3:
            self.lone_ends.append(self.line)
        return ended

    def _take_prefixed(self, chunk: str, position: int, opening: re.Match[str], ahead: str) -> Sequence[Block]:
        """Take a header that has text before it, which no open block accounts for."""
        line, start = opening.string, opening.string[: opening.start()]
        prefix = next((known for known in self._prefixes if known.pattern.fullmatch(start.rstrip())), None)
        prefix = prefix or learn_prefix(start, ahead.split("\n", SAMPLE_LINES)[:-1] or [line], CONTENT)
        parts = prefix.split(line) if prefix and prefix.on_every_line else None
        speaker = (prefix, parts[0]) if prefix and parts else None
        if speaker and speaker[0] not in self._prefixes:
            self._prefixes = sorted([*self._prefixes[:15], speaker[0]], key=lambda known: -len(known.pattern.pattern))
        collector = self._open.get(speaker)
        if collector is not None and collector.feed(line[opening.start() :], self.line):
            return ()
        ended = self._close(speaker) if collector is not None else ()
        self._start(chunk, position, opening[1], speaker)
        self._occasional = self._occasional if speaker else prefix
        return ended

    def _start(self, chunk: str, position: int, opening: str, speaker: Speaker) -> None:
        stage = self._stage_at(chunk, position, speaker)
        worker = worker_named(speaker[1]) if speaker else None
        self._open[speaker] = Collector(opening, self.line, stage, worker, self._overlaps)
        self._overlaps = False
        self._has_plain_speaker = self._has_plain_speaker or (None in self._open and len(self._open) > 1)
        self._latest = speaker
        self._occasional = self._occasional if speaker else None

    def _close(self, speaker: Speaker) -> Sequence[Block]:
        collector = self._open.pop(speaker)
        block, self._overlaps = (
            collector.block(),
            collector.interrupted or (collector.overlaps and not collector.closed),
        )
        self._latest = speaker
        return (block,) if block else ()

    def _repeat(self, chunk: str, position: int) -> tuple[str, Block, Speaker] | None:
        candidates = self._seen.get(chunk[position : position + 64], ())
        return next((known for known in candidates if chunk.startswith(known[0], position)), None)

    def _remember(self, raw: str, block: Block) -> None:
        if self._seen_bytes > _REMEMBERED_BYTES:
            self._seen, self._seen_bytes = {}, 0
        self._seen_bytes += len(raw) + len(block.text)
        candidates = self._seen.setdefault(raw[:64], [])
        candidates[:] = [(raw, block, self._latest), *candidates[:255]]
