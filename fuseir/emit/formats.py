"""The table of the formats that one fusion can be written in. A new format is one module here, and one row."""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.diagnostics import Diagnostic, warning
from fuseir.ir import Fusion


class Format(NamedTuple):
    module: str
    """Its `write` takes a fusion and a Request. It is imported when used."""
    endings: tuple[str, ...]
    """Those of the files that hold it, the usual one first."""
    is_program: bool = True
    """Whether it needs sizes and the meaning of each op, and so says itself what it had to assume."""


FORMATS = {
    "script": Format("script", (".py",)),
    "torch": Format("eager", (".py",)),
    "pytest": Format("pytest", (".py",)),
    "cpp": Format("cpp", (".cpp", ".cc", ".cxx", ".cu")),
    "ir": Format("text", (".txt", ".log", ".ir", ".math"), is_program=False),
    "json": Format("json", (".json",), is_program=False),
}
"""The values of `--format`."""


class Request(NamedTuple):
    """What a format may need besides the fusion."""

    say: Callable[[Sequence[Diagnostic]], None]
    """Gets what the format assumes or loses."""
    api: str | None = None
    release: str | None = None
    diagnostics: Sequence[Diagnostic] = ()
    """What was found on the way, for a format that can hold it."""
    tensors: Sequence[Any] | None = None
    """The user's own inputs, where their values matter."""
    tensors_file: Path | None = None
    """A `.pt` file that holds those inputs, if there is one."""
    environment: Mapping[str, str] = {}
    """The options that nvFuser is to have besides those of the fusion's calls, as `NVFUSER_ENABLE` and the like."""
    path: Path | None = None
    """The file that the text goes into, if it is one."""


def write(fusion: Fusion, format: str, request: Request) -> str:
    text: str = importlib.import_module(f"fuseir.emit.{FORMATS[format].module}").write(fusion, request)
    return text


def wrong_ending(path: Path | None, format: str) -> Iterator[Diagnostic]:
    """Warn if a file's ending is that of another format."""
    ending = path.suffix.lower() if path else ""
    others = [f"--format {name}" for name, other in FORMATS.items() if ending in other.endings]
    if others and ending not in FORMATS[format].endings:
        usual = FORMATS[format].endings[0]
        message = (
            f"{path} gets the format `{format}`, whose files end in {usual}. {ending} goes with {' or '.join(others)}"
        )
        yield warning("file-ending", message)
