"""Reads fusions from a dump, a log, a repro script or fuseir's JSON, and tells these apart by their content."""

import io
import os
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO

from fuseir import limits
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import Fusion
from fuseir.read.body import read_body
from fuseir.read.scan import Block, Scanner, bare_statements
from fuseir.read.segments import read_segments
from fuseir.read.source import JSON_START, text_chunks
from fuseir.words import count

Source = str | os.PathLike[str] | IO[bytes]

_KEPT_BYTES = 32 << 20
"""How much of a log is kept, to look for scripts and bare statements in at its end."""
_CACHED_BYTES = 8 << 20
_SCRIPT_MARKS = ("FusionDefinition", ".define_tensor(", ".ops.", ".from_pytorch(")
_HOW_TO_DUMP = (
    "To make one, run your program as `NVFUSER_DUMP=segmented_fusion python model.py`, or as `fuseir dump -- "
    "python model.py`"
)


class _Assembler:
    """Makes fusions of the scanner's blocks, and joins each list of segments to the body printed before it."""

    def __init__(self) -> None:
        self._parsed: OrderedDict[tuple[object, ...], Fusion] = OrderedDict()
        self._size = 0
        self._earlier: dict[str | None, tuple[Block, Fusion]] = {}
        self.waiting: dict[str | None, Fusion] = {}
        """For each rank, a fusion whose segments have yet to come."""

    def _cached(self, block: Block, context: str, parse: Callable[[], Fusion]) -> Fusion:
        """Parse a block, unless it was parsed lately after the same `context`."""
        key = (block.text, block.closed, block.stage, context)
        if key not in self._parsed:
            self._parsed[key] = parse()
            self._size += len(block.text)
            while self._size > _CACHED_BYTES and len(self._parsed) > 16:
                self._size -= len(str(self._parsed.popitem(last=False)[0][0]))
        self._parsed.move_to_end(key)
        return self._parsed[key]

    def add(self, block: Block) -> Iterator[Fusion]:
        waiting = self.waiting.pop(block.rank, None)
        if waiting is None and block.has_segments and block.rank not in self._earlier and self.waiting:
            _, waiting = self.waiting.popitem()
        before, earlier = self._earlier.get(block.rank, (None, None))
        if block.has_segments:
            context = before.text if waiting and before else ""
            fusion = self._cached(block._replace(stage=""), context, lambda: read_segments(block, waiting))
            yield fusion._replace(line=waiting.line if waiting else block.line)
            return
        if waiting is not None:
            yield waiting
        context = before.text if before and block.text[0] == "%" else ""
        fusion = self._cached(block, context, lambda: read_body(block, earlier))._replace(line=block.line)
        self._earlier[block.rank] = block, fusion
        if block.stage == "segmented":
            self.waiting[block.rank] = fusion
        else:
            yield fusion


def _json_text(chunks: Iterator[str]) -> str:
    parts, size = [], 0
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if size > limits.DUMP_BYTES:
            raise FuseirError("too-large", f"a JSON file may be at most {limits.DUMP_BYTES >> 20} MiB")
    return "".join(parts)


def _fusions(chunks: Iterator[str], diagnostics: list[Diagnostic]) -> Iterator[Fusion]:
    """Read JSON, or else a log's dumps as they arrive and then its scripts."""
    head = ""
    while len(head.strip()) < 2 and (chunk := next(chunks, "")):
        head = head[-_KEPT_BYTES:] + chunk
    if JSON_START.match(head):
        from fuseir.read.json import read_json

        yield from read_json(_json_text(chain((head,), chunks)))
        return
    scanner, assembler = Scanner(), _Assembler()
    kept: list[str] = []
    late_scripts: list[tuple[int, str]] = []
    size, found = 0, False
    for chunk in chain((head,), chunks):
        size += len(chunk)
        if size <= _KEPT_BYTES:
            kept.append(chunk)
        elif len(late_scripts) < 16 and "def nvfuser_fusion" in chunk:
            late_scripts.append((scanner.line, chunk))
        for block in scanner.feed(chunk):
            found = True
            yield from assembler.add(block)
    for block in scanner.finish():
        found = True
        yield from assembler.add(block)
    yield from assembler.waiting.values()

    # Scripts come after the printed bodies, so that those keep their numbers.
    marked = any(mark in chunk for chunk in kept for mark in _SCRIPT_MARKS)
    text = "".join(kept) if marked or not found else ""
    for line, part in [(1, text), *late_scripts] if marked else late_scripts:
        from fuseir.read.script import read_scripts

        for fusion in read_scripts(part, line, diagnostics if found else None):
            found = True
            yield fusion
    if not found:
        yield _without_header(text)


def _without_header(text: str) -> Fusion:
    """Read statements that have no header, or else say why the text holds no fusion."""
    if not text.strip():
        raise FuseirError("empty-input", f"the input is empty, so it holds no dump. {_HOW_TO_DUMP}", 1)
    if (block := bare_statements(text)) and (fusion := read_body(block, None)).ops:
        return fusion
    if binary := re.search(r"[\x00-\x06\x0e-\x19]|\ufffd{3}", text[:8192]):
        line = text.count("\n", 0, binary.start()) + 1
        raise FuseirError("binary-input", "this is binary data, not the text of a dump or a script", line)
    lines = count(text.count("\n"), "line")
    raise FuseirError("no-dump", f"found no nvFuser dump or script in {lines} of text. {_HOW_TO_DUMP}", 1)


def iter_fusions(
    source: Source, diagnostics: list[Diagnostic] | None = None, progress: Callable[[int], None] | None = None
) -> Iterator[Fusion]:
    """Yield each fusion as soon as it has been read. `progress` gets the size of each piece of input.

    What belongs to no one fusion goes to `diagnostics`. Repeats of a fusion share their `ops`.
    """
    try:
        with open(source, "rb") if isinstance(source, str | os.PathLike) else nullcontext(source) as stream:
            yield from _fusions(text_chunks(stream, progress), [] if diagnostics is None else diagnostics)
    except OSError as failure:
        raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None


def read_text(text: str) -> list[Fusion]:
    return list(iter_fusions(io.BytesIO(text.encode(errors="replace"))))
