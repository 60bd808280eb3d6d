"""What `explain` finds, as values. The fields have the names of the keys in its JSON."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from fuseir.changes import Difference
from fuseir.diagnostics import Diagnostic
from fuseir.ir import Fusion
from fuseir.words import count

Stage = Literal["define", "concretize", "pass", "segment", "schedule", "lower", "kernel"]
"""The steps of nvFuser's pipeline, in their order."""
Basis = Literal["log", "probe", "ir", "guess"]
"""Where a reason is from: nvFuser's log, that and probes of parts, a rule that always holds, or a look at the ops."""
RunsAs = Literal["kernel", "library", "nothing"]
"""A kernel that nvFuser generates, calls into torch, or no work on the GPU at all."""


class Carried(NamedTuple):
    """A value that enters or leaves a segment."""

    name: str
    type: str
    """Such as `float[8, 64]`."""
    bytes: int | None
    """None where its sizes are not known."""


class SegmentSummary(NamedTuple):
    scheduler: str
    inputs: tuple[Carried, ...]
    outputs: tuple[Carried, ...]
    ops: tuple[str, ...]
    """Each by the name of its first output."""
    runs_as: RunsAs

    def to_json(self) -> dict[str, Any]:
        return {
            "scheduler": self.scheduler,
            "inputs": [value.name for value in self.inputs],
            "outputs": [value.name for value in self.outputs],
            "bytes": {value.name: value.bytes for value in (*self.inputs, *self.outputs)},
            "ops": list(self.ops),
            "runs_as": self.runs_as,
        }


class Reason(NamedTuple):
    """Why two segments are not one. It prints as the plain words, and then nvFuser's own."""

    kind: str
    """A name for it that is the same in every release, such as `segment-set`."""
    text: str
    basis: Basis
    scheduler: str | None = None
    """The one that refused."""
    said: str | None = None
    """nvFuser's own words."""
    tensors: tuple[str, ...] = ()
    """Those that it is about, which need not cross the cut."""
    line: int | None = None
    """The line of the user's file that put a `segment_set` there."""
    by_pass: str | None = None
    """The pass that did."""

    def __str__(self) -> str:
        return f"{self.text} ({self.scheduler or 'nvFuser'}: {self.said})" if self.said else self.text


class Cut(NamedTuple):
    """The border between two segments, which are given by their position."""

    producer: int
    consumer: int
    tensors: tuple[Carried, ...]
    reasons: tuple[Reason, ...]
    """Empty where none was found."""

    @property
    def bytes(self) -> int | None:
        sizes = [value.bytes for value in self.tensors]
        return None if None in sizes else sum(filter(None, sizes))

    def to_json(self) -> dict[str, Any]:
        return {
            "producer": self.producer,
            "consumer": self.consumer,
            "tensors": [value.name for value in self.tensors],
            "bytes": self.bytes,
            "reasons": list(map(str, self.reasons)),
            "details": [reason._asdict() for reason in self.reasons],
        }


class Pass(NamedTuple):
    """One run of a pre-segmenter pass."""

    name: str
    changed: bool | None
    """None where the log lacks the IR before it."""
    difference: Difference | None
    """None where there is nothing to compare, or the IR is too broken for it."""
    stage: int
    """The position, among the stages given, of the IR after it."""

    def to_json(self) -> dict[str, Any]:
        changes = [change.to_json() for change in self.difference.changes] if self.difference else []
        return {"name": self.name, "changed": self.changed, "changes": changes}


class Blame(NamedTuple):
    """What is at fault for an error or a wrong result. A field is None where that is not known."""

    stage: Stage | None = None
    pass_name: str | None = None
    """The first pass that fails, or after which the IR is broken or computes something else."""
    segment: int | None = None
    """The position of the first segment that fails or is wrong."""
    tensor: str | None = None
    """The first tensor that is wrong, by its name in nvFuser's IR."""
    options: tuple[str, ...] | None = None
    """Each cures it by itself, such as `NVFUSER_DISABLE=resize_scheduler`. None if they were not tried."""
    scheduler: str | None = None
    """That of the segment."""
    line: int | None = None
    """The line of the user's file that makes the tensor."""
    stack: tuple[str, ...] = ()
    """The native frames of a crash or an exception, innermost first."""
    files: tuple[str, ...] = ()
    """nvFuser's source files that the failure names, as paths from the root of its repository where it gives them."""
    evidence: tuple[str, ...] = ()
    """Sentences on how each part was found, and on what could not be checked."""

    def to_json(self) -> dict[str, Any]:
        return {"pass" if name == "pass_name" else name: value for name, value in self._asdict().items()}


class Explanation(NamedTuple):
    """Why a fusion was cut where it was, what each pass did to it, and what is to blame if it fails."""

    outcome: str | None
    """As of a run. None where nothing was run and the log shows no failure."""
    segments: tuple[SegmentSummary, ...] = ()
    cuts: tuple[Cut, ...] = ()
    passes: tuple[Pass, ...] = ()
    blame: Blame | None = None
    signature: str | None = None
    message: str = ""
    nvfuser: str | None = None
    """None where only a log was read."""
    device: str | None = None
    checked: Literal["log", "segments", "kernels", "values"] = "log"
    """How far it looked: nothing was run, or nvFuser went as far as its segments, its kernels or their values."""
    stages: tuple[Fusion, ...] = ()
    """The IR that nvFuser printed, in order. Names and positions in the other fields are those of its last stages."""
    lines: Mapping[str, int] = {}
    """For a tensor of nvFuser's, the line of the user's file that makes it, where that is known."""
    diagnostics: tuple[Diagnostic, ...] = ()

    def __repr__(self) -> str:
        verdict = self.outcome or f"of the {self.checked}"
        return f"<Explanation {verdict}, {count(len(self.segments), 'segment')}>"

    def to_json(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "signature": self.signature,
            "message": self.message,
            "nvfuser": self.nvfuser,
            "device": self.device,
            "checked": self.checked,
            "segments": [segment.to_json() for segment in self.segments],
            "cuts": [cut.to_json() for cut in self.cuts],
            "passes": [one.to_json() for one in self.passes],
            "blame": self.blame and self.blame.to_json(),
            "lines": dict(self.lines),
            "diagnostics": [found.to_json() for found in self.diagnostics],
        }
