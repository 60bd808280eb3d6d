"""A model of nvFuser's Python frontends: each call adds the ops that nvFuser would make of it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from fuseir.frontend import arithmetic, movement, statistics
from fuseir.frontend.definition import Definition
from fuseir.ops.inference import Mismatch

CALLS: dict[str, Callable[..., Any]] = {**arithmetic.CALLS, **movement.CALLS, **statistics.CALLS}
"""The functions of `fd.ops`. Each takes the definition first."""
METHODS: dict[str, Callable[..., Any]] = {
    name: getattr(Definition, name)
    for name in ("define_tensor", "from_pytorch", "define_scalar", "define_constant", "define_vector", "add_output")
}

# Keywords that were renamed, or that differ between the two APIs, and what they may stand for here.
_OTHER_NAMES = {
    "symbolic_sizes": ("shape",),
    "sizes": ("shape",),
    "size": ("shape", "values"),
    "contiguous": ("contiguity",),
    "output_shape": ("shape",),
    "axes": ("dims",),
    "axis": ("dims", "dim"),
    "dim": ("dims",),
    "keep_dim": ("keepdim",),
    "val": ("value",),
    "value": ("values",),
    "input": ("arg",),
    "arg1": ("arg",),
    "arg": ("fill_value",),
    **dict.fromkeys(("minval", "mean"), ("a",)),
    **dict.fromkeys(("maxval", "std"), ("b",)),
    "rng_seed": ("seed",),
    "rng_offset": ("offset",),
    "log_sumexp": ("logsumexp",),
}

_signature = cache(inspect.signature)


def invoke(
    function: Callable[..., Any], definition: Definition, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Make a frontend call, with the keywords of any release. Raises Mismatch where nvFuser would reject it."""
    signature = _signature(function)
    if keywords:
        known = signature.parameters
        if "sizes" in keywords and "strides" in known:
            keywords = {"strides": None, **keywords}
        keywords = {
            key if key in known else next((name for name in _OTHER_NAMES.get(key, ()) if name in known), key): value
            for key, value in keywords.items()
        }
    try:
        return function(definition, *args, **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        try:
            signature.bind(definition, *args, **keywords)
        except TypeError as why:
            raise Mismatch(str(why)) from None
        raise Mismatch("its arguments are not of the kinds that it takes") from None
