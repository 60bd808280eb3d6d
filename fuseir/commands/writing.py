"""Where a command's results go."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fuseir.diagnostics import Diagnostic
from fuseir.emit.formats import Request
from fuseir.emit.formats import write as in_format
from fuseir.files import write_atomically
from fuseir.ir import Fusion
from fuseir.report.terminal import say
from fuseir.workflows.options import located_in


def write(text: str | Iterable[str], path: Path | None) -> None:
    """Write to a file, whole or not at all, or to standard output piece by piece."""
    pieces = [text] if isinstance(text, str) else text
    if path is not None and str(path) != "-":
        write_atomically(path, "".join(pieces))
        return
    for piece in pieces:
        sys.stdout.write(piece)
        sys.stdout.flush()


def write_json(report: Any, path: Path | None = None) -> None:
    write(json.dumps(report, indent=2) + "\n", path)


def write_fusion(
    fusion: Fusion,
    source: str,
    format: str,
    path: Path | None,
    api: str | None,
    release: str | None,
    said: Sequence[Diagnostic] = (),
) -> None:
    with located_in(source):
        text = in_format(fusion, format, Request(lambda found: say(found, source), api, release, said))
    write(text, path)
