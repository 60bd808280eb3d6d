"""A cat as one op on its parts, which the IR spells as a pad of each part and a cat of the pads."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from fuseir.ir import ZERO, Const, Op, ScalarValue, Tensor
from fuseir.ir.arithmetic import constant, size_op, without_cancelling
from fuseir.ops.builder import Builder
from fuseir.ops.resize import padded_dims, width_pairs, zero_of

JOIN = "join"
"""The kind of such an op. Its args are `parts` and `dim`."""


def is_same_size(a: ScalarValue, b: ScalarValue) -> bool:
    """Whether two sizes are equal for all inputs, as far as sums show that."""
    return bool(constant(without_cancelling(size_op("sub", a, b), {})) == 0)


def offsets(parts: Sequence[Tensor], dim: int) -> list[ScalarValue]:
    """Where each part starts, and where the last ends."""
    start: ScalarValue = ZERO
    return list(accumulate((part.shape[dim] for part in parts), lambda a, b: size_op("add", a, b), initial=start))


def adds_zeros(pad: Op) -> bool:
    """Whether a pad's fill is known to be 0, and not -0.0."""
    fill, dtype = pad.args["fill"], pad.out.dtype
    return not pad.assumed and isinstance(fill, Const) and str(fill.value) in ("0", "0.0", str(zero_of(dtype).value))


def as_join(cat: Op, made_by: Mapping[str, Op]) -> Op | None:
    """The join that a cat is, unless its operands are anything but parts laid end to end."""
    dim, pads = cat.args["dim"] % cat.out.rank, [made_by.get(x.name) for x in cat.args["xs"]]
    plain = [pad for pad in pads if pad and pad.kind == "pad" and adds_zeros(pad) and {*padded_dims(pad.args)} <= {dim}]
    if len(plain) != len(pads):
        return None
    parts = tuple(pad.args["x"] for pad in plain)
    bounds = offsets(parts, dim)
    for pad, start, stop in zip(plain, bounds, bounds[1:], strict=False):
        left, right = width_pairs(pad.args)[dim]
        if not (is_same_size(left, start) and is_same_size(size_op("add", stop, right), bounds[-1])):
            return None
    return Op(JOIN, cat.outputs, {"parts": parts, "dim": dim}, cat.line)


def add_cat(builder: Builder, parts: Sequence[Tensor], dim: int) -> Any:
    """Add the pads and the cat that join these parts."""
    before, after = offsets(parts, dim)[:-1], offsets(parts[::-1], dim)[-2::-1]
    padded = []
    for part, left, right in zip(parts, before, after, strict=True):
        widths: list[ScalarValue] = [ZERO] * (2 * part.rank)
        widths[2 * dim : 2 * dim + 2] = builder.compact(left), builder.compact(right)
        padded.append(builder.add("pad", x=part, widths=tuple(widths), fill=zero_of(part.dtype)))
    return builder.add("cat", xs=tuple(padded), dim=dim)
