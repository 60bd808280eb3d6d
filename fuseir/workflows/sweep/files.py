"""Finds the files under the paths of a sweep, and tells those that are no input."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.read.archives import is_packed
from fuseir.read.source import is_binary
from fuseir.sweeps import TITLE, Skipped
from fuseir.workflows.options import Selection

_HEAD_BYTES = 1024
_REPORT = re.compile(
    rf'(?:## )?{TITLE}: |\s*\{{\s*"report": *"{TITLE}"|<[?!].*(?:<testsuites name="|<title>){TITLE}'.encode(), re.DOTALL
)
_OF_INPUTS = (".py", ".ipynb", ".log", ".txt", ".json", ".out", ".err")
_NOTHING = ("no-dump", "empty-input", "binary-input", "other-format")
"""The codes which say that a file holds no fusion at all."""


class Found(NamedTuple):
    selection: Selection
    is_named: bool
    """The user gave it by name, so it is meant as an input."""
    problem: str | None = None
    """Why it can't be opened."""


def is_report(path: Path) -> bool:
    """Whether a sweep wrote this file."""
    return bool(_REPORT.match(_head(path)))


def _head(path: Path) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)
    return b""


def require_no_input(output: Path | None, paths: Iterable[str]) -> None:
    """Refuse to write a report over a file in one of the folders, unless that is an earlier report."""
    if output is None or not output.is_file() or not output.stat().st_size or is_report(output):
        return
    places = (output.resolve(), output.parent.resolve() / output.name)
    if any(place.is_relative_to(os.path.realpath(path)) for path in paths for place in places):
        raise FuseirError("would-overwrite", f"{output} is among the inputs; write the report to another file")


def holds_nothing(found: Found, code: str) -> bool:
    """Whether an error from reading a file only shows that it is no input, as a README or a helper module is not."""
    if found.is_named or code not in _NOTHING:
        return False
    path = Path(found.selection.file)
    if path.suffix == ".py":
        return _is_python(path)
    return ".log" not in path.suffixes and (code != "binary-input" or path.suffix not in _OF_INPUTS)


def _is_python(path: Path) -> bool:
    from fuseir.workflows.executing import python_in

    with contextlib.suppress(OSError):
        return python_in(path.read_bytes()) is not None
    return False


def files_under(selections: Iterable[Selection]) -> Iterator[Found | Skipped]:
    """Each file once, by name within a folder. Links are followed, and a loop of them ends."""
    selections = list(selections)
    named = {_identity(one.file) for one in selections if one.content is None}
    # A shell may have sent this command's own output into one of the folders.
    own = {_identity(1), _identity(2)}
    visited: set[object] = set()
    for selection in selections:
        if selection.content is not None or selection.file == "-":
            yield Found(selection, True)
            continue
        waiting = [selection.file]
        while waiting:
            path = waiting.pop()
            found = Found(selection._replace(file=path), path == selection.file)
            try:
                status = os.stat(path)
                identity, is_folder = (status.st_dev, status.st_ino), stat.S_ISDIR(status.st_mode)
                # A file that is linked from two places is in both.
                if (place := identity if is_folder else os.path.abspath(path)) in visited:
                    continue
                found = found._replace(is_named=identity in named)
                if not found.is_named and (reason := _unwanted(Path(path), status, identity in own)):
                    yield Skipped(path, reason)
                    continue
                visited.add(place)
                if not is_folder:
                    is_own = stat.S_ISREG(status.st_mode) and is_report(Path(path))
                    yield Skipped(path, "the report of a sweep") if is_own else found
                    continue
                names = sorted(os.listdir(path), reverse=True)
                waiting += [os.path.join(path, name).removeprefix("./") for name in names]
            except OSError as failure:
                is_hidden = not found.is_named and Path(path).name.startswith(".")
                problem = f"cannot read it: {failure.strerror or failure} [cannot-read]"
                yield Skipped(path, "hidden") if is_hidden else found._replace(problem=problem)


def _identity(file: str | int) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(file)
        return status.st_dev, status.st_ino
    return None


def _unwanted(path: Path, status: os.stat_result, is_own_output: bool) -> str | None:
    """Why something in a folder is not even read."""
    if path.name.startswith("."):
        return "hidden"
    if stat.S_ISDIR(status.st_mode):
        is_pythons = path.name == "__pycache__" or os.path.exists(path / "pyvenv.cfg")
        return "Python's own folder" if is_pythons else None
    if not stat.S_ISREG(status.st_mode):
        return "not a regular file"
    if is_own_output or not status.st_size:
        return "this command's output" if is_own_output else "empty"
    head = _head(path)
    is_data = path.suffix in (".pt", ".pth", ".npz", ".whl") or (is_binary(head) and not is_packed(head))
    return "binary" if is_data and path.suffix not in _OF_INPUTS else None
