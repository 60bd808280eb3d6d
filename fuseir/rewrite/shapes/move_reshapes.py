"""Moves reshapes out from between computations, by computing in the shape that has more axes."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, Tensor, integer
from fuseir.ir.arithmetic import constant
from fuseir.ops.inference import Mismatch
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_views import CANCELLING
from fuseir.rewrite.shapes.draft import ARITHMETIC, Draft, Pattern
from fuseir.rewrite.shapes.move_casts import CASTS
from fuseir.rewrite.shapes.offer import offer
from fuseir.rewrite.shapes.views import Regrouping, broadcast, expanded, numbers, reshaped, unexpanded
from fuseir.unionfind import UnionFind

RULE = "move-reshapes"
_MOST_ROUNDS = 6


def _split_operand(draft: Draft, x: Tensor, split: Regrouping) -> Tensor:
    """An operand in the finer shape. Where it is a broadcast, so are the axes that take that one's place."""
    if any(axis.kind == "?" for axis in x.dims):
        raise Mismatch("it may be a broadcast")
    own = [dim for (old,), new in split.groups if x.dims[old].kind != "b" for dim in new]
    sizes = {dim: integer(split.after[dim]) for (old,), new in split.groups if x.dims[old].is_expanded for dim in new}
    if not x.has_expanded and len(own) == sum(len(new) for _, new in split.groups):
        return reshaped(draft, x, split.after)
    core = unexpanded(draft, x, [dim for dim, axis in enumerate(x.dims) if axis.kind == "b"])
    core = reshaped(draft, core, [split.after[dim] for dim in own])
    return expanded(
        draft, broadcast(draft, core, [dim for dim in range(len(split.after)) if dim not in own]), dict(sizes)
    )


def _refined(splits: dict[str, Regrouping], draft: Draft, op: Op) -> Any:
    if (split := splits.get(op.out.name)) is None:
        return None
    if op.kind != "reduction":
        return reshaped(draft, draft.replay(op, lambda x: _split_operand(draft, x, split)), split.before)
    dims = tuple(dim for (old,), new in split.groups if old in op.args["dims"] for dim in new)
    if not dims:
        return None
    finer = op._replace(args={**op.args, "dims": dims})
    return reshaped(draft, draft.replay(finer, lambda x: reshaped(draft, x, split.after)), numbers(op.out.shape))


def _is_full(x: Tensor) -> bool:
    return not x.has_expanded and all(map(constant, x.shape))


def _coarse_sides(draft: Draft, op: Op, read: set[str]) -> Iterator[tuple[Tensor, Regrouping]]:
    """Each side of a reshape between computations that lacks some of its axes, with the reshape that gives them."""
    x: Any = op.args.get("x")
    if not draft.maker(op.out, "reshape") or not draft.maker(x, ARITHMETIC) or not (_is_full(x) and _is_full(op.out)):
        return
    before, after, groups = regrouping = Regrouping.of(op)
    if any(min(len(xs), len(ys)) > 1 for xs, ys in groups):
        return
    both = [size for xs, ys in groups for size in max([before[at] for at in xs], [after[at] for at in ys], key=len)]
    finest = before if not regrouping.splits else after if not regrouping.merges else both
    if regrouping.splits and op.out.name not in draft.viewed_outputs:
        yield x, Regrouping.between(before, finest)
    if regrouping.merges and op.out.name in read:
        yield op.out, Regrouping.between(after, finest)


def _splits(draft: Draft) -> dict[str, Regrouping]:
    """For each op that is to be done in a finer shape, the reshape to that. Ops that feed each other go together."""
    regions: UnionFind[str] = UnionFind()
    members = {}
    for op in draft.ops:
        if draft.maker(op.out, ARITHMETIC) and _is_full(op.out):
            shape = numbers(op.out.shape)
            alike = [x.name for x in op.tensors if _is_full(x) and numbers(x.shape) == shape]
            regions.join([op.out.name, *alike])
            members[op.out.name] = op.out.name
        elif draft.maker(op.out, "reduction") and _is_full(op.args["x"]):
            members[op.out.name] = op.args["x"].name
    read = {x.name for op in draft.ops if op.out.name in members for x in op.tensors}
    chosen: dict[str, Regrouping] = {}
    factors: dict[tuple[str, int], list[int]] = {}
    torn = set()
    for op in draft.ops:
        for coarse, split in _coarse_sides(draft, op, read):
            root = regions.root(coarse.name)
            chosen.setdefault(root, split)
            for (dim,), finer in split.groups:
                sizes = [split.after[at] for at in finer]
                # A split of another axis waits for the next round. Two of one axis would undo each other.
                if len(sizes) > 1 and factors.setdefault((root, dim), sizes) != sizes:
                    torn.add(root)
    roots = {name: regions.root(member) for name, member in members.items()}
    return {name: chosen[root] for name, root in roots.items() if root in chosen and root not in torn}


def _census(draft: Draft) -> Counter[object]:
    return Counter((op.kind, op.out.shape) for op in draft.ops)


def _edit(draft: Draft) -> bool:
    draft.run(*CANCELLING)
    rounds = 0
    while rounds < _MOST_ROUNDS:
        find, before = partial(_refined, _splits(draft)), _census(draft)
        if not draft.run(Pattern(find, (ARITHMETIC, "reduction"), RULE, "did {} in the shape that has more axes")):
            break
        draft.run(*CANCELLING, *CASTS)
        # Where a neighbour could not follow, tidying has undone the move.
        if _census(draft) == before:
            break
        rounds += 1
    return rounds > 0


def move_reshapes(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer(RULE, fusion, _edit)
