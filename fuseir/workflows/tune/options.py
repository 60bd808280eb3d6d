"""nvFuser's options that can change a fusion's speed, and give up no precision."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import NamedTuple

from fuseir.emit.executions import takes
from fuseir.ir import Execution, Fusion
from fuseir.ops.target import Target

_KEYWORDS = {"NVFUSER_ENABLE": "_enable_options", "NVFUSER_DISABLE": "_disable_options"}


class Option(NamedTuple):
    since: date
    """The day on which it reached nvFuser's main branch."""
    concerns: tuple[str, ...]
    """It only matters to a fusion with a segment of one of these schedulers, or with an op of one of these kinds."""
    promise: float
    """As a share of that of a rule's best offer."""
    changes_segments: bool = False
    """Only such an option shows in an estimate."""


OPTIONS = {
    "NVFUSER_DISABLE=resize_scheduler": Option(date(2025, 3, 19), ("resize", "pad"), 0.8, changes_segments=True),
    "NVFUSER_ENABLE=ws_normalization": Option(date(2025, 4, 9), ("inner_outer_persistent",), 1.0),
    "NVFUSER_ENABLE=tma_pointwise": Option(date(2025, 11, 18), ("pointwise",), 0.2),
    "NVFUSER_ENABLE=tma_reduction": Option(date(2025, 12, 8), ("reduction",), 0.15),
    "NVFUSER_ENABLE=tma_inner_persistent": Option(date(2025, 12, 9), ("inner_persistent",), 0.1),
}
"""By their names as steps."""


def worth_trying(present: Collection[str], target: Target, is_timed: bool) -> Iterator[tuple[str, float]]:
    """The options that a script for this target can carry, each with its promise."""
    for step, option in OPTIONS.items():
        is_there = (target.date or date.max) > option.since and takes(target, _KEYWORDS[step.partition("=")[0]])
        if is_there and (is_timed or option.changes_segments) and not set(present).isdisjoint(option.concerns):
            yield step, option.promise


def with_option(fusion: Fusion, step: str) -> Fusion:
    """The fusion, with an option added to each of its calls."""
    variable, _, name = step.partition("=")

    def changed(call: Execution) -> Execution:
        options = dict(call.options)
        options[_KEYWORDS[variable]] = tuple(dict.fromkeys((*(options.get(_KEYWORDS[variable]) or ()), name)))
        return call._replace(options=tuple(options.items()))

    return fusion._replace(executions=tuple(map(changed, fusion.executions or (Execution(fusion.examples),))))
