"""The folder of a campaign: a journal of what was tried, and a folder for each finding."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fuseir.diagnostics import FuseirError, warning
from fuseir.files import write_atomically
from fuseir.fuzzings import Finding
from fuseir.probe.journal import Journal
from fuseir.workflows.options import Listener

JOURNAL = "fuzz-journal.jsonl"
_SETTING = "setting"
_LONGEST_NAME = 48


class Folder:
    def __init__(self, path: Path, journal: Journal) -> None:
        self.path, self.journal = path, journal
        self._taken = {name for name, _ in self.entries("finding")}

    def entries(self, kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """The journal's entries of one kind, by the rest of their keys."""
        keyed = ((key.partition(" "), value) for key, value in self.journal.items())
        return ((name, value) for (own, _, name), value in keyed if own == kind)

    def reserve(self, signature: str) -> str:
        """Make a folder for a finding, and give its name. An empty one, as Ctrl-C may leave, will do."""
        words = re.findall(r"[a-z0-9]+", re.sub(r"\.(cpp|h)\b", "", signature.lower()))
        stem = "_".join(words)[:_LONGEST_NAME].rstrip("_") or "failure"
        for name in itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2))):
            if name not in self._taken:
                with _writing_in(self.path), contextlib.suppress(FileExistsError):
                    (self.path / name).mkdir(exist_ok=True)
                    if not any((self.path / name).iterdir()):
                        break
        self._taken.add(name)
        return name

    def files_of(self, name: str) -> dict[str, Path]:
        folder = self.path / name
        # pytest wants the tests of one run to have different names.
        return {"script": folder / "repro.py", "test": folder / f"test_{name}.py", "report": folder / "report.md"}

    def file(self, name: str, texts: Mapping[str, str], facts: dict[str, Any]) -> None:
        """Write a finding's files, by the names that `files_of` gives them, and then note it."""
        for part, path in self.files_of(name).items():
            write_atomically(path, texts[part])
        write_atomically(self.path / name / "original.py", texts["original"])
        self.journal.put(f"finding {name}", facts)

    def finding(self, name: str, count: int, presumed: int) -> Finding:
        facts = dict(self.journal.get(f"finding {name}") or {})
        facts["known_as"] = tuple(facts["known_as"])
        return Finding(**facts, count=count, presumed=presumed, **self.files_of(name))  # type: ignore[arg-type]

    def keep_unconfirmed(self, name: str, script: str) -> None:
        with _writing_in(self.path):
            (self.path / "unconfirmed").mkdir(exist_ok=True)
        write_atomically(self.path / "unconfirmed" / f"{name}.py", script)


@contextlib.contextmanager
def _writing_in(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise FuseirError("cannot-write", f"cannot write in {path}: {failure.strerror}") from None


@contextlib.contextmanager
def opened(path: Path, setting: dict[str, str], listener: Listener) -> Iterator[Folder]:
    """The folder, for this process alone. `setting` is what all its outcomes depend on."""
    from filelock import FileLock, Timeout

    with _writing_in(path):
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".fuzz.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise FuseirError(
                "other-campaign", f"another `fuseir fuzz` is using {path}; name another with -o"
            ) from None
    try:
        with _writing_in(path):
            journal = _journal_in(path)
        if journal.damaged_lines:
            listener.tell(warning("journal-damaged", f"part of {journal.path} is unreadable; that work is done again"))
        earlier = journal.get(_SETTING) or setting
        if changed := [
            f"{name} {earlier.get(name) or 'none'}" for name in setting if earlier.get(name) != setting[name]
        ]:
            message = f"{path} holds what was found with {' and '.join(changed)}; name another folder with -o"
            raise FuseirError("other-campaign", message)
        if journal.get(_SETTING) is None:
            journal.put(_SETTING, setting)
        yield Folder(path, journal)
    finally:
        lock.release()


def _journal_in(path: Path) -> Journal:
    try:
        return Journal(path / JOURNAL)
    except FuseirError as failure:
        if failure.diagnostic.code != "journal-version":
            raise FuseirError("cannot-write", f"cannot use {path / JOURNAL}: {failure.diagnostic.message}") from None
        raise FuseirError(
            "journal-version", f"{path} was written by a newer fuseir. Upgrade, or name another"
        ) from None
