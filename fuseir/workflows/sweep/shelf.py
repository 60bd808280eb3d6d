"""Holds the fusions of a sweep on disk, so that its memory does not grow with their size."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from fuseir.probe.cluster.messages import own_code
from fuseir.probe.journal import Journal
from fuseir.workflows.options import Executing, Listener, Selection
from fuseir.workflows.sweep.places import Place

if TYPE_CHECKING:
    from fuseir.analysis.sizes import Sized
    from fuseir.workflows.sweep.files import Found

_PIECE_BYTES = 1 << 20
_MENTIONS_NVFUSER = re.compile(rb"nvfuser|FusionDefinition", re.IGNORECASE)


class Shelf:
    """Reads files, and gives their fusions back by id. A file that the journal knows is read only if one is needed."""

    def __init__(self, spool: IO[bytes], journal: Journal, fresh: bool, listener: Listener) -> None:
        self._spool, self._journal, self._fresh, self._listener = spool, journal, fresh, listener
        self._offsets: dict[str, int] = {}
        self._homes: dict[str, Selection] = {}

    def places(self, found: Found) -> list[Place]:
        selection = found.selection
        if selection.executing.execute and not found.is_named and not _is_worth_running(Path(selection.file)):
            selection = selection._replace(executing=Executing())
        key = _content_key(selection)
        if key and not self._fresh and (entry := self._journal.get(key)):
            with contextlib.suppress(KeyError, TypeError):
                places = [Place(*fields) for fields in entry["places"]]
                self._homes.update((place.id, selection) for place in places if place.id)
                return places
        places = self._read(selection)
        is_lasting = all(place.code not in ("cannot-read", "internal-error") for place in places)
        # The file may have changed while it was read.
        if key and is_lasting and key == _content_key(selection):
            self._journal.put(key, {"places": places})
        return places

    def fusion(self, identity: str) -> Sized | None:
        """None if its file no longer holds it."""
        if identity not in self._offsets and (home := self._homes.pop(identity, None)):
            self._read(home)
        if identity not in self._offsets:
            return None
        self._spool.seek(self._offsets[identity])
        given: Sized = pickle.load(self._spool)
        return given

    def _read(self, selection: Selection) -> list[Place]:
        from fuseir.workflows.sweep.reading import places_in

        return places_in(selection, self._keep, self._listener)

    def _keep(self, identity: str, given: Sized) -> None:
        if identity not in self._offsets:
            offset = self._spool.seek(0, os.SEEK_END)
            pickle.dump(given, self._spool)
            self._offsets[identity] = offset


@contextlib.contextmanager
def open_shelf(fresh: bool, listener: Listener) -> Iterator[Shelf]:
    journal = Journal.of("sweep-files", own_code(), fresh=False, say=listener.tell)
    # It has no name, so nothing but this process can write what is unpickled.
    with tempfile.TemporaryFile() as spool:
        yield Shelf(spool, journal, fresh, listener)


def _is_worth_running(path: Path) -> bool:
    """A folder also holds programs that have nothing to do with nvFuser, and those must not be run."""
    with contextlib.suppress(OSError):
        return path.suffix in (".py", ".ipynb") and bool(_MENTIONS_NVFUSER.search(path.read_bytes()))
    return False


def _content_key(selection: Selection) -> str | None:
    """None where the bytes can be read only once, or do not settle the fusions, as a program's do not."""
    is_file = selection.content is None and selection.file != "-" and os.path.isfile(selection.file)
    if not is_file or selection.executing != Executing():
        return None
    state = hashlib.sha256()
    with contextlib.suppress(OSError), open(selection.file, "rb") as stream:
        while piece := stream.read(_PIECE_BYTES):
            state.update(piece)
        return state.hexdigest()[:32]
    return None
