"""Compares two stages from logs of passes, with the layouts that other stages print for them."""

from collections.abc import Sequence
from typing import NamedTuple

from fuseir.analysis.diff import diff
from fuseir.analysis.passes.layouts import SETS_LAYOUTS, comparable, layouts_at, with_known_layouts
from fuseir.analysis.passes.stages import pass_of
from fuseir.changes import Difference
from fuseir.diagnostics import note
from fuseir.ir import Fusion


class Staged(NamedTuple):
    """A fusion, and where it is from."""

    fusion: Fusion
    """It may have facts that the stage as printed lacks."""
    stages: Sequence[Fusion]
    """Those of its compilation."""
    at: int

    def placed(self, stages: Sequence[Fusion]) -> list[Fusion]:
        return [*stages[: self.at], self.fusion, *stages[self.at + 1 :]]


def _with_layouts(a: Staged, b: Staged, is_one: bool) -> tuple[Fusion, Fusion]:
    if not is_one or a.at == b.at:
        return with_known_layouts(a.placed(a.stages), a.at), with_known_layouts(b.placed(b.stages), b.at)
    early, late = comparable(b.placed(a.placed(a.stages)), *sorted((a.at, b.at)))
    return (early, late) if a.at < b.at else (late, early)


def _misses_a_change(one: Staged) -> bool:
    may_have_changed = any(pass_of(stage) in SETS_LAYOUTS for stage in one.stages[: one.at + 1])
    return may_have_changed and not layouts_at(one.stages, one.at)


def diff_stages(a: Staged, b: Staged, names: tuple[str, str]) -> Difference:
    """What changed from `a` to `b`, which may be of one compilation or of two."""
    if not any(pass_of(stage) for stage in (*a.stages, *b.stages)):
        return diff(a.fusion, b.fusion, names)
    is_one = a.stages[0] is b.stages[0]
    if a.fusion.domains and b.fusion.domains:
        return diff(a.fusion, b.fusion, names, is_one)
    x, y = _with_layouts(a, b, is_one)
    if x.domains and y.domains:
        found = diff(x, y, names, is_one)
        said = "of the domains, only allocation and contiguity were compared, as other stages of the log print them"
        if _misses_a_change(a) or _misses_a_change(b):
            said += ". It does not show the allocation domains that the last pass to set them left"
    else:
        found = diff(a.fusion, b.fusion, names, is_one)
        said = "allocation domains were not compared, since the log does not show them for both stages"
    return found._replace(diagnostics=(*found.diagnostics, note("not-compared", said)))
