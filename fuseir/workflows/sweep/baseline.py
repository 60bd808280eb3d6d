"""Reads the JSON of an earlier sweep, and tells which findings it has already."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.read.source import text_chunks
from fuseir.sweeps import FORMAT, TITLE, Cell, Row, Sweep
from fuseir.workflows.speed import speedup
from fuseir.workflows.sweep.changes import has_new_cause


class Earlier(NamedTuple):
    """What a baseline says of one row, as far as the last release of a later sweep goes."""

    id: str | None
    fusion: int | None
    cells: Mapping[str, Cell]
    """By build."""
    slowdown: float | None
    """The ratio of its times, if it was slower."""


class Baseline:
    def __init__(self, source: Sweep | str | os.PathLike[str]) -> None:
        self.name = "an earlier sweep" if isinstance(source, Sweep) else os.fspath(source)
        data = source.to_json() if isinstance(source, Sweep) else _loaded(Path(source))
        self._by_id: dict[object, list[Earlier]] = defaultdict(list)
        self._by_file: dict[object, list[Earlier]] = defaultdict(list)
        try:
            if data["report"] != TITLE:
                raise KeyError("report")
            if data["format"] > FORMAT:
                message = f"it has format {data['format']}, from a newer fuseir; this one reads {FORMAT}. Upgrade"
                raise FuseirError("baseline-version", message, source=self.name)
            self.on, self.sanitize = str(data["on"]), bool(data["sanitize"])
            builds = {release["release"]: release["build"] for release in data["releases"]}
            for row in data["rows"]:
                self._add(row, builds)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            message = "this is not the JSON of a sweep; `fuseir sweep --json -o FILE` writes one"
            raise FuseirError("bad-baseline", message, source=self.name) from None

    def _add(self, row: Mapping[str, Any], builds: Mapping[str, str]) -> None:
        cells = {}
        for release, build in builds.items():
            cell = row["cells"][release]
            cells[build] = Cell(cell["outcome"], tuple(map(str, cell["signatures"])))
        slowdown = None
        if row["finding"] == "slower":
            first, *_, last = (row["cells"][release]["microseconds"] for release in builds)
            slowdown = speedup(last, first).ratio
        earlier, setting = Earlier(row["id"], row["fusion"], cells, slowdown), (row["gpu"], row["options"])
        self._by_id[(row["id"], *setting)].append(earlier)
        self._by_file[(os.path.normpath(row["file"]), *setting)].append(earlier)

    def applied(self, rows: Sequence[Row], build: str, threshold: float) -> list[Row]:
        """The rows, with their findings marked as known, and with one for each that can no longer be tested.

        `build` is their last release.
        """
        present = {row.id for row in rows} - {None}
        return [self._judged(row, self._counterparts(row, present), build, threshold) for row in rows]

    def _counterparts(self, row: Row, present: set[str | None]) -> list[Earlier]:
        """The same fusion wherever it was. Or else one in the same place that is gone, since this may be its edit."""
        setting = row.gpu, row.options
        if row.id and (same := self._by_id.get((row.id, *setting))):
            return same[:1]
        neighbours = self._by_file.get((os.path.normpath(row.file), *setting), ())
        # What can't be read any more has no number to go by.
        return [one for one in neighbours if one.id not in present and row.fusion in (None, one.fusion)]

    def _judged(self, row: Row, counterparts: list[Earlier], build: str, threshold: float) -> Row:
        # An earlier failure that was fixed by the baseline's last release is new if it comes back.
        cells = [one.cells.get(build) or [*one.cells.values()][-1] for one in counterparts]
        if row.finding == "fails":
            known = any(cell.failed and not has_new_cause(cell.signatures, row.last.signatures) for cell in cells)
            return row._replace(known=known)
        if row.finding == "slower":
            slowdown = speedup(row.last.microseconds, row.first.microseconds).ratio
            bounds = [one.slowdown * (1 + threshold) for one in counterparts if one.slowdown]
            return row._replace(known=any(slowdown <= bound for bound in bounds))
        is_lost = not row.last.tested and bool(cells) and all(cell.tested for cell in cells)
        return row._replace(finding="untested") if is_lost else row


def _loaded(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            return json.loads("".join(text_chunks(stream)))
    except OSError as failure:
        raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}", source=str(path)) from None
    except FuseirError as failure:
        raise FuseirError.of(failure.diagnostic, str(path)) from None
    except (ValueError, RecursionError):
        return None
