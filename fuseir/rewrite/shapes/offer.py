"""Makes a rule's offer of a draft, and keeps its patterns away from whatever shares or updates storage."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from fuseir.analysis.check.storage import Storage
from fuseir.ir import Fusion
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.draft import Draft, Pattern, TooMuchWork
from fuseir.rewrite.shapes.finish import finish


def _views_behind(storage: Storage, name: str | None) -> Iterator[str]:
    """A tensor, the views that it is made by, and the tensor at their start."""
    while name is not None:
        yield name
        op = storage.made_by.get(name)
        name = op.args["x"].name if op and name in storage.viewed else None


def _near_updates(storage: Storage) -> set[str]:
    """What is written in place, and all that depends on what is overwritten: to move its reads could start a race."""
    found = {into for _, _, into in storage.updates()}
    for op in storage.ops:
        if not found.isdisjoint(op.uses):
            found.update(value.name for value in op.outputs)
    return found.union(*(_views_behind(storage, value.name) for _, value, _ in storage.updates()))


def _sharers(storage: Storage) -> set[tuple[int | str, int | str]]:
    """The pairs of inputs, by name, and outputs, by position, that may share storage."""
    holders: dict[str, list[int | str]] = {name: [name] for name in storage.inputs}
    for position, output in enumerate(storage.fusion.outputs):
        holders.setdefault(storage.base(output.value.name), []).append(position)
    return {pair for group in holders.values() for pair in combinations(group, 2)}


def offer(rule: str, fusion: Fusion, edit: Callable[[Draft], bool]) -> Iterator[Candidate | Step]:
    """Offer what `edit` makes of the whole fusion, if it says that it found something to do."""
    storage = Storage(fusion)
    pinned, sharers = _near_updates(storage), _sharers(storage)
    while True:
        draft = Draft(fusion, pinned)
        try:
            if not edit(draft):
                return
        except TooMuchWork:
            yield Step(rule, "left the fusion as it is, since the result would have far more ops", fired=False)
            return
        editor = finish(draft)
        changed = {at for pair in _sharers(Storage(editor.finish())) ^ sharers for at in pair if isinstance(at, int)}
        if not changed:
            yield Candidate(editor, draft.steps)
            return
        outputs = [fusion.outputs[at].value.name for at in sorted(changed)]
        more = {name for output in outputs for name in _views_behind(storage, output)}
        yield Step(rule, f"left {', '.join(outputs)}, which would share other storage than before", fired=False)
        if more <= pinned:
            return
        pinned |= more


def offer_patterns(
    rule: str, fusion: Fusion, own: Sequence[Pattern], tidying: Sequence[Pattern]
) -> Iterator[Candidate | Step]:
    """Offer to apply a rule's `own` patterns wherever they fit, with others before and after each round."""

    def edit(draft: Draft) -> bool:
        draft.run(*tidying)
        has_fitted = draft.run(*own)
        while has_fitted and draft.run(*tidying) and draft.run(*own):
            pass
        return has_fitted

    return offer(rule, fusion, edit)
