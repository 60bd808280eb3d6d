"""A reduction of what is made from a cat becomes one for each part, so that the cat is never built."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, ScalarValue, Tensor, dtypes, integer
from fuseir.ir.arithmetic import constant
from fuseir.ops import SPECS
from fuseir.ops.inference import Mismatch
from fuseir.ops.reductions import binary_kind, starts_from_identity
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_views import CANCELLING
from fuseir.rewrite.shapes.cats import JOIN, offsets
from fuseir.rewrite.shapes.draft import ARITHMETIC, Draft, Pattern, kind_of
from fuseir.rewrite.shapes.offer import offer
from fuseir.rewrite.shapes.push_slice import NEW_SLICES
from fuseir.rewrite.shapes.views import Regrouping, may_broadcast, numbers, sliced

RULE = "split-reduction"
_MOST_PARTS = 8


class _Seams(NamedTuple):
    """Where the parts of a cat meet, in a tensor that is made from it."""

    dim: int
    bounds: list[ScalarValue]


def _seams_after(op: Op, seams: dict[str, _Seams]) -> _Seams | None:
    if op.kind == JOIN:
        parts, dim = op.args["parts"], op.args["dim"]
        return _Seams(dim, offsets(parts, dim)) if 1 < len(parts) <= _MOST_PARTS else None
    found = next((seams[x.name] for x in op.tensors if x.name in seams), None)
    if found is None:
        return None
    if kind_of(op) == ARITHMETIC:
        return None if may_broadcast(op, found.dim) else found
    if op.kind == "reshape" and not op.args["x"].has_expanded:
        try:
            dim, bounds = Regrouping.of(op).carried(found.dim, numbers(found.bounds))
        except Mismatch:
            return None
        return _Seams(dim, list(map(integer, bounds)))
    source_axes = SPECS[op.kind].source_axes if op.kind in SPECS else None
    sources = list(source_axes(op)) if source_axes else []
    return found._replace(dim=sources.index(found.dim)) if found.dim in sources else None


def _split(seams: dict[str, _Seams], draft: Draft, op: Op) -> Any:
    x, dims = op.args["x"], op.args["dims"]
    if op.out.name not in seams or op.args["op"] not in ("add", "mul", "max", "min", "fmax", "fmin"):
        return None
    dim, bounds = seams[op.out.name]
    if constant(x.shape[dim]) == 0:
        return None
    # A part may be empty if its size is symbolic, and nothing has a largest element then.
    if not starts_from_identity(op) or (op.args["op"] != "add" and None in map(constant, bounds)):
        return None
    parts: list[Tensor] = []
    for span in pairwise(bounds):
        parts.append(draft.replay(op, partial(sliced, draft, window={dim: span})))
    if dim not in dims:
        return draft.join(parts, dim - sum(reduced < dim for reduced in dims))
    if x.dtype == "bool" or dtypes.is_narrow(x.dtype):
        return None
    return reduce(lambda a, b: draft.add(binary_kind(op), a=a, b=b), parts)


def _edit(draft: Draft) -> bool:
    draft.run(*CANCELLING)
    seams: dict[str, _Seams] = {}
    reductions = {}
    for op in draft.ops:
        if op.kind == "reduction" and op.args["x"].name in seams:
            reductions[op.out.name] = seams[op.args["x"].name]
        elif draft.maker(op.out) and (found := _seams_after(op, seams)):
            seams[op.out.name] = found
    if not draft.run(Pattern(partial(_split, reductions), ("reduction",), RULE, "split {} over the parts of a cat")):
        return False
    draft.run(*CANCELLING, NEW_SLICES)
    return True


def split_reductions(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer(RULE, fusion, _edit)
