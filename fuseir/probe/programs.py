"""The files behind a `--command`, so that a journal is not reused once they change."""

import contextlib
import hashlib
import os
import shlex
from pathlib import Path

from fuseir.diagnostics import FuseirError


def programs_in(line: str) -> list[Path]:
    """The programs that a line for the shell names. Its other files do not count, since it may write them."""
    try:
        words = [word.partition("::")[0] for word in shlex.split(line)]
        return [Path(word) for word in words if word.endswith((".py", ".sh")) or os.access(word, os.X_OK)]
    except ValueError as failure:
        raise FuseirError("bad-usage", f"--command is not a line for the shell: {failure}") from None


def file_state(path: Path) -> str | None:
    """Tells one state of a file from another. A large one is known by its size and time."""
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        if path.is_file() and status.st_size < 1 << 24:
            return hashlib.sha256(path.read_bytes()).hexdigest()
        return f"{status.st_size} {status.st_mtime_ns}" if path.is_file() else None
    return None
