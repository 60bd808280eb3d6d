"""Puts a `segment_set` after one tensor."""

from collections.abc import Iterator
from itertools import islice

from fuseir.ir import Op, Tensor
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.kernels.dataflow import Dataflow, stays_in_place
from fuseir.rewrite.kernels.edits import Cutter, cutting_rule
from fuseir.rewrite.kernels.frontier import cost_of_passing
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import in_bytes

NAME = "insert-segment-set"
_MOST_OFFERS = 48


def _only_operand(op: Op) -> Tensor | None:
    return op.tensors[0] if stays_in_place(op) and len({tensor.name for tensor in op.tensors}) == 1 else None


def chain_from(flow: Dataflow, tensor: Tensor) -> list[Tensor]:
    """The tensor, and what follows from it alone, for as long as each has one reader and nothing is rearranged."""
    chain = [tensor]
    while chain[-1].name not in flow.returned and len(readers := flow.readers(chain[-1])) == 1:
        if not _only_operand(readers[0]):
            break
        chain.append(readers[0].out)
    return chain


def _best_place(flow: Dataflow, tensor: Tensor) -> Tensor | None:
    """Where a cut near this tensor moves the fewest bytes. None if a kernel starts or ends there anyway."""
    while (op := flow.made_by.get(tensor.name)) and (operand := _only_operand(op)):
        is_alone = len(flow.readers(operand)) == 1 and flow.returned.isdisjoint([operand.name, tensor.name])
        if not (is_alone or tensor.has_expanded or flow.bytes(operand) < flow.bytes(tensor)):
            break
        tensor = operand
    chain = chain_from(flow, tensor)
    readers = flow.readers(chain[-1])
    ends = (has_trait(op, Trait.ENDS_SEGMENT) or has_trait(op, Trait.OWN_KERNEL) for op in readers)
    if op is None or not op.tensors or flow.is_in_memory(tensor) or (readers and all(ends)):
        return None
    return min(filter(flow.can_cross, chain), key=lambda one: cost_of_passing(flow, one), default=None)


def _places(flow: Dataflow) -> Iterator[tuple[Tensor, str]]:
    """Tensors to cut after, and why. First one for each kind of reduction, then the views, the cheapest first."""
    after_sums = [
        [(place, f"after {op.summary}") for op in ops if (place := _best_place(flow, op.out))]
        for ops in flow.reductions.values()
    ]
    yield from (places[0] for places in after_sums if places)
    at_views = []
    for op in filter(flow.moves_elements, flow.ops):
        sides = [(op.out, "after")] * (not flow.is_cat_part(op.out)) + [(op.tensors[0], "before")] * (op.kind != "cat")
        for tensor, side in sides:
            place = _best_place(flow, tensor) if flow.is_large(tensor) else None
            if place and not _only_views_follow(flow, place):
                at_views.append((place, f"{side} {op.summary}"))
    yield from sorted(at_views, key=lambda found: cost_of_passing(flow, found[0]) / max(flow.elements(found[0]), 1))
    # After one that only leads to an output, a cut does no more than the first did.
    yield from (found for places in after_sums for found in places[1:] if flow.readers(found[0]))


def _only_views_follow(flow: Dataflow, tensor: Tensor) -> bool:
    """nvFuser cuts those off by itself."""
    pending = flow.readers(tensor)
    while pending and has_trait(pending[-1], Trait.VIEW):
        pending += flow.readers(pending.pop().out)
    return not pending


@cutting_rule(NAME)
def insert_segment_set(flow: Dataflow) -> Iterator[Candidate | Step]:
    """Offer a cut, for all readers of a tensor, at each place where a kernel may be better off ending."""
    places: dict[str, tuple[Tensor, str]] = {}
    for tensor, why in _places(flow):
        places.setdefault(tensor.name, (tensor, why))
    for tensor, why in islice(places.values(), _MOST_OFFERS):
        editor = Cutter(flow)
        after = editor.cut(tensor)
        editor.redirect(flow.readers(tensor), {tensor.name: after})
        message = f"put {after.name} = segment_set({tensor.name}), of {in_bytes(flow.bytes(tensor))}, {why}"
        yield Candidate(editor, [Step(NAME, message, editor.line)], tensor.name)
