"""The table of the formats that one fusion can be written in. A new format is one module here, and one row."""

import importlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fuseir.diagnostics import Diagnostic
from fuseir.ir import Fusion

FORMATS = {"script": "script", "ir": "text", "json": "json"}
"""For each value of `--format`, the module whose `write` takes a fusion and a Request. It is imported when used."""


class Request(NamedTuple):
    """What a format may need besides the fusion."""

    say: Callable[[Sequence[Diagnostic]], None]
    """Gets what the format assumes or loses."""
    api: str | None = None
    release: str | None = None
    diagnostics: Sequence[Diagnostic] = ()
    """What was found on the way, for a format that can hold it."""


def write(fusion: Fusion, format: str, request: Request) -> str:
    text: str = importlib.import_module(f"fuseir.emit.{FORMATS[format]}").write(fusion, request)
    return text
