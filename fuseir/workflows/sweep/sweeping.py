"""One whole sweep: from the user's paths and options to its record."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.probe.devices.models import model_for
from fuseir.probe.service import Probes
from fuseir.records import Progress
from fuseir.sweeps import Cell, Finding, Row, Skipped, Sweep
from fuseir.words import count
from fuseir.workflows.options import Listener, Probing, Selection
from fuseir.workflows.placement import as_asked
from fuseir.workflows.sweep.baseline import Baseline
from fuseir.workflows.sweep.changes import causes_of, changes_between, steps_in
from fuseir.workflows.sweep.columns import Column, Setting, choices_of, columns_of, settings_of
from fuseir.workflows.sweep.files import files_under, holds_nothing
from fuseir.workflows.sweep.grid import Grid
from fuseir.workflows.sweep.places import Place
from fuseir.workflows.sweep.shelf import Shelf, open_shelf
from fuseir.workflows.sweep.timing import confirm_slower

Columns = Mapping[tuple[str, Setting], Column]


class Sweeping(NamedTuple):
    """What a sweep is asked, besides where to run."""

    versions: str
    options: Sequence[str] = ()
    baseline: Sweep | str | os.PathLike[str] | None = None
    threshold: float = 10
    jobs: int | None = None
    """None for as many as the executor runs at once."""
    fresh: bool = False


def sweep(selections: Sequence[Selection], sweeping: Sweeping, probing: Probing, listener: Listener) -> Sweep:
    """Try every fusion of some files and folders in each release."""
    probing = as_asked(probing)._replace(on=as_asked(probing).on or "compile")
    if not 0 <= sweeping.threshold < float("inf"):
        raise FuseirError("bad-usage", "--threshold must be 0 or more")
    settings, limits, threshold = settings_of(probing, sweeping.options), probing.limits(), sweeping.threshold / 100
    baseline = None if sweeping.baseline is None else Baseline(sweeping.baseline)
    if baseline and (baseline.on, baseline.sanitize) != (probing.on, probing.sanitize):
        made = f"`--on {baseline.on}{' --sanitize' * baseline.sanitize}`"
        message = f"the baseline was made with {made}, so what only this device finds counts as new"
        listener.tell(warning("other-baseline", message))
    choices = choices_of(sweeping.versions, listener)
    with Probes(probing.executor, None, listener.notify) as probes, open_shelf(sweeping.fresh, listener) as shelf:
        probes.require(settings[0].device)
        try:
            places, skipped = _read(selections, shelf, listener)
            ids = list(dict.fromkeys(place.id for _, place in places if place.id))
            # With nothing to try, nothing is installed.
            releases, columns = columns_of(choices, settings if ids else [], limits, probes, listener)
            # The standard library's executors have no public way to say how much they run at once.
            jobs = sweeping.jobs or getattr(probing.executor, "_max_workers", None) or 1
            grid = Grid(shelf, probing, probes, jobs, listener)
            grid.fill(columns.values(), ids, sweeping.fresh)
            slower = set(_slower(grid, ids, columns, list(choices), settings, threshold, listener))
        except KeyboardInterrupt:
            listener.tell(note("interrupted", "interrupted; run the same command, without --fresh, to go on from here"))
            raise
    grid.finish()
    lookup = _Lookup(grid, columns, list(choices), settings[0], slower)
    rows = [lookup.row(file, place, one) for file, place in places for one in settings[: None if place.id else 1]]
    if any(row.last.tested for row in rows) and not any(row.first.tested for row in rows):
        message = f"no fusion could be tested in {releases[0].release}, so nothing is known to have broken since"
        listener.tell(warning("untested", message))
    rows = baseline.applied(rows, releases[-1].build, threshold) if baseline else rows
    facts = str(probing.on), probing.sanitize, baseline.name if baseline else None, grid.probed, grid.resumed
    return Sweep(tuple(rows), tuple(releases), causes_of(rows, list(choices)), tuple(skipped), *facts)


def require_conclusion(found: Sweep, selections: Sequence[Selection]) -> None:
    """Raise unless a lack of findings would mean something."""
    for one in selections:
        if one.content is None and one.file != "-" and not os.path.exists(one.file):
            raise FuseirError("cannot-read", "there is no such file or folder", source=one.file)
    if not found.rows:
        raise FuseirError("no-dump", "found no nvFuser dump or script in any file")
    settings: dict[tuple[str | None, str], list[Row]] = {}
    for row in [row for row in found.rows if row.id] or found.rows:
        settings.setdefault((row.gpu, row.options), []).append(row)
    for (_, options), rows in settings.items():
        if not any(row.last.tested for row in rows):
            where = f"{found.releases[-1].release}{f' with {options}' if options else ''}"
            why = rows[0].last.message.partition("\n")[0]
            raise FuseirError("untestable", f"no fusion could be tested in {where}. For {rows[0].file}: {why}")


def _read(
    selections: Sequence[Selection], shelf: Shelf, listener: Listener
) -> tuple[list[tuple[str, Place]], list[Skipped]]:
    places, skipped, shown = list[tuple[str, Place]](), list[Skipped](), time.monotonic()
    for found in files_under(selections):
        if isinstance(found, Skipped):
            skipped.append(found)
            continue
        own = [Place(code="cannot-read", problem=found.problem)] if found.problem else shelf.places(found)
        if all(place.fusion is None and holds_nothing(found, place.code or "") for place in own):
            skipped.append(Skipped(found.selection.file, "holds no fusion"))
            continue
        places += [(found.selection.source, place) for place in own]
        if time.monotonic() - shown >= 1:
            shown = time.monotonic()
            listener.progress(Progress(f"{count(len(places), 'fusion')} read", passing=True))
    return places, skipped


def _slower(
    grid: Grid,
    ids: Sequence[str],
    columns: Columns,
    releases: Sequence[str],
    settings: Sequence[Setting],
    threshold: float,
    listener: Listener,
) -> Iterator[tuple[str, Column, Column]]:
    """Each fusion with two columns of which the second is slower."""
    if not ids or not settings[0].device.is_hardware:
        return
    pairs = [(columns[releases[0], one], columns[releases[-1], one]) for one in settings]
    pairs += [(columns[releases[-1], settings[0]], columns[releases[-1], one]) for one in settings[1:]]
    with listener.waiting("timing again what seemed slower"):
        for pair in pairs:
            yield from ((one, *pair) for one in ids if confirm_slower(grid, one, *pair, threshold))


class _Lookup(NamedTuple):
    """Makes rows of a grid that is filled in."""

    grid: Grid
    columns: Columns
    releases: Sequence[str]
    plain: Setting
    slower: set[tuple[str, Column, Column]]

    def row(self, file: str, place: Place, setting: Setting) -> Row:
        notes, identity = tuple(place.notes), place.id
        if place.gpu and setting.gpu and model_for(place.gpu)[0] != setting.gpu:
            notes += (f"it was filed on {place.gpu}, and is tried as on the {setting.gpu} [other-gpu]",)
        facts = place.name, tuple(place.lines), identity, setting.gpu, setting.options, place.problem, notes
        if identity is None:
            cells = dict.fromkeys(self.releases, Cell("unavailable", message=place.problem or ""))
            return Row(file, place.fusion, cells, *facts)
        own = [self.columns[release, setting] for release in self.releases]
        cells = {key: self.grid.cells[column][identity] for key, column in zip(self.releases, own, strict=True)}
        changes = self._changes(identity, own[0], own[-1])
        by_setting = self._changes(identity, self.columns[self.releases[-1], self.plain], own[-1])
        row = Row(file, place.fusion, cells, *facts, changes, steps_in(cells), by_setting)
        finding: Finding | None = "fails" if row.last.failed else "slower" if "slower" in changes else None
        return row._replace(finding=finding)

    def _changes(self, identity: str, before: Column, after: Column) -> tuple[str, ...]:
        found = changes_between(self.grid.cells[before][identity], self.grid.cells[after][identity])
        return (*found, "slower") if (identity, before, after) in self.slower else found
