"""What a client and a worker tell each other."""

import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.version import __version__


class Survey(NamedTuple):
    """What a worker has."""

    cache: str
    """Equal for workers that share their installed releases."""
    installed: frozenset[str]
    gpu: str | None


class Premises(NamedTuple):
    """The client's files on which a job depends. A worker must have the same."""

    stamp: str = ""
    """Of the user's own build."""
    folder: str = ""
    """Where a command is to run."""
    programs: tuple[tuple[str, str], ...] = ()
    """The path and the state of each program that the command names."""


class Again(NamedTuple):
    """The answer of a worker that had to stop a job, through no fault of the job."""


@functools.cache
def own_code() -> str:
    """Tells this fuseir from any other, even of the same version, since outcomes are kept under the client's keys."""
    package, summary = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted(package.rglob("*.*")):
        if path.suffix in (".py", ".c", ".h"):
            summary.update(path.read_bytes())
    return f"{__version__} ({summary.hexdigest()[:8]})"


class _Call:
    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def sealed(function: Callable[..., Any], *arguments: object) -> bytes:
    """A call that `pickle.loads` makes. A scheduler passes it on unopened, and so needs no fuseir."""
    return pickle.dumps(_Call(function, *arguments))
