"""Turns the bytes of a file or a pipe into clean text, whatever their compression and encoding."""

import codecs
from collections.abc import Callable, Iterator
from typing import IO

from fuseir import limits
from fuseir.diagnostics import Diagnostic, FuseirError, note
from fuseir.read.archives import files_in, peek, pieces_of, uncompressed
from fuseir.read.characters import cleaned
from fuseir.read.wrappers import Document, opened

_BOMS = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}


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


def is_binary(head: bytes) -> bool:
    """Whether data that starts so is no text, in any encoding."""
    return b"\0" in head[:1024] and _encoding(head) == "utf-8"


def _decoded(pieces: Iterator[bytes]) -> Iterator[str]:
    head, pieces = peek(pieces)
    decoder = codecs.getincrementaldecoder(_encoding(head))("replace")
    partial, lines_seen = "", False
    for piece in pieces:
        text = partial + decoder.decode(piece)
        # A carriage return at the very end may be half of a CRLF.
        end = text.rfind("\n") + 1 or text.rstrip("\r").rfind("\r") + 1
        partial = text[end:]
        if len(partial) > limits.LINE_BYTES and (lines_seen or not partial.lstrip().startswith(("{", "["))):
            raise FuseirError("too-large", f"a line may be at most {limits.LINE_BYTES >> 20} MiB long")
        if len(partial) > limits.DUMP_BYTES:
            raise FuseirError("too-large", f"a JSON file may be at most {limits.DUMP_BYTES >> 20} MiB")
        if end:
            lines_seen = True
            yield cleaned(text[:end])
    if last := cleaned(partial + decoder.decode(b"", True)):
        yield last if last.endswith("\n") else last + "\n"


def text_chunks(stream: IO[bytes], progress: Callable[[int], None] | None = None) -> Iterator[str]:
    """Yield the text of a stream in pieces of whole lines, with no colour codes and with plain line ends."""
    return _decoded(uncompressed(pieces_of(stream, progress)))


def documents(
    stream: IO[bytes], progress: Callable[[int], None] | None, diagnostics: list[Diagnostic]
) -> Iterator[Document]:
    """The text of a stream, or of each file in an archive. Read each to its end before taking the next."""
    line = 1

    def counted(chunks: Iterator[str]) -> Iterator[str]:
        nonlocal line
        for chunk in chunks:
            line += chunk.count("\n")
            yield chunk

    for name, pieces in files_in(pieces_of(stream, progress)):
        head, pieces = peek(pieces)
        if name is None:
            yield opened(_decoded(pieces), diagnostics)
        elif is_binary(head):
            diagnostics.append(note("not-read", f"skipped {name} in the archive, which is not text"))
        else:
            document = opened(_decoded(pieces), diagnostics)
            yield document._replace(chunks=counted(document.chunks), name=name, first_line=line)


def script_text(stream: IO[bytes]) -> str:
    """The text to look for one script in: a notebook's code, or else all that the stream holds."""
    texts = ((document.code, "".join(document.chunks)) for document in documents(stream, None, []))
    return "".join(code if code.strip() else text for code, text in texts)


def numbered_lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """The lines that diagnostics refer to. fuseir's JSON has none: its numbers are those of the text behind it."""
    for document in documents(stream, None, []):
        code = dict(enumerate(document.code.split("\n"), document.first_line))
        lines = (line for chunk in document.chunks for line in chunk.removesuffix("\n").split("\n"))
        for number, line in enumerate(lines, document.first_line):
            if not document.is_ir:
                yield number, line or code.get(number, "")
