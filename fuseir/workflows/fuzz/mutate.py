"""Makes a new fusion out of one that is there: the user's, or one that showed something new."""

import contextlib
from collections.abc import Callable
from random import Random
from typing import Any

from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import FuseirError
from fuseir.frontend.definition import DataType
from fuseir.ir import Fusion, Op, Output, Tensor, dtypes
from fuseir.ops.inference import Mismatch
from fuseir.workflows.fuzz.draft import Draft
from fuseir.workflows.fuzz.generate import Palette, Seen, extend, finished, grow
from fuseir.workflows.fuzz.operands import fitted
from fuseir.workflows.fuzz.style import MOST_ELEMENTS, draw_style
from fuseir.workflows.reduce import axes, cuts
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.rebuild import rebuild

_MOST_OPS = 40
"""Of a larger fusion, each mutant has a run of so many ops."""
_ATTEMPTS = 30
Mutation = Callable[[Random, Case, Seen], Fusion | None]


def _draft_of(chance: Random, case: Case) -> Draft:
    draft = Draft(chance, draw_style(chance)._replace(most_elements=MOST_ELEMENTS), Sized(case.fusion, case.sizes))
    draft.tensors = [*case.fusion.input_tensors, *(x for op, _ in case.steps.values() for x in op.results)]
    return draft


def _may_index(x: Tensor) -> bool:
    """Other values in such a tensor could make an index or a shift undefined."""
    return dtypes.category(x.dtype) == dtypes.INTEGER


def _appended(chance: Random, case: Case, seen: Seen) -> Fusion:
    """More ops on its tensors, and perhaps more outputs, an update in place or a second call."""
    draft = _draft_of(chance, case)
    if draft.tensors:
        extend(draft, Palette(chance, seen), chance.randint(0, 3))
    return finished(draft).fusion


def _interposed(chance: Random, case: Case, seen: Seen) -> Fusion | None:
    """New ops between a tensor and those that read it."""
    draft = _draft_of(chance, case)
    if not (read := [x for _, reads in case.steps.values() for x in reads if not _may_index(x)]):
        return None
    old = new = chance.choice(read)
    # The new ops must not read what depends on them.
    place = case.positions.get(old.name, -1)
    draft.tensors = [x for x in draft.tensors if x in draft.inputs or case.positions.get(x.name, place + 1) <= place]
    palette = Palette(chance, seen)
    for _ in range(chance.randint(1, 2)):
        new = next(iter(grow(draft, palette, new)), new)
    return None if new is old else _with_stand_in(draft, case, old, new)


def _other_input(chance: Random, case: Case, seen: Seen) -> Fusion | None:
    """An input with another layout or dtype, or with other sizes that may vary."""
    if not case.fusion.input_tensors:
        return None
    draft, old = _draft_of(chance, case), chance.choice(case.fusion.input_tensors)
    draft.style = draft.style._replace(odd_layouts=0.8)
    shape = [1 if chance.random() < 0.1 else size for size in draft.shape(old)]
    dtype = old.dtype if _may_index(old) else chance.choice((old.dtype, old.dtype, *draft.style.dtypes))
    new = draft.new_input(shape, dtype)
    if draft.shape(new) != draft.shape(old):
        new = draft.call("broadcast_in_dim", new, list(draft.shape(old)), list(range(new.rank)))
    if any(output.into == old.name for output in draft.outputs):
        if new not in draft.inputs or new.dtype != old.dtype or any(axis.is_expanded for axis in new.dims):
            return None
        draft.outputs = [out._replace(into=new.name) if out.into == old.name else out for out in draft.outputs]
    return _with_stand_in(draft, case, old, new)


def _with_stand_in(draft: Draft, case: Case, old: Tensor, new: Tensor) -> Fusion:
    """The draft's fusion, in which the case's own ops read `new` for `old`."""
    new = fitted(draft, new, draft.shape(old))
    if new.dtype != old.dtype:
        new = draft.call("cast", new, DataType(old.dtype))
    own, added = draft.ops[: len(case.fusion.ops)], draft.ops[len(case.fusion.ops) :]
    after = next((at + 1 for at, op in enumerate(own) if old in op.outputs), 0)
    draft.ops = [*own[:after], *added, *own[after:]]
    # It is returned for now, so that it is no dead code.
    draft.outputs.append(Output(new))
    both, readers = Case(draft.finish(), case.target), {op.out.name for op in own}

    def swapped(arg: Any, stand_in: Tensor) -> Any:
        if type(arg) is tuple:
            return tuple(swapped(item, stand_in) for item in arg)
        return stand_in if isinstance(arg, Tensor) and arg.name == old.name else arg

    def edit(op: Op, args: dict[str, Any]) -> dict[str, Any]:
        stand_in = both.tensor(new.name)
        return {name: swapped(arg, stand_in) for name, arg in args.items()} if op.out.name in readers else args

    rebuilt = rebuild(both, edit_op=edit)
    edited = Case(rebuilt._replace(outputs=rebuilt.outputs[:-1]), case.target)
    return cuts.without_inputs({old.name} & set(cuts.spare_inputs(edited)), edited)


def _other_size(chance: Random, case: Case, seen: Seen) -> Fusion | None:
    if not (classes := axes.axis_classes(case)):
        return None
    place = chance.choice(classes)[0]
    if chance.random() < 0.2:
        return axes.without_axis(place, case)
    return axes.with_shorter_axis(place, chance.choice((2, 3, 4, 5, 7, 8, 16, 17, 33)), case)


def _one_op_less(chance: Random, case: Case, seen: Seen) -> Fusion | None:
    if not case.steps:
        return None
    name = chance.choice(list(case.steps))
    return cuts.bypassing(name, 0, case) if chance.random() < 0.6 else cuts.without_ops({name}, case)


_MUTATIONS: dict[Mutation, int] = {_appended: 4, _interposed: 6, _other_input: 3, _other_size: 2, _one_op_less: 1}


def _edited(case: Case, edit: Callable[[], Fusion | None]) -> Case:
    """The case after an edit, or as it was if that does not apply."""
    with contextlib.suppress(Mismatch, FuseirError):
        if (fusion := edit()) and fusion.outputs and fusion.ops:
            return Case(fusion, case.target)
    return case


def is_small(case: Case) -> bool:
    return case.size.elements <= 8 * MOST_ELEMENTS


def _small_part(chance: Random, case: Case) -> Case:
    """A real fusion, cut down to what a probe runs in about a second, if it can be."""
    if len(names := list(case.steps)) > _MOST_OPS:
        start = chance.randrange(len(names) - _MOST_OPS + 1)
        case = _edited(case, lambda: cuts.without_ops({*names[:start], *names[start + _MOST_OPS :]}, case))
    whole = case
    for size in (128, 32, 8):
        if not is_small(case):
            case = _edited(whole, lambda size=size: axes.with_short_axes(size, whole))  # type: ignore[misc]
    return case


def mutant(chance: Random, parent: Case, seen: Seen) -> Case | None:
    """The parent after one to three changes. None if it takes none, or is too large to try."""
    case = start = _small_part(chance, parent)
    wanted = chance.choice((1, 2, 2, 3))
    for _ in range(_ATTEMPTS if is_small(start) else 0):
        (mutation,), before = chance.choices(list(_MUTATIONS), list(_MUTATIONS.values())), case
        case = _edited(before, lambda: mutation(chance, before, seen))  # noqa: B023 (it is called at once)
        if not (wanted := wanted - (case.key != before.key)):
            break
    if case.key == start.key:
        return None
    if options := parent.calls[0].call.options:
        fusion = case.fusion.with_calls([call._replace(options=options) for call in case.fusion.calls])
        return _edited(case, lambda: fusion)
    return case
