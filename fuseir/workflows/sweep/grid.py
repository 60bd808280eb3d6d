"""Fills in the cells of a sweep: from the journal, or by probes, of which only a few are under way at once."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TYPE_CHECKING

from fuseir.probe.cluster.messages import own_code
from fuseir.probe.journal import Journal
from fuseir.probe.service import Probes
from fuseir.records import Progress
from fuseir.sweeps import Cell
from fuseir.workflows.options import Listener, Probing
from fuseir.workflows.sweep.columns import Column
from fuseir.workflows.sweep.shelf import Shelf

if TYPE_CHECKING:
    from fuseir.analysis.sizes import Sized

Task = tuple[Column, str]
"""A column, and the id of a fusion."""

_QUEUED_PER_JOB = 2
_GONE = Cell("unavailable", message="its file changed during the sweep")


class Grid:
    """Each column has a journal, which all sweeps share: so a fusion is known wherever its file has gone."""

    def __init__(self, shelf: Shelf, probing: Probing, probes: Probes, jobs: int, listener: Listener) -> None:
        self._shelf, self._probing, self._probes, self._jobs, self._listener = shelf, probing, probes, jobs, listener
        self.cells: dict[Column, dict[str, Cell]] = {}
        self.probed = self.resumed = 0
        self._journals: dict[Column, Journal] = {}
        self._shown = time.monotonic()

    def fill(self, columns: Iterable[Column], ids: Sequence[str], fresh: bool) -> None:
        for column in dict.fromkeys(columns):
            self.cells[column] = self._known(column, ids, fresh)
        left = sum(len(ids) - len(cells) for cells in self.cells.values())
        tasks = ((column, one) for column, cells in self.cells.items() for one in ids if one not in cells)
        crowded = self._run(tasks, self._jobs, self.probed + left)
        # Alone, they may have the memory that they lacked beside others.
        self._run(iter(crowded if self._jobs > 1 else ()), 1, self.probed + len(crowded))

    def again(self, column: Column, identity: str) -> Cell:
        """Probe once more, in this thread and past the journal."""
        from fuseir.workflows.sweep.attempt import attempt

        given = self._shelf.fusion(identity)
        self.probed += 1
        return attempt(given, column, self._probing, self._probes)[0] if given else _GONE

    def finish(self) -> None:
        """Forget what a real GPU gave, since that can change unseen. It was only kept to go on after Ctrl-C."""
        for column, journal in self._journals.items():
            if column.blank and column.blank.device.is_hardware:
                journal.discard()

    def _known(self, column: Column, ids: Sequence[str], fresh: bool) -> dict[str, Cell]:
        if column.blank is None:
            return dict.fromkeys(ids, Cell("unavailable", message=column.obstacle))
        # A fusion's script and the verdict on it depend on fuseir's own code.
        identity = column.blank.key(), self._probing.api, own_code()
        journal = self._journals[column] = Journal.of("sweep", *identity, fresh=False, say=self._listener.tell)
        cells, shared = {}, dict[Cell, Cell]()
        for one in filter(journal.get, ids):
            if fresh:
                journal.put(one, {})
                continue
            with contextlib.suppress(KeyError, TypeError):
                cell = Cell.from_json(journal.get(one) or {})
                cells[one] = shared.setdefault(cell, cell)
        journal.only_append()
        self.resumed += len(cells)
        return cells

    def _run(self, tasks: Iterator[Task], jobs: int, total: int) -> list[Task]:
        """Gives the tasks that lacked memory."""
        running: dict[Future[tuple[Cell, bool]], Task] = {}
        crowded: list[Task] = []
        with self._probes.threads(jobs) as threads:
            while True:
                while len(running) < _QUEUED_PER_JOB * jobs and (task := next(tasks, None)):
                    running[threads.submit(self._probe, task, self._shelf.fusion(task[1]))] = task
                if not running:
                    return crowded
                self._show(next(iter(running.values()))[0], total)
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    (column, identity), (cell, is_lasting) = running.pop(future), future.result()
                    self.cells[column][identity] = cell
                    self.probed += 1
                    if not is_lasting and _lacked_memory(cell):
                        crowded.append((column, identity))

    def _probe(self, task: Task, given: Sized | None) -> tuple[Cell, bool]:
        from fuseir.workflows.sweep.attempt import attempt

        if given is None:
            return _GONE, False
        cell, is_lasting = attempt(given, task[0], self._probing, self._probes)
        if is_lasting:
            self._journals[task[0]].put(task[1], cell.to_json())
        return cell, is_lasting

    def _show(self, column: Column, total: int) -> None:
        if time.monotonic() - self._shown >= 1 and column.release:
            self._shown = time.monotonic()
            message = f"{self.probed:,} of {total:,} probes done, now in {column.release.name}"
            self._listener.progress(Progress(message, self.probed or None, passing=True))


def _lacked_memory(cell: Cell) -> bool:
    return any("of memory" in text or text.endswith("[too-large]") for text in (cell.message, *cell.notes))
