"""Computes a cheap value once for each kernel that may need it, so that none has to pass it on."""

from collections.abc import Hashable, Iterator

from fuseir.ir import Op
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.kernels.dataflow import Dataflow, reduced_dims, stays_in_place
from fuseir.rewrite.kernels.edits import Cutter, cutting_rule
from fuseir.rewrite.kernels.frontier import cheapest_frontier, cost_of_passing
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import count, in_prose

NAME = "recompute"
_MOST_VALUES = 32


def _destinations(flow: Dataflow) -> dict[str, frozenset[Hashable]]:
    """For each op, the nearest ops from it on at which a kernel may end. Reductions that are alike count as one."""
    found: dict[str, frozenset[Hashable]] = {}
    for op in reversed(flow.ops):
        if stays_in_place(op):
            found[op.out.name] = frozenset().union(*(found[reader.out.name] for reader in flow.readers(op.out)))
        else:
            found[op.out.name] = frozenset([flow.pattern(op) if reduced_dims(op) else op.out.name])
    return found


@cutting_rule(NAME)
def recompute(flow: Dataflow) -> Iterator[Candidate | Step]:
    """Offer a copy of a value's ops to each group of its readers, where what they read is less than passing it."""
    destinations = _destinations(flow)
    shared = []
    for op in flow.ops:
        groups: dict[Hashable, list[Op]] = {}
        for reader in flow.readers(op.out) if flow.is_cheap(op) and flow.is_large(op.out) else ():
            groups.setdefault(destinations[reader.out.name], []).append(reader)
        if len(groups) > 1:
            shared.append((op, list(groups.values())))
    offers = []
    for op, readers in sorted(shared, key=lambda one: -flow.bytes(one[0].out))[:_MOST_VALUES]:
        frontier = cheapest_frontier(flow, [op.out], lambda op: True, computed=[op.out.name])
        if frontier is None or (saved := cost_of_passing(flow, op.out) - frontier.bytes) <= 0:
            continue
        # nvFuser gives each reader a cast of its own by itself.
        if not all(has_trait(step, Trait.CASTS) for step in frontier.ops):
            offers.append((saved, op, readers, frontier))
    for _, op, (_, *others), frontier in sorted(offers, key=lambda offer: -offer[0]):
        editor = Cutter(flow)
        for group in others:
            editor.redirect(group, {op.out.name: editor.repeat(frontier.ops, {})[op.out.name]})
        sources = in_prose([tensor.name for tensor in frontier.read]) or "nothing"
        readers_named = in_prose([reader.out.name for group in others for reader in group])
        message = (
            f"computed {op.out.name} again for {readers_named}, in {count(len(frontier.ops), 'op')} from {sources}"
        )
        yield Candidate(editor, [Step(NAME, message, op.line)], op.out.name)
