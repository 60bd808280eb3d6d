"""A cat whose axis a later reshape merges with inner ones is done on the merged axis."""

import math
from collections.abc import Iterator
from typing import Any

from fuseir.analysis.validate import Valid
from fuseir.ir import Op
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_views import CANCELLING
from fuseir.rewrite.shapes.cats import JOIN
from fuseir.rewrite.shapes.draft import Draft, pattern
from fuseir.rewrite.shapes.offer import offer_patterns
from fuseir.rewrite.shapes.views import Regrouping, numbers, reshaped

RULE = "widen-cat"


@pattern(RULE, "moved the merge in {} into the parts of the cat before it", "reshape")
def _merged_cat(draft: Draft, op: Op) -> Any:
    x = op.args["x"]
    permute = draft.maker(x, "permute")
    cat = draft.maker(permute.args["x"] if permute else x, JOIN)
    if (
        not cat
        or max(draft.uses[x.name], draft.uses[cat.out.name]) > 1
        or any(part.has_expanded for part in cat.tensors)
    ):
        return None
    dim = permute.args["dims"].index(cat.args["dim"]) if permute else cat.args["dim"]
    regrouping = Regrouping.of(op)
    last = next((xs[-1] for xs, ys in regrouping.groups if dim in xs and len(ys) == 1), dim)
    if last == dim:
        return None
    parts = []
    for part in cat.args["parts"]:
        part = draft.add("permute", x=part, dims=permute.args["dims"]) if permute else part
        shape = numbers(part.shape)
        parts.append(reshaped(draft, part, [*shape[:dim], math.prod(shape[dim : last + 1]), *shape[last + 1 :]]))
    return reshaped(draft, draft.join(parts, dim), regrouping.after)


def widen_cats(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer_patterns(RULE, fusion, [_merged_cat], CANCELLING)
