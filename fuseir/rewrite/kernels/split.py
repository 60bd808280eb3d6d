"""Gives a whole branch of a fusion kernels of its own, which compute cheap values again."""

from collections.abc import Iterator
from itertools import islice

from fuseir.ir import Op, Tensor
from fuseir.ops import has_trait, spec_of
from fuseir.ops.traits import Trait
from fuseir.rewrite.kernels.dataflow import Dataflow, Names, reduced_dims
from fuseir.rewrite.kernels.edits import Cutter, cutting_rule
from fuseir.rewrite.kernels.frontier import Frontier, cheapest_frontier
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import count, in_bytes, in_prose

NAME = "split-kernel"
_MOST_BRANCHES = 24


def _transposes(flow: Dataflow, op: Op) -> bool:
    """Whether it gives a large computed value another innermost axis. No scheduler for reductions does that well."""
    source_axes = spec_of(op).source_axes if has_trait(op, Trait.VIEW) else None
    if not source_axes or not flow.is_large(op.out) or flow.is_stored_view(op.out):
        return False
    long = [dim for dim, size in zip(source_axes(op), flow.shape(op.out), strict=True) if dim is not None and size > 1]
    return bool(long) and long[-1] != max(long)


def _branches(flow: Dataflow) -> Iterator[tuple[Op, Names, str]]:
    """The op that names each branch, the branch, and what it is. A branch holds all that depends on it."""
    groups = list(flow.reductions.values())
    for op in flow.ops if groups else ():
        if _transposes(flow, op):
            yield op, flow.with_descendants([op]), f"{op.summary} and what follows it"
    for ops in groups:
        yield ops[0], flow.with_descendants(ops), f"the reductions like {ops[0].out.name}"
    for ops in groups:
        # The end of a normalization: what is as large as its input again.
        following = flow.in_order(flow.with_descendants(ops))
        feeding = set().union(*(flow.ancestors(op.out.name) for op in ops))
        reduced = flow.elements(ops[0].out)
        large = [op for op in following if op.out.name not in feeding and flow.elements(op.out) > reduced]
        if large:
            first = next(op for op in large if not flow.is_cat_part(op.out))
            yield first, flow.with_descendants(large), f"what follows the reductions like {ops[0].out.name}"
    views = [
        op for op in flow.ops if flow.moves_elements(op) and flow.is_large(op.out) and not flow.is_cat_part(op.out)
    ]
    for op in (op for op in reversed(views) if not flow.is_stored_view(op.out)):
        parts = [flow.made_by[x.name] for x in op.tensors if x.name in flow.made_by] if op.kind == "cat" else []
        yield op, flow.with_descendants([op, *parts]), f"{op.summary} and what follows it"


def _frontier(flow: Dataflow, branch: Names) -> Frontier | None:
    ops = flow.in_order(branch)
    if all(has_trait(op, Trait.VIEW) for op in ops):
        return None
    made = {tensor.name for op in ops for tensor in op.results}
    needed = {tensor.name: tensor for op in ops for tensor in op.tensors if tensor.name not in made}
    # The schedulers for reductions take no slice or pad of a computed value, so nvFuser would cut there again.
    reduces = any(map(reduced_dims, ops))

    def repeats(op: Op) -> bool:
        resizes = has_trait(op, Trait.RESIZES) and flow.moves_elements(op)
        return not (reduces and resizes) or flow.is_stored_view(op.tensors[0])

    return cheapest_frontier(flow, list(needed.values()), repeats)


def _split(flow: Dataflow, branch: Names, frontier: Frontier) -> tuple[Cutter, list[Tensor], int] | None:
    """The edit, the tensors that it cuts at, and how many ops it does twice. None if it would set nothing apart."""
    moved = set(branch)
    for op in reversed(frontier.ops):
        if all(reader.out.name in moved for reader in flow.readers(op.out)):
            moved.add(op.out.name)
    twice = [op for op in frontier.ops if op.out.name not in moved]
    left = (op for op in flow.ops if op.out.name not in moved)
    passed = [tensor for tensor in frontier.read if not flow.is_in_memory(tensor) and flow.can_cross(tensor)]
    if not (passed or twice) or all(has_trait(op, Trait.VIEW) for op in left):
        return None
    if not passed and not any(has_trait(op, Trait.ENDS_SEGMENT) for op in flow.ops):
        # With no segment_set at all, nvFuser would put both in one kernel again.
        passed = sorted(filter(flow.can_cross, frontier.read), key=flow.bytes)[:1]
        if not passed:
            return None
    editor = Cutter(flow)
    renaming = {tensor.name: editor.cut(tensor) for tensor in passed}
    for tensor in passed:
        if tensor.name in flow.made_by and flow.is_stored_view(tensor):
            # That cut is free, and the other kernels are better off without the view too.
            editor.redirect(flow.readers(tensor), {tensor.name: renaming[tensor.name]})
    editor.redirect(flow.in_order(moved), editor.repeat(twice, renaming))
    return editor, passed, len(twice)


@cutting_rule(NAME)
def split_kernel(flow: Dataflow) -> Iterator[Candidate | Step]:
    """Offer to cut off each branch along a whole frontier, chosen so that the fewest bytes cross it."""
    sites: set[str] = set()
    seen: set[frozenset[str]] = set()
    for first, branch, what in islice(_branches(flow), _MOST_BRANCHES):
        frontier = _frontier(flow, branch)
        if frontier is None or first.out.name in sites:
            continue
        whole = frozenset(branch | {op.out.name for op in frontier.ops})
        if whole in seen or not (made := _split(flow, branch, frontier)):
            continue
        sites.add(first.out.name)
        seen.add(whole)
        editor, passed, twice = made
        cuts = f", with a segment_set on {in_prose([tensor.name for tensor in passed])}" if passed else ""
        message = f"cut off {what}{cuts}: {in_bytes(frontier.bytes)} move for it, and it repeats {count(twice, 'op')}"
        yield Candidate(editor, [Step(NAME, message, first.line)], first.out.name)
