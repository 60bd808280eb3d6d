"""Writing files so that a failure leaves the old content whole."""

import contextlib
import os
import stat
from pathlib import Path

from fuseir.diagnostics import FuseirError


def refuse_to_overwrite(path: Path | None, *sources: str | Path | None) -> None:
    for source in sources:
        with contextlib.suppress(OSError):
            if path is not None and source not in (None, "-") and path.is_file() and path.samefile(str(source)):
                raise FuseirError("would-overwrite", f"{path} is also an input; write the result to another file")


def write_atomically(path: Path, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe, such as /dev/stdout, must be written through and not replaced.
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except BrokenPipeError:
        raise
    except OSError as failure:
        raise FuseirError("cannot-write", f"cannot write {path}: {failure.strerror or failure}") from None


def _replace(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            partial.chmod(stat.S_IMODE(path.stat().st_mode))
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
