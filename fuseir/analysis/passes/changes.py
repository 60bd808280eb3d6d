"""What each pass did."""

from collections.abc import Sequence

from fuseir.analysis.diff import diff
from fuseir.analysis.passes.layouts import SETS_LAYOUTS, comparable, layouts_at
from fuseir.analysis.passes.stages import ALL_PASSES, damage, pass_of, prints_alike, with_known_arguments
from fuseir.changes import Difference
from fuseir.diagnostics import FuseirError, note
from fuseir.explanations import Pass
from fuseir.ir import Fusion, Output


def _as_printed(stage: Fusion, other: Fusion) -> Fusion:
    """A stage without what the rest of the log added to it, which may have reached only one of two stages."""
    outputs = tuple(Output(output.value) for output in stage.outputs)
    bare = with_known_arguments(stage, other)._replace(segments=(), edges=(), layouts={}, examples=())
    return bare._replace(outputs=outputs, knows_aliases=True)


def step(stages: Sequence[Fusion], at: int, names: tuple[str, str] = ("before", "after")) -> Difference | None:
    """What changed from the stage before to the one at `at`, segments aside. None if one is too broken to compare."""
    a, b = comparable(stages, at - 1, at)
    if prints_alike(a, b) and _layouts(a) == _layouts(b):
        return Difference((), (), (), *names)
    try:
        return diff(_as_printed(a, b), _as_printed(b, a), names, one_compilation=True)
    except FuseirError:
        return None


def _pass_at(stages: Sequence[Fusion], at: int, name: str) -> Pass:
    if not at or ":" not in stages[at - 1].stage or damage(stages[at - 1]) or damage(stages[at]):
        return Pass(name, None, None, at)
    difference = step(stages, at, (f"before {name}", f"after {name}"))
    if difference and name in SETS_LAYOUTS and not layouts_at(stages, at):
        said = note("not-compared", f"the log does not show the allocation domains that {name} may have set")
        difference = difference._replace(diagnostics=(*difference.diagnostics, said))
    return Pass(name, difference is None or not difference.same, difference, at)


def _layouts(stage: Fusion) -> list[object]:
    return [(name, block[:-1], [step[:2] for step in block.transforms]) for name, block in stage.domains.items()]


def passes_in(stages: Sequence[Fusion]) -> tuple[Pass, ...]:
    """Each run of a pass among the stages of one compilation, with its difference from the stage before it.

    A pass that runs others comes after them, with what it did itself. The one that runs them all is left out.
    """
    found = (_pass_at(stages, at, name) for at, stage in enumerate(stages) if (name := pass_of(stage)))
    return tuple(one for one in found if one.name != ALL_PASSES or one.changed)
