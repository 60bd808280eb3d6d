"""What the Python API gives back. The fields have the names of the keys in each command's JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fuseir.changes import Difference
from fuseir.diagnostics import Diagnostic
from fuseir.explanations import Blame
from fuseir.ir import Fusion
from fuseir.words import count

Kind = Literal["ok", "error", "crash", "timeout", "mismatch", "unavailable"]
Effect = Literal["gone", "same", "other", "untried"]


class Progress(NamedTuple):
    """One step of a long task. It prints as its message."""

    message: str
    probes: int | None = None
    """How many have been made so far. It is 0 as a run or a comparison begins."""
    ops: int | None = None
    """How many are left, during a reduction."""
    passing: bool = False
    """It only says how far a long step has come, as it will again in about a second."""

    def __str__(self) -> str:
        return self.message


class Evaluation(NamedTuple):
    """The values that a fusion computes."""

    outputs: list[Any]
    """What the caller receives. In-place updates are not among them."""
    inputs_after: list[Any]
    """The inputs, with copies in place of those that the fusion updates."""


class Segment(NamedTuple):
    """One segment that nvFuser made."""

    scheduler: str


class Kernel(NamedTuple):
    """What a thread of one compiled kernel takes, as ptxas says. All but the registers are bytes."""

    scheduler: str | None
    """None in a release whose kernels' names do not say."""
    registers: int
    stack: int
    spill_stores: int
    spill_loads: int


class Run(NamedTuple):
    """What became of one fusion in one release, or on torch."""

    outcome: Kind
    device: str = ""
    signature: str | None = None
    message: str = ""
    outputs: tuple[tuple[tuple[int, ...], str], ...] = ()
    """The shape and dtype of each output."""
    segments: tuple[Segment, ...] = ()
    nvfuser: str | None = None
    commit: str | None = None
    api: str | None = None
    compared: bool = False
    """Whether its values were compared with torch's."""
    results: Evaluation | None = None
    """The values, on a device that computes them."""
    cuda: tuple[tuple[str, str], ...] = ()
    """The file name and source of each kernel, if asked for."""
    updates: tuple[tuple[str, str], ...] = ()
    """On torch: each value that is written in place, and the input that it goes into."""
    details: Mapping[str, Any] = {}
    """All that the command's JSON holds."""
    diagnostics: tuple[Diagnostic, ...] = ()
    shapes_compared: bool = False
    """Whether the shapes and dtypes of every call's outputs were compared with the reference."""
    not_compared: tuple[str, ...] = ()
    """The outputs whose values were computed and not compared, though those of others may have been."""

    def __repr__(self) -> str:
        release = f", nvFuser {self.nvfuser}" if self.nvfuser else ""
        return f"<Run {self.outcome} on {self.device}{release}{f': {self.signature}' if self.signature else ''}>"


class Probed(NamedTuple):
    """One release that a bisection tried."""

    release: str
    commit: str | None
    api: str | None
    result: str | float | None
    """The outcome, the number of segments or the time in milliseconds. None if the release could not be tested."""
    detail: str
    """The signature, the schedulers, or why it could not be tested."""
    resumed: bool
    outcome: Kind
    details: dict[str, Any]

    @property
    def result_text(self) -> str:
        if isinstance(self.result, str | None):
            return self.result or "skipped"
        return count(self.result, "segment") if isinstance(self.result, int) else f"{self.result:g} ms"


class Suspect(NamedTuple):
    """A commit that may have made a change."""

    commit: str
    date: str
    subject: str
    score: float
    """It only orders the commits of one change. It is 0 where nothing points to the commit."""
    reasons: tuple[str, ...]
    """The weightiest."""


class Boundary(NamedTuple):
    """Two neighbouring releases, of those that can be tested, that behave differently."""

    before: Probed
    after: Probed
    commits: str | None
    """A link to the commits between them."""
    skipped_between: tuple[str, ...]
    diff: Difference | None = None
    untried_between: tuple[str, ...] = ()
    """The releases between them that the list left out. The change may be at any of them."""
    suspects: tuple[Suspect, ...] | None = None
    """All the commits between them, the likeliest first. None with no clone, and where `unranked` says why."""
    unranked: str | None = None
    blame: Blame | None = None
    """That of the side which fails, or of the later if both do. It is only sought for a ranking."""
    git_bisect: str | None = None
    """Shell that finds the commit by building."""


class Bisection(NamedTuple):
    """Where in a range of releases a fusion's behaviour changed."""

    changes: tuple[Boundary, ...]
    probes: tuple[Probed, ...]
    """In the order in which they were made."""
    releases: tuple[str, ...]
    """All that could have been tried, oldest first."""
    without_wheel: tuple[str, ...]
    regress: str
    threshold: float | None
    device: str
    guard: str | None
    """Python that raises in an affected release, and warns in an untested one that may be."""
    diagnostics: tuple[Diagnostic, ...] = ()
    unlisted: tuple[str, ...] = ()
    """The releases between those of a list that it left out."""
    on: str = "compile"
    """The device as `--on` names it, whether the user or fuseir chose it."""
    compared: bool = False
    """Whether values were compared with torch's."""

    @property
    def tested(self) -> list[Probed]:
        return [probe for probe in self.by_date if probe.result is not None]

    @property
    def skipped(self) -> list[Probed]:
        return [probe for probe in self.by_date if probe.result is None]

    @property
    def untried(self) -> list[str]:
        probed = {probe.release for probe in self.probes}
        return [name for name in (*self.releases, *self.unlisted) if name not in probed]

    @property
    def by_date(self) -> list[Probed]:
        return sorted(self.probes, key=lambda probe: self.releases.index(probe.release))


class Ablation(NamedTuple):
    """What one of nvFuser's options does to a failure."""

    variable: str
    option: str
    """Empty if the release did not list this variable's options."""
    effect: Effect
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.variable}={self.option}" if self.option else self.variable


class Files(NamedTuple):
    script: Path
    report: Path
    inputs: Path | None
    """Set only if the failure needs the user's values."""


class Reduction(NamedTuple):
    """The smallest case that was found to fail in the same way."""

    script: str
    outcome: Kind
    signature: str | None
    message: str
    exit_code: int | None
    ops_before: int
    ops: int
    probes: int
    resumed: int
    unavailable: int
    flaky: bool
    runs: int
    failed_runs: int
    """Of the `runs` that checked the result."""
    nvfuser: str | None
    commit: str | None
    api: str
    device: str | None
    ablation: tuple[Ablation, ...] | None
    files: Files
    fusion: Fusion
    label: str
    """The release as a report names it."""
    compared: bool
    """Whether the failure shows only when the results are compared with torch's."""
    diagnostics: tuple[Diagnostic, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    """The variables that hold the options of the script's calls, in a release that takes them in no other way."""
    on: str | None = None
    """The device as `--on` names it, whether the user or fuseir chose it. None for a command that brought its own."""
    sanitize: bool = False
    checks_itself: bool = False
    """Whether the script ends in an assertion that its wrong result fails."""
    blame: Blame | None = None
    """What is at fault in the script, by its lines. None for a command whose output shows no error of nvFuser's."""
