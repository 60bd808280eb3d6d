"""What `tune` gives back. The fields have the names of the keys in the JSON of `rewrite --tune`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.diagnostics import Diagnostic
from fuseir.ir import Fusion
from fuseir.records import Kind
from fuseir.words import count


class Tried(NamedTuple):
    """One candidate."""

    steps: tuple[str, ...]
    """Rules as `--rule` takes them, and options such as `NVFUSER_DISABLE=resize_scheduler`. The original has none."""
    outcome: Kind
    kernels: int | None
    microseconds: float | None
    """The time of its kernels on a real GPU."""
    bytes: int | None = None
    """What its kernels are estimated to read and write, where there is no time."""
    signature: str | None = None
    message: str = ""
    hazard: str | None = None
    """The code of a known miscompilation that keeps it from winning."""
    repro: Path | None = None
    launches: tuple[tuple[str, float], ...] = ()
    """The name and the microseconds of each kernel, fill and copy."""


class Tuning(NamedTuple):
    """The best form of a fusion that was found to be right, and all that were tried."""

    candidates: tuple[Tried, ...]
    """The original, and then the others as their results came."""
    chosen: int
    fusion: Fusion
    """That of the chosen candidate. Its calls hold the options that it needs."""
    script: str
    on: str
    device: str
    nvfuser: str
    label: str | None
    """The release as `--nvfuser` takes it for writing a script, if its version is known."""
    api: str
    estimated: bool
    """Whether the ranking is by kernels and bytes, and not by time."""
    compared: bool
    """Whether values were compared with torch's."""
    speedup: float | None
    """The original's best time over the winner's, as measured after the search. None unless a timed candidate won."""
    noise: float | None
    """How far the times of one fusion differed, as a share of them."""
    resumed: int
    """How many results came from the journal."""
    exhausted: bool
    """Whether the search ran out of candidates before it ran out of time."""
    inputs: Sequence[Any] | None = None
    """The user's own, if it was tuned on those."""
    interrupted: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()

    def __repr__(self) -> str:
        by = " ".join(self.candidates[self.chosen].steps) or "the original"
        return f"<Tuning on {self.device}: {by}, of {count(len(self.candidates), 'candidate')}>"
