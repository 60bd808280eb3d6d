"""Tells a change in a fusion's time from noise."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

ROUNDS = 5
"""For times that are to be reported."""
LEAST_NOISE = 0.02
"""Rounds in one process agree better than processes do, whose tensors lie elsewhere in memory."""


class Speedup(NamedTuple):
    before: float
    after: float
    noise: float
    """How far the times of one fusion differ, as a share of them."""

    @property
    def ratio(self) -> float:
        return self.before / self.after if self.after else float("inf") if self.before else 1.0

    @property
    def is_faster(self) -> bool:
        return self.ratio > 1 + self.noise

    @property
    def is_slower(self) -> bool:
        return self.ratio < 1 / (1 + self.noise)


def _undisturbed(times: Sequence[float]) -> list[float]:
    # Other work on the GPU can hold up a round, and never speeds one up.
    return sorted(times)[: len(times) // 2 + 1]


def usual(times: Sequence[float]) -> float:
    """The time that stands for several rounds: the median of their faster half."""
    return statistics.median(_undisturbed(times))


def _spread(times: Sequence[float]) -> float:
    fastest = _undisturbed(times)
    return (fastest[-1] - fastest[0]) / usual(times) if fastest[0] else 0.0


def speedup(before: Sequence[float], after: Sequence[float]) -> Speedup:
    """Compare two lists of times. The noise is the wider spread of their faster halves."""
    spreads = map(_spread, (before, after))
    return Speedup(usual(before), usual(after), max([LEAST_NOISE, *spreads]))
