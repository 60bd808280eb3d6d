"""What became of one probe."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from fuseir.probe.signature import same_failure

Kind = Literal["ok", "error", "crash", "timeout", "mismatch", "unavailable"]
Stage = Literal["define", "execute"]


class Segment(NamedTuple):
    scheduler: str


@dataclass(frozen=True)
class Outcome:
    """`unavailable` says nothing about the fusion: this release or this device could not try it."""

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
    outputs: tuple[tuple[tuple[int, ...], str], ...] = ()
    """The shape and dtype of each output."""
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

    @property
    def failed(self) -> bool:
        return self.kind not in ("ok", "unavailable")

    def fails_like(self, signature: str) -> bool:
        """Segments fail in no fixed order, so compare with this and not with `signature`."""
        return any(same_failure(signature, own) for own in self.signatures)

    def to_json(self) -> dict[str, Any]:
        """Everything but the bulky texts."""
        data = asdict(self)
        for bulky in ("dump", "stderr", "kernels"):
            del data[bulky]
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


def segments_in(dump: str) -> tuple[Segment, ...]:
    """The segments of the first segmented fusion in a dump."""
    details = dump.partition("group details:")[2].partition("Segmented_Fusion")[0]
    names = re.findall(r"^g\{\(([\w-]+)\)", details, re.MULTILINE)
    return tuple(Segment(name.replace("-", "_")) for name in names)
