"""Reads the user's fusions, which a campaign is to mutate."""

from collections.abc import Sequence
from pathlib import Path

from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import FuseirError, warning
from fuseir.ir import Fusion
from fuseir.sweeps import Skipped
from fuseir.words import count, in_prose
from fuseir.workflows.options import Listener, Selection
from fuseir.workflows.sweep.files import files_under, holds_nothing
from fuseir.workflows.sweep.places import Place
from fuseir.workflows.sweep.reading import places_in


def own_fusions(selections: Sequence[Selection], folder: Path, listener: Listener) -> dict[str, Fusion]:
    """Each distinct one, by its id. Those in the campaign's own `folder` count only if they are named."""
    fusions: dict[str, Fusion] = {}

    def keep(name: str, given: Sized) -> None:
        fusions.setdefault(name, given.fusion)

    for found in files_under(selections):
        if isinstance(found, Skipped):
            continue
        source = found.selection.source
        if not found.is_named and Path(source).resolve().is_relative_to(folder.resolve()):
            continue
        places = [Place(problem=found.problem)] if found.problem else places_in(found.selection, keep, listener)
        for place in places:
            if place.problem and not holds_nothing(found, place.code or ""):
                listener.say(
                    [warning("not-mutated", f"left out: {place.problem}", next(iter(place.lines), None))], source
                )
    if selections and not fusions:
        raise FuseirError("no-mutant", f"no fusion to mutate in {in_prose([one.source for one in selections])}")
    if fusions:
        listener.notify(f"mutating {count(len(fusions), 'fusion')}")
    # The order of the files, and their names, must not change what a seed makes.
    return dict(sorted(fusions.items()))
