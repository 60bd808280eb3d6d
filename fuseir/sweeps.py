"""What a sweep gives back. The fields have the names of the keys in its JSON."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from fuseir.diagnostics import Diagnostic
from fuseir.records import Kernel, Kind
from fuseir.version import __version__
from fuseir.words import count

FORMAT = 1
"""The version of the JSON, which `--baseline` reads back."""
TITLE = "fuseir sweep"
"""Every form of the report begins with it, so that no sweep takes a report for an input."""

Change = Literal["broke", "fixed", "segments", "slower"]
Finding = Literal["fails", "slower", "untested"]
CHANGES: tuple[Change, ...] = ("broke", "fixed", "segments", "slower")


class Cell(NamedTuple):
    """What became of one fusion in one release."""

    outcome: Kind
    signatures: tuple[str, ...] = ()
    """One for each distinct way in which it failed."""
    message: str = ""
    """The start of the failure, or why it could not be tested, or what a comparison left out."""
    segments: tuple[str, ...] = ()
    """The scheduler of each."""
    kernels: tuple[Kernel, ...] = ()
    compared: bool = False
    """Whether its values were compared with torch's."""
    microseconds: tuple[float, ...] = ()
    """The time of its kernels on a real GPU, from each round."""
    device: str = ""
    notes: tuple[str, ...] = ()
    """How the probe differed from what was filed, and what it left unchecked."""

    @property
    def failed(self) -> bool:
        return self.outcome not in ("ok", "unavailable")

    @property
    def tested(self) -> bool:
        return self.outcome != "unavailable"

    @property
    def registers(self) -> int | None:
        """The most that a thread of any kernel takes. None if no kernel was compiled."""
        return max((kernel.registers for kernel in self.kernels), default=None)

    @property
    def spills(self) -> int | None:
        """The bytes of spill stores and loads in all kernels."""
        return sum(kernel.spill_stores + kernel.spill_loads for kernel in self.kernels) if self.kernels else None

    def to_json(self) -> dict[str, Any]:
        kernels = [kernel._asdict() for kernel in self.kernels]
        return {**self._asdict(), "kernels": kernels, "registers": self.registers, "spills": self.spills}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Cell":
        fields: dict[str, Any] = {name: data[name] for name in cls._fields}
        fields["kernels"] = [Kernel(**kernel) for kernel in fields["kernels"]]
        return cls._make(tuple(value) if isinstance(value, list) else value for value in fields.values())


class Step(NamedTuple):
    """A difference between two releases that have no tested one between them."""

    before: str
    after: str
    changes: tuple[str, ...]


class Row(NamedTuple):
    """One fusion of one file, under one GPU model and one set of options. Or what could not be read of a file."""

    file: str
    fusion: int | None
    """Its number for `--fusion`. None for what could not be read as a fusion."""
    cells: Mapping[str, Cell]
    """By release."""
    name: str | None = None
    lines: tuple[int, ...] = ()
    """Each line of the file at which it starts."""
    id: str | None = None
    """Equal for rows with the same fusion, sizes and calls, wherever they are. Such rows share their probes."""
    gpu: str | None = None
    options: str = ""
    problem: str | None = None
    """Why no release could be given it."""
    notes: tuple[str, ...] = ()
    """What was guessed or picked."""
    changes: tuple[str, ...] = ()
    """All that differs from the first release to the last."""
    steps: tuple[Step, ...] = ()
    setting_changes: tuple[str, ...] = ()
    """In the last release, all that differs from the first GPU model with no options to this row's."""
    finding: Finding | None = None
    known: bool = False
    """Whether the baseline has its finding too."""

    @property
    def outcomes(self) -> dict[str, Kind]:
        return {release: cell.outcome for release, cell in self.cells.items()}

    @property
    def change(self) -> Change | None:
        """The weightiest change from the first release to the last."""
        return next((change for change in CHANGES if change in self.changes), None)

    @property
    def first(self) -> Cell:
        return next(iter(self.cells.values()))

    @property
    def last(self) -> Cell:
        return [*self.cells.values()][-1]

    def to_json(self) -> dict[str, Any]:
        fields = {**self._asdict(), "steps": [step._asdict() for step in self.steps]}
        cells = {release: cell.to_json() for release, cell in fields.pop("cells").items()}
        contract = {"file": self.file, "fusion": self.fusion, "outcomes": self.outcomes, "change": self.change}
        return {**contract, **fields, "cells": cells}

    def __repr__(self) -> str:
        change = f" ({self.change})" if self.change else ""
        return f"<Row {self.file}, fusion {self.fusion}: {' '.join(self.outcomes.values())}{change}>"


class Cause(NamedTuple):
    """One way to fail, with all that fail in that way."""

    signature: str
    outcome: Kind
    rows: tuple[int, ...]
    """Their positions in the sweep."""
    releases: tuple[str, ...]
    message: str
    """Of its first failure."""
    vague: bool
    """The signature says only what went wrong and not where, so it may stand for several bugs."""


class Swept(NamedTuple):
    """One release of a sweep."""

    release: str
    """Its key in each row: as a list of versions spelled it, and in a range the name of its build."""
    build: str
    """The dated build, or the user's own with its version."""
    commit: str | None = None


class Skipped(NamedTuple):
    """Something in a folder that was taken to be no input."""

    file: str
    reason: str


class Sweep(NamedTuple):
    """What became of many fusions in some releases."""

    rows: tuple[Row, ...]
    releases: tuple[Swept, ...]
    causes: tuple[Cause, ...]
    skipped: tuple[Skipped, ...]
    on: str
    sanitize: bool
    baseline: str | None
    probes: int
    """How many were run."""
    resumed: int
    """How many results came from the journal."""
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def findings(self) -> list[Row]:
        """The rows for which the command exits 1."""
        return [row for row in self.rows if row.finding and not row.known]

    @property
    def fusions(self) -> int:
        """How many distinct ones there are."""
        return len({row.id for row in self.rows} - {None})

    def json_pieces(self) -> Iterator[str]:
        """The text of its JSON, with a line for each row, so that a large one is never held whole."""
        import json

        head = {"report": TITLE, "format": FORMAT, "fuseir": __version__, "on": self.on, "sanitize": self.sanitize}
        counts = {"fusions": self.fusions, "probes": self.probes, "resumed": self.resumed}
        yield json.dumps({**head, "baseline": self.baseline, "findings": len(self.findings), **counts})[:-1]
        lists = {
            "releases": (release._asdict() for release in self.releases),
            "rows": (row.to_json() for row in self.rows),
            "causes": (cause._asdict() for cause in self.causes),
            "skipped": (skipped._asdict() for skipped in self.skipped),
        }
        for key, items in lists.items():
            yield f',\n "{key}": ['
            yield from (f"{',' if at else ''}\n  {json.dumps(item)}" for at, item in enumerate(items))
            yield "\n ]"
        yield "\n}\n"

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints. Saved to a file, it serves as a baseline."""
        import json

        return dict(json.loads("".join(self.json_pieces())))

    def __repr__(self) -> str:
        size = f"{count(self.fusions, 'fusion')} in {count(len(self.releases), 'release')}"
        return f"<Sweep of {size}: {count(len(self.findings), 'finding')}>"
