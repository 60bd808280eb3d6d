"""Results of probes on disk, so that an interrupted search goes on where it stopped."""

from __future__ import annotations

import contextlib
import hashlib
import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.releases.cache import cache_root, changing_cache

FORMAT = 1


def digest(*parts: object) -> str:
    """A key for everything that a result depends on."""
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:24]


class Journal:
    """A map from keys to JSON objects, kept as one appended line each. Threads and processes may share it."""

    def __init__(self, path: Path, fresh: bool = False) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._entries: dict[str, dict[str, Any]] = {}
        self._remembers = True
        self.damaged_lines = 0
        """Lines that could not be read, as after a kill during a write. Their probes run again."""
        with changing_cache():
            path.parent.mkdir(parents=True, exist_ok=True)
            if fresh:
                path.unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                for line in filter(None, path.read_bytes().split(b"\n")):
                    self._load(line)

    @classmethod
    def of(cls, command: str, *identity: object, fresh: bool, say: Callable[[Diagnostic], None]) -> Journal:
        """The journal in the cache for one search, which `identity` tells from others."""
        journal = cls(cache_root() / "journals" / f"{command}-{digest(*identity)}.jsonl", fresh)
        if journal.damaged_lines:
            say(warning("journal-damaged", f"part of {journal.path} is unreadable; those probes run again"))
        return journal

    def get(self, key: str) -> dict[str, Any] | None:
        return self._entries.get(key)

    def items(self) -> list[tuple[str, dict[str, Any]]]:
        """In the order in which the keys were first put."""
        return list(self._entries.items())

    def put(self, key: str, value: dict[str, Any]) -> None:
        # The leading newline ends a line that an earlier, interrupted write left open.
        line = "\n" + json.dumps({"format": FORMAT, "key": key, "value": value}) + "\n"
        with self._lock, changing_cache(), self.path.open("ab") as stream:
            stream.write(line.encode())
            if self._remembers:
                self._entries[key] = value

    def only_append(self) -> None:
        """Hold nothing in memory from now on, for a caller that has taken what it needs of very many entries."""
        self._entries, self._remembers = {}, False

    def discard(self) -> None:
        """Forget a finished search whose results could change unseen, as those of a program or a GPU can."""
        self.path.unlink(missing_ok=True)

    def _load(self, line: bytes) -> None:
        try:
            entry = json.loads(line)
            if entry["format"] > FORMAT:
                message = f"{self.path} was written by a newer fuseir. Upgrade, or start again with --fresh."
                raise FuseirError("journal-version", message)
            self._entries[str(entry["key"])] = dict(entry["value"])
        except (ValueError, KeyError, TypeError):
            self.damaged_lines += 1
