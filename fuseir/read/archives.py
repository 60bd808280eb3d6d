"""Undoes compression as the data arrives, and takes the files out of zip and tar archives."""

import re
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

from fuseir import limits
from fuseir.diagnostics import FuseirError

_CHUNK = 1 << 20
_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<xz>\xfd7zXZ\0)|(?P<bzip2>BZh\d(?:1AY&|\x17rE8))|(?P<zstd>\x28\xb5\x2f\xfd|[P-_]\*M\x18)"
)
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_TAR_MARK = slice(257, 262)
_DEEPEST = 2
"""An archive in an archive is opened, as CI systems zip what they are given. One in that is not."""

Pieces = Iterator[bytes]


def pieces_of(stream: IO[bytes], progress: Callable[[int], None] | None = None) -> Pieces:
    # read1 returns what a pipe has so far, where read would wait for a whole chunk.
    read = getattr(stream, "read1", stream.read)
    while piece := read(_CHUNK):
        if progress:
            progress(len(piece))
        yield piece


def peek(pieces: Pieces) -> tuple[bytes, Pieces]:
    """Enough of the start to tell the format by, and all the pieces again."""
    head = b""
    while len(head) < (8 if b"\n" in head else _TAR_MARK.stop) and (piece := next(pieces, b"")):
        head += piece
    return head, chain((head,), pieces)


def _decompressor(kind: str) -> tuple[Any, type[Exception]]:
    """A new decompressor, and what it raises on damaged data."""
    if kind == "gzip":
        import zlib

        return zlib.decompressobj(wbits=31), zlib.error
    if kind == "xz":
        import lzma

        return lzma.LZMADecompressor(memlimit=1 << 30), lzma.LZMAError
    if kind == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 30}), zstd.ZstdError


def _decompressed(pieces: Pieces, kind: str) -> Pieces:
    """Decompress data as it arrives, in bounded pieces. A file may hold several streams."""
    total, (decoder, damage) = 0, _decompressor(kind)
    for data in pieces:
        while True:
            if decoder.eof:
                data = data.lstrip(b"\0")
                if not data:
                    break
                decoder, _ = _decompressor(kind)
            try:
                piece = decoder.decompress(data, _CHUNK)
            except damage as failure:
                raise FuseirError("bad-archive", f"the compressed data is damaged: {failure}") from None
            _check_size(total := total + len(piece))
            if piece:
                yield piece
            data = decoder.unused_data if decoder.eof else getattr(decoder, "unconsumed_tail", b"")
            if not data and not decoder.eof and len(piece) < _CHUNK:
                break
    if not decoder.eof:
        raise FuseirError("bad-archive", "the compressed data is cut off")


def _check_size(size: int) -> None:
    if size > limits.DECOMPRESSED_BYTES:
        raise FuseirError("too-large", f"it decompresses to more than {limits.DECOMPRESSED_BYTES >> 30} GiB")


def uncompressed(pieces: Pieces) -> Pieces:
    head, pieces = peek(pieces)
    found = _COMPRESSION.match(head)
    return _decompressed(pieces, found.lastgroup or "") if found else pieces


def is_packed(head: bytes) -> bool:
    """Whether data that starts so is compressed, or an archive."""
    return bool(_COMPRESSION.match(head)) or head.startswith(_ZIP) or head[_TAR_MARK] == b"ustar"


def _zipped(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    import zipfile

    with zipfile.ZipFile(file) as archive:
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            raise FuseirError("binary-input", "this is a file that torch saved, not the text of a dump or a script")
        _check_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, archive.open(member)


def _tarred(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    import tarfile

    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            if member.isreg() and not member.issparse():
                yield member.name, archive.extractfile(member)


def _reporting_damage(items: Iterator[Any]) -> Iterator[Any]:
    import lzma
    import tarfile
    import zipfile
    import zlib

    try:
        yield from items
    # zipfile raises RuntimeError for a password, and for a method that it lacks.
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        RuntimeError,
        ValueError,
    ) as why:
        raise FuseirError("bad-archive", f"cannot read the archive: {why}") from None


def files_in(pieces: Pieces, name: str | None = None, depth: int = 0) -> Iterator[tuple[str | None, Pieces]]:
    """The uncompressed bytes of each file in an archive, after its name. Anything else is one file with no name."""
    head, pieces = peek(uncompressed(pieces))
    members = _zipped if head.startswith(_ZIP) else _tarred if head[_TAR_MARK] == b"ustar" and 0 in head[:257] else None
    if members is None or depth == _DEEPEST or (name or "").endswith((".pt", ".pth")):
        yield name, pieces
        return
    import tempfile

    # A zip's table of contents is at its end, and a pipe cannot go back.
    with tempfile.TemporaryFile() as file:
        file.writelines(pieces)
        file.seek(0)
        for inner, stream in _reporting_damage(members(file)):
            # macOS adds a hidden twin of each file.
            if stream and not inner.rpartition("/")[2].startswith("._"):
                path = f"{name}/{inner}" if name else inner
                yield from files_in(_reporting_damage(pieces_of(stream)), path, depth + 1)
