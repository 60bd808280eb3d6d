"""Moves slices before the ops that make their operands, as far as the inputs, where a slice is only a view."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, Tensor, integer
from fuseir.ir.arithmetic import constant, size_op
from fuseir.ops import SPECS
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.cancel_views import CANCELLING
from fuseir.rewrite.shapes.cats import JOIN, offsets
from fuseir.rewrite.shapes.draft import ARITHMETIC, Draft, Pattern
from fuseir.rewrite.shapes.offer import offer_patterns
from fuseir.rewrite.shapes.views import (
    Regrouping,
    Window,
    broadcast,
    expanded,
    may_broadcast,
    number,
    numbers,
    reshaped,
    sliced,
    unexpanded,
    window_of,
)

RULE = "push-slice"
_VIEWS = ("permute", "reshape", "broadcast", "squeeze", "expand")


def _operand_slice(draft: Draft, x: Tensor, window: Window) -> Tensor:
    """The part of an operand that meets a window of the result. Along a broadcast axis that is all of it."""
    spread = [dim for dim in window if x.dims[dim].is_expanded]
    sizes = {dim: size_op("sub", window[dim][1], window[dim][0]) for dim in spread}
    own = {dim: bounds for dim, bounds in window.items() if x.dims[dim].kind != "b"}
    return expanded(draft, sliced(draft, broadcast(draft, unexpanded(draft, x, spread), spread), own), sizes)


def _before_relabelling(draft: Draft, op: Op, window: Window) -> Tensor | None:
    source_axes = SPECS[op.kind].source_axes
    assert source_axes is not None
    sources = source_axes(op)
    own = {source: window[dim] for dim, source in enumerate(sources) if dim in window and source is not None}
    if len(own) != len(window) or (op.kind == "expand" and any(op.args["x"].dims[dim].kind != "i" for dim in own)):
        return None
    x = sliced(draft, op.args["x"], own)
    if op.kind == "expand":
        return expanded(draft, x, {dim: size for dim, size in enumerate(op.out.shape) if dim not in window})
    return draft.replay(op, lambda _: x)


def _before_reshape(draft: Draft, op: Op, window: Window) -> Tensor | None:
    back = Regrouping.of(op).inverse()
    own: Window = {}
    if op.args["x"].has_expanded:
        return None
    shape = list(back.before)
    for dim, bounds in window.items():
        source, (start, stop) = back.carried(dim, numbers(bounds))
        own[source], shape[dim] = (integer(start), integer(stop)), number(bounds[1]) - number(bounds[0])
    return reshaped(draft, sliced(draft, op.args["x"], own), shape)


def _before_cat(draft: Draft, op: Op, window: Window) -> Tensor:
    parts, dim = op.args["parts"], op.args["dim"]
    if dim not in window:
        return draft.join([_operand_slice(draft, part, window) for part in parts], dim)
    (start, stop), kept = numbers(window[dim]), []
    for part, (first, last) in zip(parts, pairwise(numbers(offsets(parts, dim))), strict=True):
        if max(start, first) < min(stop, last):
            own = {dim: (integer(max(start, first) - first), integer(min(stop, last) - first))}
            kept.append(sliced(draft, part, window | own))
    return draft.join(kept, dim)


def _has_work_behind(draft: Draft, x: Tensor) -> bool:
    """Whether a slice of a tensor can get past more than views of the same elements."""
    while view := draft.maker(x, "permute", "reshape"):
        x = view.args["x"]
    return draft.maker(x, ARITHMETIC, JOIN, *_VIEWS) is not None


def _pushed(draft: Draft, op: Op) -> Any:
    x, window = op.args["x"], window_of(op)
    made = draft.maker(x)
    if not made or not window or 0 in map(constant, op.out.shape) or any(x.dims[dim].is_unit for dim in window):
        return None
    if not _has_work_behind(draft, x):
        return None
    if made.kind not in _VIEWS and any(may_broadcast(made, dim) for dim in window if dim != made.args.get("dim")):
        return None
    if made.kind == JOIN:
        return _before_cat(draft, made, window)
    if made.kind == "reshape":
        return _before_reshape(draft, made, window)
    if made.kind in _VIEWS:
        return _before_relabelling(draft, made, window)
    return draft.replay(made, lambda operand: _operand_slice(draft, operand, window))


_MESSAGE = "moved {} before the ops that make its operand"
_ALL_SLICES = Pattern(_pushed, ("slice",), RULE, _MESSAGE)
NEW_SLICES = _ALL_SLICES._replace(find=lambda draft, op: _pushed(draft, op) if draft.is_new(op.out) else None)
"""Moves only the slices that another pattern has made."""


def push_slices(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer_patterns(RULE, fusion, [_ALL_SLICES], CANCELLING)
