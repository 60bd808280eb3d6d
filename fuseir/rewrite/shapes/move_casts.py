"""Moves casts so that views and cats see the narrower dtype, since nvFuser's cuts fall at those."""

from collections.abc import Iterator
from typing import Any

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, dtypes
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_views import CANCELLING
from fuseir.rewrite.shapes.cats import JOIN
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.offer import offer_patterns
from fuseir.rewrite.shapes.views import is_upcast

RULE = "move-casts"
_VIEWS = ("slice", "reshape", "permute", "squeeze")


@pattern(RULE, "moved {} before the cast that widens its operand", *_VIEWS)
def _view_of_upcast(draft: Draft, op: Op) -> Any:
    cast = draft.maker(op.args["x"], "cast")
    if not cast or not is_upcast(cast) or op.out.name in draft.viewed_outputs:
        return None
    return draft.add(
        "cast", x=draft.replay(op._replace(outputs=(cast.args["x"],)), lambda _: cast.args["x"]), dtype=op.out.dtype
    )


@pattern(RULE, "moved {} before the casts that widen its parts", JOIN)
def _cat_of_upcasts(draft: Draft, op: Op) -> Any:
    casts = [cast for part in op.args["parts"] if (cast := draft.maker(part, "cast")) and is_upcast(cast)]
    parts = [cast.args["x"] for cast in casts]
    if len(parts) != len(op.args["parts"]) or len({part.dtype for part in parts}) > 1:
        return None
    return draft.add("cast", x=draft.join(parts, op.args["dim"]), dtype=op.out.dtype)


@pattern(RULE, "moved {}, which narrows, before the view or the cat that it reads", "cast")
def _downcast(draft: Draft, op: Op) -> Any:
    x, dtype = op.args["x"], op.out.dtype
    made = draft.maker(x, JOIN, "reshape", "permute")
    are_floats = dtypes.category(x.dtype) == dtypes.category(dtype) == dtypes.FLOATING
    if (
        not made
        or draft.uses[x.name] > 1
        or not are_floats
        or not 16 <= dtypes.DTYPES[dtype].bits < dtypes.DTYPES[x.dtype].bits
    ):
        return None
    if any(map(draft.is_input, made.tensors)):
        return None
    narrow = [draft.add("cast", x=each, dtype=dtype) for each in made.tensors]
    if made.kind == JOIN:
        return draft.join(narrow, made.args["dim"])
    return draft.replay(made._replace(outputs=op.outputs), lambda _: narrow[0])


CASTS = (_view_of_upcast, _cat_of_upcasts, _downcast)


def move_casts(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer_patterns(RULE, fusion, CASTS, CANCELLING)
