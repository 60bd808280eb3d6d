"""What a sweep keeps in memory of each fusion that it has read."""

from collections.abc import Sequence
from typing import NamedTuple


class Place(NamedTuple):
    """One fusion of a file, or one thing in it that could not be read. The journal stores it by its fields."""

    fusion: int | None = None
    id: str | None = None
    name: str | None = None
    lines: Sequence[int] = ()
    notes: Sequence[str] = ()
    gpu: str | None = None
    """The one that its header names."""
    code: str | None = None
    problem: str | None = None
