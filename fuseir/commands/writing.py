"""Where a command's results go."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fuseir.emit.formats import Request
from fuseir.emit.formats import write as in_format
from fuseir.files import write_atomically
from fuseir.ir import Fusion
from fuseir.report.terminal import say
from fuseir.workflows.options import located_in


def write(text: str | Iterable[str], path: Path | None = None) -> None:
    """Write to a file, whole or not at all, or to standard output piece by piece."""
    pieces = [text] if isinstance(text, str) else text
    if path is not None and str(path) != "-":
        write_atomically(path, "".join(pieces))
        return
    for piece in pieces:
        sys.stdout.write(piece)
        sys.stdout.flush()


def write_report(as_json: bool, report: Any, text: str, path: Path | None = None) -> None:
    """Write a result in the form that was asked for: for a program, or for a person."""
    write(json.dumps(report, indent=2) + "\n" if as_json else text, path)


def write_fusion(fusion: Fusion, source: str, format: str, path: Path | None, **choices: Any) -> None:
    """Write a fusion in one of the formats. `choices` are the fields of a Request."""
    with located_in(source):
        text = in_format(fusion, format, Request(lambda found: say(found, source), **choices))
    write(text, path)
