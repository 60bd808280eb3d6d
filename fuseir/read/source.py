"""Turns the bytes of a file or a pipe into clean text, whatever their compression and encoding."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

from fuseir import limits
from fuseir.diagnostics import FuseirError

JSON_START = re.compile(r'\s*(?:```\w*\s*)?\{\s*"(?:version|fusions|diagnostics|format)"')
_CHUNK = 1 << 20
_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][A-Z0-9])?"
_TYPOGRAPHY = {0xA0: " ", 0x202F: " ", 0x200B: "", 0xFEFF: "", 0x2212: "-"}
_BOMS = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}


def _pieces(stream: IO[bytes], progress: Callable[[int], None] | None) -> Iterator[bytes]:
    # read1 returns what a pipe has so far, where read would wait for a whole chunk.
    read = getattr(stream, "read1", stream.read)
    while piece := read(_CHUNK):
        if progress:
            progress(len(piece))
        yield piece


def _peek(pieces: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < size and (piece := next(pieces, b"")):
        head += piece
    return head, chain((head,), pieces)


def _decompressed(pieces: Iterator[bytes], is_gzip: bool) -> Iterator[bytes]:
    """Decompress gzip or xz as it arrives, in bounded pieces. A file may hold several streams."""
    import lzma
    import zlib

    def start() -> Any:
        return zlib.decompressobj(wbits=31) if is_gzip else lzma.LZMADecompressor(memlimit=1 << 30)

    total, decoder = 0, start()
    try:
        for data in pieces:
            while True:
                if decoder.eof:
                    data = data.lstrip(b"\0")
                    if not data:
                        break
                    decoder = start()
                piece = decoder.decompress(data, _CHUNK)
                total += len(piece)
                if total > limits.DECOMPRESSED_BYTES:
                    most = limits.DECOMPRESSED_BYTES >> 30
                    raise FuseirError("too-large", f"it decompresses to more than {most} GiB")
                yield piece
                data = decoder.unused_data if decoder.eof else decoder.unconsumed_tail if is_gzip else b""
                if not data and not decoder.eof and len(piece) < _CHUNK:
                    break
    except (zlib.error, lzma.LZMAError) as failure:
        raise FuseirError("bad-archive", f"the compressed data is damaged: {failure}") from None
    if not decoder.eof:
        raise FuseirError("bad-archive", "the compressed data is cut off")


def _encoding(head: bytes) -> str:
    for name, marks in _BOMS.items():
        if head.startswith(marks):
            return name
    even, odd = head[:256:2], head[1:256:2]
    if len(odd) > 3 and odd.count(0) > 0.9 * len(odd) and 0 not in even:
        return "utf-16-le"
    if len(odd) > 3 and even.count(0) > 0.9 * len(even) and 0 not in odd:
        return "utf-16-be"
    return "utf-8"


def _clean(text: str) -> str:
    if "\r" in text:
        text = re.sub(r"\r+\n|\r", "\n", text)
    if "\x1b" in text:
        text = re.sub(_ESCAPES, "", text)
    if not text.isascii():
        for code, plain in _TYPOGRAPHY.items():
            text = text.replace(chr(code), plain)
    return text


def text_chunks(stream: IO[bytes], progress: Callable[[int], None] | None = None) -> Iterator[str]:
    """Yield the text of a stream in pieces of whole lines, with no colour codes and with plain line ends."""
    head, pieces = _peek(_pieces(stream, progress), 8)
    if head.startswith((b"\x1f\x8b", b"\xfd7zXZ\0")):
        head, pieces = _peek(filter(None, _decompressed(pieces, head[0] == 0x1F)), 8)
    decoder = codecs.getincrementaldecoder(_encoding(head))("replace")
    partial, lines_seen = "", False
    for piece in pieces:
        text = partial + decoder.decode(piece)
        # A carriage return at the very end may be half of a CRLF.
        end = text.rfind("\n") + 1 or text.rstrip("\r").rfind("\r") + 1
        partial = text[end:]
        if len(partial) > limits.LINE_BYTES and (lines_seen or not partial.lstrip().startswith("{")):
            raise FuseirError("too-large", f"a line may be at most {limits.LINE_BYTES >> 20} MiB long")
        if len(partial) > limits.DUMP_BYTES:
            raise FuseirError("too-large", f"a JSON file may be at most {limits.DUMP_BYTES >> 20} MiB")
        if end:
            lines_seen = True
            yield _clean(text[:end])
    if last := _clean(partial + decoder.decode(b"", True)):
        yield last if last.endswith("\n") else last + "\n"


def numbered_lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """The lines that diagnostics refer to. fuseir's JSON has none: its numbers are those of the text behind it."""
    chunks = text_chunks(stream)
    if not JSON_START.match(head := next(chunks, "")):
        lines = (line for chunk in chain([head], chunks) for line in chunk.removesuffix("\n").split("\n"))
        yield from enumerate(lines, 1)
