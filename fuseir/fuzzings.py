"""What `fuzz` finds, as values. The fields have the names of the keys in its JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import Diagnostic
from fuseir.records import Kind
from fuseir.words import count


@dataclass(frozen=True)
class Finding:
    """One cause of failures."""

    outcome: Kind
    signature: str
    """As of a run. Where that is the same for many causes, what the reduced fusion is made of follows in brackets."""
    count: int
    """How many of the fusions failed by it."""
    presumed: int
    """Of those, how many were not reduced, and only look as if they had this cause."""
    script: Path
    test: Path
    report: Path
    ops: int
    minimal: bool
    """False if the time ran out while it was reduced."""
    flaky: bool
    """Whether it passed in some of the runs that confirmed it."""
    known_as: tuple[str, ...]
    """The codes with which `check --nvfuser` warns of the script."""


@dataclass(frozen=True)
class Counted:
    """Fusions that are no finding, for one reason."""

    signature: str
    count: int


class Fuzzing(NamedTuple):
    """All that has been tried for one folder, in this run and in earlier ones."""

    tried: int
    findings: tuple[Finding, ...]
    outcomes: Mapping[str, int]
    """How many of the fusions had each outcome. `unsupported` stands in place of `error` where nvFuser says so."""
    unsupported: tuple[Counted, ...]
    unavailable: tuple[Counted, ...]
    """Fusions that the release, the device or the reference could not try."""
    unconfirmed: tuple[Counted, ...]
    """Failures that did not show again in a fresh process."""
    unexamined: int
    """Failures that are like no finding, and for which no time was left."""
    coverage: Mapping[str, int]
    """How many distinct schedulers, passes that fired and pairs of ops have been seen."""
    nvfuser: str
    device: str
    compared: bool
    """Whether values were compared with torch's, and not only shapes and dtypes."""
    seed: int
    diagnostics: tuple[Diagnostic, ...] = ()

    def __repr__(self) -> str:
        return f"<Fuzzing of {count(self.tried, 'fusion')}, {count(len(self.findings), 'finding')}>"
