"""The cache folder: where things are kept, versioned records, locks and disk use."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.files import write_atomically

FORMAT = 1
RECORD = "fuseir.json"
"""The file written last into a release or an environment. A folder without it is an unfinished install."""

Notify = Callable[[str], None]
"""A callback that shows one line of progress."""


def quiet(_: str) -> None:
    """Discard a line of progress."""


def cache_root() -> Path:
    if chosen := os.environ.get("FUSEIR_CACHE"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("fuseir")


@contextlib.contextmanager
def changing_cache() -> Iterator[None]:
    """Turn a failure to write inside the block into a `cache-unwritable` error."""
    try:
        yield
    except OSError as failure:
        raise FuseirError(
            "cache-unwritable",
            f"cannot write to the cache {cache_root()}: {failure.strerror or failure}. "
            "Set FUSEIR_CACHE to a writable folder with enough room.",
        ) from None


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **record}, indent=1) + "\n")


def read_record(path: Path, *keys: str) -> dict[str, Any] | None:
    """Read these keys of a JSON record, or None if there is no such file. A missing key means damage."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise FuseirError(
                "cache-version",
                f"{path} was written by a newer fuseir. Upgrade, or set FUSEIR_CACHE to another folder.",
            )
        return {key: record[key] for key in keys}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError):
        raise damaged(path) from None


def damaged(path: Path) -> FuseirError:
    return FuseirError("cache-damaged", f"{path} is damaged or unreadable. Delete it and run again.")


@contextlib.contextmanager
def locked(name: str, notify: Notify = quiet) -> Iterator[None]:
    """Hold a named lock against other threads and processes. The system frees it if its holder dies."""
    from filelock import FileLock, Timeout

    with changing_cache():
        folder = cache_root() / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f"{name}.lock")
        try:
            lock.acquire(timeout=3)
        except Timeout:
            notify(f"waiting for another install that uses {name}")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def disk_use(folder: Path, seen: set[int]) -> int:
    """Count the bytes under `folder`. A hard-linked file counts once, also across calls that share `seen`."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                if status.st_ino not in seen:
                    seen.add(status.st_ino)
                    total += status.st_size
    return total
