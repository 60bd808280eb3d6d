"""Removes or moves a `segment_set` that a fusion has."""

from collections.abc import Iterator

from fuseir.analysis.check.storage import Storage
from fuseir.analysis.validate import Valid
from fuseir.ir import Op
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.kernels.dataflow import Dataflow, stays_in_place
from fuseir.rewrite.kernels.edits import Cutter
from fuseir.rewrite.kernels.frontier import cheapest_frontier, cost_of_passing
from fuseir.rewrite.kernels.insert import chain_from
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import in_bytes, in_prose

REMOVE, MOVE = "remove-segment-set", "move-segment-set"
_MOST_OFFERS = 48


def _free_cuts(flow: Dataflow, rule: str) -> Iterator[Op | Step]:
    """The cuts that no in-place update may rely on, the costliest first, and a step for each of the others."""
    cuts = [op for op in flow.ops if has_trait(op, Trait.ENDS_SEGMENT)]
    if cuts and (held := flow.unordered_update(rule)):
        yield held
        return
    guarded = {name: into for value, into, _ in flow.fusion.outputs if into for name in flow.ancestors(value.name)}
    for op in cuts:
        if into := guarded.get(op.out.name):
            yield Step(rule, f"kept {op.summary}: it may keep the update of {into} from a race", op.line, False)
    free = (op for op in cuts if op.out.name not in guarded)
    yield from sorted(free, key=lambda op: -cost_of_passing(flow, op.tensors[0]))[:_MOST_OFFERS]


def _without(flow: Dataflow, storage: Storage, cut: Op) -> Cutter:
    editor, source = Cutter(flow), cut.tensors[0]
    if cut.out.name in flow.returned or source.name in storage.widened:
        # An output stays a tensor of its own, and nvFuser is not to drop the casts on both sides.
        editor.line = cut.line
        editor.add("set", x=source)
        editor.replace(cut)
    else:
        editor.redirect(flow.readers(cut.out), {cut.out.name: source})
    return editor


def remove_segment_set(fusion: Valid) -> Iterator[Candidate | Step]:
    """Offer to take out each `segment_set`."""
    flow, storage = Dataflow(fusion), Storage(fusion)
    for cut in _free_cuts(flow, REMOVE):
        if isinstance(cut, Step):
            yield cut
        else:
            step = Step(REMOVE, f"removed {cut.out.name} = segment_set({cut.tensors[0].name})", cut.line)
            yield Candidate(_without(flow, storage, cut), [step], cut.out.name)


def _moved(flow: Dataflow, cut: Op) -> Candidate | None:
    source = cut.tensors[0]
    now = cost_of_passing(flow, source)
    if cut.out.name in flow.returned or flow.is_in_memory(source):
        return None
    later = min(filter(flow.can_cross, chain_from(flow, cut.out)), key=flow.bytes, default=cut.out)
    earlier = cheapest_frontier(flow, [source], stays_in_place)
    # With only inputs to read, nothing would be left of the cut.
    passed = [tensor for tensor in earlier.read if not flow.is_in_memory(tensor)] if earlier else []
    if earlier and passed and all(map(flow.can_cross, passed)) and earlier.bytes < min(now, 2 * flow.bytes(later)):
        editor, cost = Cutter(flow), earlier.bytes
        renaming = editor.repeat(earlier.ops, {tensor.name: editor.cut(tensor) for tensor in passed})
        editor.redirect(flow.readers(cut.out), {cut.out.name: renaming[source.name]})
    elif 2 * flow.bytes(later) < now and flow.readers(later):
        editor, cost, passed = Cutter(flow), 2 * flow.bytes(later), [later]
        editor.redirect(flow.readers(cut.out), {cut.out.name: source})
        editor.redirect(flow.readers(later), {later.name: editor.cut(later)})
    else:
        return None
    places = in_prose([tensor.name for tensor in passed])
    message = f"moved the cut from {source.name} to {places}, so that {in_bytes(cost)} move for it, not {in_bytes(now)}"
    return Candidate(editor, [Step(MOVE, message, cut.line)], cut.out.name)


def move_segment_set(fusion: Valid) -> Iterator[Candidate | Step]:
    """Offer to move each `segment_set` past pointwise ops and broadcasts, to where fewer bytes cross it."""
    flow = Dataflow(fusion)
    for cut in _free_cuts(flow, MOVE):
        if offer := cut if isinstance(cut, Step) else _moved(flow, cut):
            yield offer
