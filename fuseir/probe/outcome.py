"""What became of one probe."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from fuseir.probe.signature import same_failure
from fuseir.records import Kernel, Kind, Segment

Stage = Literal["define", "execute"]
Outputs = tuple[tuple[tuple[int, ...], str], ...]
SEGMENTS_END = "} //Segmented_Fusion"
RESOURCES = {"NVFUSER_DUMP": "ptxas_verbose"}
"""Makes every release print what its kernels take. NVRTC works that out, so it needs no GPU."""


@dataclass(frozen=True)
class Outcome:
    """What became of a job. `unavailable` says nothing about the fusion: the release or the device could not try it."""

    kind: Kind
    signature: str | None = None
    """Names a failure in a way that is stable across releases and across sizes and numbering."""
    message: str = ""
    """The failure in full, or why the probe was unavailable."""
    signatures: tuple[str, ...] = ()
    """One for each segment that failed, led by `signature`."""
    stage: Stage | None = None
    """Whether a failure came while the fusion was being defined, or once it was executed."""
    segments: tuple[Segment, ...] = ()
    outputs: Outputs = ()
    """The shape and dtype of each output of the first call."""
    device: str = ""
    exit_code: int | None = None
    """Of a command. A negative one is a signal."""
    milliseconds: tuple[float, ...] = ()
    """The time of one call, from each timed run on a real GPU."""
    seconds: float = field(default=0.0, compare=False)
    """How long the probe took, without the import of torch."""
    dump: str = field(default="", repr=False, compare=False)
    """Standard output: the `segmented_fusion` dump, and whatever else NVFUSER_DUMP asked for."""
    stderr: str = field(default="", repr=False, compare=False)
    kernels: tuple[tuple[str, str], ...] = field(default=(), repr=False, compare=False)
    """The file name and CUDA source of each kernel, if asked for."""
    results: bytes | None = field(default=None, repr=False, compare=False)
    """The outputs and the inputs afterwards, as a `.pt` file, if asked for."""
    api: str | None = field(default=None, compare=False)
    """The Python API of the script that was run."""
    resumed: bool = field(default=False, compare=False)
    """It comes from the journal."""
    call: int = 0
    """Which of the script's calls failed, from 0. Calls in a row on one list of inputs count as one."""
    later_outputs: tuple[Outputs, ...] = field(default=(), repr=False, compare=False)
    """As `outputs`, for each further call."""
    entrants: tuple[Outcome, ...] = field(default=(), repr=False, compare=False)
    """Of a heat: the outcome of each script that was begun. The fields below are theirs."""
    microseconds: tuple[float, ...] = field(default=(), compare=False)
    """The time of the kernels of the script's calls, from each round."""
    launches: tuple[tuple[str, float], ...] = field(default=(), repr=False, compare=False)
    """The name and the microseconds of each kernel, fill and copy."""
    gpu_share: float = field(default=0.0, repr=False, compare=False)
    """The part of the GPU's memory that the process had needed by then."""
    resources: tuple[Kernel, ...] = field(default=(), repr=False, compare=False)
    """The registers and spills of each kernel, if the job has the options `RESOURCES`."""

    @property
    def failed(self) -> bool:
        return self.kind not in ("ok", "unavailable")

    def fails_like(self, signature: str) -> bool:
        """Whether any of its segments failed in this way. They fail in no fixed order, so `signature` cannot tell."""
        return any(same_failure(signature, own) for own in self.signatures)

    def to_json(self) -> dict[str, Any]:
        """The keys that reports and the journal share."""
        data = asdict(self)
        for name in ("dump", "stderr", "kernels", "results", "api", "resumed", "later_outputs"):
            del data[name]
        for name in ("entrants", "microseconds", "launches", "gpu_share", "resources"):
            del data[name]
        if not self.call:
            del data["call"]
        data["segments"] = [segment._asdict() for segment in self.segments]
        data["outputs"] = [{"shape": list(shape), "dtype": dtype} for shape, dtype in self.outputs]
        return {"outcome": data.pop("kind"), **data}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Outcome:
        fields = dict(data)
        fields["kind"] = fields.pop("outcome")
        fields["segments"] = tuple(Segment(**segment) for segment in data["segments"])
        fields["outputs"] = tuple((tuple(output["shape"]), output["dtype"]) for output in data["outputs"])
        fields["signatures"] = tuple(data["signatures"])
        fields["milliseconds"] = tuple(data["milliseconds"])
        return cls(**fields)


class Failure(NamedTuple):
    """A way to fail, such as every smaller case must keep in a reduction."""

    signature: str | None
    """None for a command that says yes by exiting with 0."""
    exit_code: int | None = None

    def is_in(self, outcome: Outcome) -> bool:
        if outcome.kind == "unavailable" or outcome.exit_code != self.exit_code:
            return False
        return self.signature is None or outcome.fails_like(self.signature)


def failed_while_printing(outcome: Outcome) -> bool:
    """Whether a probe raised or died within the dump of its segments, which only fuseir has asked for."""
    _, begun, rest = outcome.dump.rpartition("Segmented_Fusion{")
    return outcome.kind in ("error", "crash") and bool(begun) and SEGMENTS_END not in rest


def segments_in(dump: str) -> tuple[Segment, ...]:
    """The segments of the first segmented fusion in a dump."""
    return tuple(Segment(name.replace("-", "_")) for name, _ in segment_texts(dump))


def segment_texts(dump: str) -> list[tuple[str, str]]:
    """For each of those segments, its scheduler as printed and its text."""
    details = dump.partition("group details:")[2].partition("Segmented_Fusion")[0]
    parts = re.split(r"^g\{\(([\w-]+)\)", details, flags=re.MULTILINE)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def resources_in(dump: str) -> tuple[Kernel, ...]:
    """What ptxas said of each kernel. Segments compile in no fixed order, so they are sorted by their numbers."""
    found = []
    for name, log in re.findall(r"Compiling entry function '([^'\n]+)'((?:.*\n){1,40}?.*Used \d+ registers)", dump):
        # A function that was not inlined has figures of its own, under its own name.
        frame = re.search(rf"{re.escape(name)}\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+)", log)
        named = re.search(r"nvfuser_([a-z_]+)_f\d+_c(\d+)_r(\d+)_g(\d+)", name)
        if frame:
            kernel = Kernel(named and named[1], int(log.split()[-2]), *map(int, frame.groups()))
            found.append((tuple(map(int, named.groups()[1:])) if named else (), kernel[1:], kernel))
    return tuple(kernel for *_, kernel in sorted(found, key=lambda one: one[:2]))
