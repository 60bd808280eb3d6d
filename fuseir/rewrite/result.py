"""What a pass gives back."""

from __future__ import annotations

from typing import NamedTuple

from fuseir.ir import Fusion


class Step(NamedTuple):
    """One line of `--explain`: a rule that fired, or one that was held back."""

    rule: str
    """The rule's name, such as `merge-pads`."""
    message: str
    """What it did, or what held it back. Names the tensors involved."""
    line: int | None = None
    """The source line of the op that it is about."""
    fired: bool = True


class Rewritten(NamedTuple):
    """A pass that changes nothing gives back the fusion that it got."""

    fusion: Fusion
    steps: tuple[Step, ...] = ()

    @property
    def changed(self) -> bool:
        return any(step.fired for step in self.steps)
