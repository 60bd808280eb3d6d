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


def _spread(times: Sequence[float]) -> float:
    # Another process on the GPU can hold up a round, and never speeds one up.
    usual = sorted(times)[: max(len(times) - 1, 2)]
    return (usual[-1] - usual[0]) / statistics.median(times) if usual[0] else 0.0


def speedup(before: Sequence[float], after: Sequence[float]) -> Speedup:
    """Compare the medians of two lists of times. The noise is the wider of their spreads, each without its longest."""
    spreads = map(_spread, (before, after))
    return Speedup(statistics.median(before), statistics.median(after), max([LEAST_NOISE, *spreads]))
