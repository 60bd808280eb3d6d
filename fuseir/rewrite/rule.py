"""What a rewrite rule is: a function from a fusion to the edits that it would make."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fuseir.editor import Editor


class Step(NamedTuple):
    """One line of `--explain`: something that a rule did, or was held back from doing."""

    rule: str
    """Its name, such as `merge-pads`."""
    message: str
    """What it did, or what held it back. Names the tensors involved."""
    line: int | None = None
    """The source line of the op that it is about."""
    fired: bool = True
    is_caution: bool = False
    """It held back for nvFuser's sake, which the user hears of without `--explain`."""


class Candidate(NamedTuple):
    """An edit that a rule offers. It keeps every result of the fusion."""

    editor: Editor
    steps: Sequence[Step]
    site: str = ""
    """The tensor at which it acts, which tells it from the rule's other offers, as in `--rule NAME=T5`."""


class Rule(NamedTuple):
    candidates: Callable[[Any], Iterator[Candidate | Step]]
    """Yields alternatives for one fusion, the best first, and a step for each thing that it must leave."""
    takes_broken_ir: bool = False
    """It gets the fusion as it was read. Other rules get a `Valid` one."""
    repeats: bool = True
    """It is applied until it has nothing left to do. Otherwise its offers are alternatives, of which one is taken."""
    reorders_sums: bool = False
    """Its results may round in another way, as they may under any other schedule."""
    promise: float = 1.0
    """How soon `--tune` tries its first offer, from 1 for at once to 0 for never."""
