"""Decides on which inputs a call is tried. Behind a relu or a max, one draw may hide a misplaced element."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import Deadline, random_inputs, sized_for
from fuseir.analysis.reference.judge import Expectation
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import FuseirError
from fuseir.ir import Example, Op, dtypes
from fuseir.ir.graph import tensors

_MOST_DRAWS = 8
_BUDGET = 500_000
"""Elements to compute, over all draws. It keeps their cost well below that of compiling."""
_ELEMENTS_PER_OP = 4000
"""What starting an op costs, in elements."""
_SEEDS_APART = 1 << 16
_CHOOSING = {"relu", "maximum", "minimum", "clamp", "threshold", "ceil", "floor", "round", "trunc", "abs", "topk"}


def _chooses(op: Op) -> bool:
    return op.kind in _CHOOSING or op.args.get("op") not in (None, "add", "mul")


def _is_random(example: Example) -> bool:
    is_constant = example.bounds is not None and example.bounds[0] == example.bounds[1]
    return example.shape is not None and example.data is None and not is_constant


def count_draws(given: Sized) -> int:
    """How many draws of random inputs are worth their cost. One is enough where no two elements come out alike."""
    fusion, sizes = given
    is_coarse = any(
        dtypes.DTYPES[x.dtype].bits <= 8 or dtypes.category(x.dtype) == dtypes.INTEGER for x in tensors(fusion)
    )
    if not any(map(_is_random, sizes.examples)) or not (is_coarse or any(map(_chooses, fusion.ops))):
        return 1
    touched = (
        max(math.prod(size or 0 for size in sizes.shape_of(x)) for x in (*op.results, *op.tensors))
        for op in fusion.ops
        if op.results
    )
    cost = sum(elements + _ELEMENTS_PER_OP for elements in touched)
    return max(1, min(_MOST_DRAWS, _BUDGET // max(cost, 1)))


def seeds_for(given: Sized, first: int = 0) -> range:
    """The seed of each draw."""
    return range(first, first + count_draws(given) * _SEEDS_APART, _SEEDS_APART)


def expectations(given: Sized, inputs: Sequence[Any] | None, seed: int, deadline: Deadline) -> list[Expectation]:
    """One for the user's `inputs`, or one for each draw of random ones. Raises FuseirError if torch fails."""
    values = random_inputs(given, seed) if inputs is None else inputs
    found = [Expectation(sized_for(given.fusion, values), values)]
    found[0].own(deadline)
    for later in seeds_for(given, seed)[1:] if inputs is None else ():
        further = Expectation(found[0].given, make_inputs(given.sizes.examples, later))
        # This draw may divide an integer by 0.
        with contextlib.suppress(FuseirError):
            further.own()
            found.append(further)
    return found
