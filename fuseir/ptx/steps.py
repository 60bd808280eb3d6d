"""The steps that the runtime takes, and a builder of them. Each of PTX's instructions becomes none, one or a few."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NewType

from fuseir.ptx.operations import BITS, OPERATIONS
from fuseir.ptx.syntax import Unmodelled

Register = NewType("Register", int)
ROUNDINGS = ("rn", "rz", "rm", "rp")
SPECIALS = (
    *("tid", "ntid", "ctaid", "nctaid", "cluster_nctaid", "laneid", "cluster_ctarank", "dynamic_smem_size"),
    *("parameters", "data", "shared", "local"),
)
"""What a `special` step can ask for, in the runtime's order. The last four are the addresses of spaces."""
_PER_BLOCK = ("ctaid", "cluster_ctarank")


@dataclass(slots=True)
class Step:
    kind: str
    """One of the runtime's, or `label`."""
    outputs: Sequence[Register] = ()
    inputs: Sequence[Register] = ()
    numbers: Sequence[int] = ()
    """Those of a label, a jump or a branch start with the label's number."""
    operation: str = "-"
    source: str = "-"
    """The instruction that it comes from, for messages."""
    is_pure: bool = False
    """Its outputs follow from its inputs and the thread's place in its block, and it does nothing else."""


class Builder:
    """Collects a kernel's steps. A register holds 32 bits, or 64 if it is wide. Bits above a value are junk."""

    def __init__(self) -> None:
        self.preamble: list[Step] = []
        self.steps: list[Step] = []
        self.is_wide: list[bool] = []
        self.source = "-"
        self._labels = 0
        self._known: dict[tuple[object, ...], Register] = {}

    def register(self, is_wide: bool = False) -> Register:
        self.is_wide.append(is_wide)
        return Register(len(self.is_wide) - 1)

    def label(self) -> int:
        self._labels += 1
        return self._labels

    def add(
        self,
        kind: str,
        outputs: Sequence[Register] = (),
        inputs: Sequence[Register] = (),
        numbers: Sequence[int] = (),
        operation: str = "-",
        is_pure: bool = False,
    ) -> None:
        self.steps.append(Step(kind, outputs, inputs, numbers, operation, self.source, is_pure))

    def _once(self, kind: str, is_wide: bool, *numbers: int, is_pure: bool = True) -> Register:
        key = (kind, is_wide, *numbers)
        if key not in self._known:
            self._known[key] = self.register(is_wide)
            self.preamble.append(Step(kind, [self._known[key]], (), (is_wide, *numbers), is_pure=is_pure))
        return self._known[key]

    def constant(self, value: int, is_wide: bool = False) -> Register:
        return self._once("constant", is_wide, (value + 2**63) % 2**64 - 2**63 if is_wide else value % 2**32)

    def special(self, name: str, axis: int = 0) -> Register:
        which = SPECIALS.index(name)
        return self._once("special", which >= SPECIALS.index("parameters"), which, axis, is_pure=name not in _PER_BLOCK)

    def compute(self, name: str, *inputs: Register, into: Register | None = None, rounding: str = "rn") -> Register:
        """Apply one of OPERATIONS. The result is in `into`, or else in a new register."""
        operation = OPERATIONS.get(name)
        if operation is None:
            raise Unmodelled
        widths = [BITS[kind] == 64 for kind in (operation.result, *operation.operands)]
        into = self.register(widths[0]) if into is None else into
        if widths != [self.is_wide[register] for register in (into, *inputs)]:
            raise Unmodelled
        if rounding == "rn":
            self.add("compute", [into], inputs, (), name, is_pure=True)
        else:
            self.add("rounded", [into], inputs, [ROUNDINGS.index(rounding)], name, is_pure=True)
        return into

    def move(self, into: Register, value: Register, is_signed: bool = False) -> Register:
        """Copy a value, cut or extended to fit."""
        if self.is_wide[into] == self.is_wide[value]:
            return self.compute("mov.u64" if self.is_wide[into] else "mov.u32", value, into=into)
        widening = "cvt.s64.s32" if is_signed else "cvt.u64.u32"
        return self.compute(widening if self.is_wide[into] else "cvt.u32.u64", value, into=into)

    def resized(self, value: Register, is_wide: bool) -> Register:
        return value if self.is_wide[value] == is_wide else self.move(self.register(is_wide), value)

    @contextmanager
    def only_if(self, predicate: Register, holds: bool = True) -> Iterator[None]:
        """The steps that are added inside are taken only by threads whose predicate is as given."""
        after = self.label()
        self.add("branch", (), [predicate], [after, holds])
        try:
            yield
        finally:
            self.add("label", numbers=[after])
