"""Where a command's results go."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.files import write_atomically


def refuse_to_overwrite(path: Path | None, *sources: str | Path | None) -> None:
    for source in sources:
        with contextlib.suppress(OSError):
            if path is not None and source not in (None, "-") and path.is_file() and path.samefile(str(source)):
                raise FuseirError("would-overwrite", f"{path} is also an input; write the result to another file")


def write(text: str | Iterable[str], path: Path | None) -> None:
    """Pieces go to standard output as they come. A file appears whole or not at all."""
    pieces = [text] if isinstance(text, str) else text
    if path is not None and str(path) != "-":
        write_atomically(path, "".join(pieces))
        return
    for piece in pieces:
        sys.stdout.write(piece)
        sys.stdout.flush()


def write_json(report: Any, path: Path | None = None) -> None:
    write(json.dumps(report, indent=2) + "\n", path)
