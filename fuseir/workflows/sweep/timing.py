"""Decides whether a fusion got slower. A first timing may have been disturbed, so it only raises the question."""

from collections.abc import Sequence

from fuseir.sweeps import Cell
from fuseir.workflows.speed import speedup, usual
from fuseir.workflows.sweep.columns import Column
from fuseir.workflows.sweep.grid import Grid

_PROCESSES = 3
"""For each side. Times vary more between processes than within one."""
_LEAST_MICROSECONDS = 1.0
"""The shortest kernels differ by a large share of their time, and by less than this."""


def is_slower(before: Sequence[float], after: Sequence[float], threshold: float) -> bool:
    """Whether all later times are above all earlier ones, and the usual one by more than noise and `threshold`."""
    return bool(before and after) and min(after) > max(before) and _seems_slower(before, after, threshold, True)


def _seems_slower(before: Sequence[float], after: Sequence[float], threshold: float, past_noise: bool) -> bool:
    found = speedup(before, after)
    is_far = found.after - found.before > max(_LEAST_MICROSECONDS, threshold * found.before)
    return is_far and (found.is_slower or not past_noise)


def are_comparable(*cells: Cell) -> bool:
    """The workers of a cluster may have different GPUs."""
    return all(cell.outcome == "ok" and cell.microseconds and cell.device == cells[0].device for cell in cells)


def confirm_slower(grid: Grid, identity: str, before: Column, after: Column, threshold: float) -> bool:
    """Time both sides again, in turn and with no other probe running, if the later seemed slower.

    The new times, one from each process, replace those in the cells.
    """
    sides = before, after
    cells = [grid.cells[column][identity] for column in sides]
    if before == after or not are_comparable(*cells):
        return False
    if not _seems_slower(cells[0].microseconds, cells[1].microseconds, threshold, past_noise=False):
        return False
    times: tuple[list[float], list[float]] = [], []
    doubt: tuple[str, ...] = ()
    for _ in range(_PROCESSES):
        again = [grid.again(column, identity) for column in sides]
        if not are_comparable(*again):
            doubt = ("it seemed slower, and could not be timed again on one kind of GPU [not-timed]",)
            break
        for own, cell in zip(times, again, strict=True):
            own.append(usual(cell.microseconds))
        # Most suspects were only disturbed.
        if times[1][-1] <= times[0][-1]:
            break
    for column, cell, own in zip(sides, cells, times, strict=True):
        retimed = cell._replace(microseconds=tuple(own) or cell.microseconds, notes=cell.notes + doubt)
        grid.cells[column][identity] = retimed
    return len(times[0]) == _PROCESSES and is_slower(*times, threshold)
