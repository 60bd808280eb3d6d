"""A pad moves before a broadcast, an expand, a squeeze or a permute, if the padded axes exist there."""

from __future__ import annotations

from collections.abc import Sequence

from fuseir.ir import Op, Tensor
from fuseir.rewrite.pads.moves import Context, Margin, Move, Request, Stop, described

RULE = "pass-axes"
KINDS = ("broadcast", "expand", "squeeze", "permute")


def _sources(op: Op) -> list[int | None]:
    """For each axis of the result, the operand's axis that it is, or None if the op makes it."""
    x = op.args["x"]
    if op.kind == "permute":
        return list(op.args["dims"])
    if op.kind == "squeeze":
        return [dim for dim, flag in enumerate(op.args["flags"]) if not flag]
    if op.kind == "broadcast":
        kept = iter(range(x.rank))
        return [None if flag else next(kept) for flag in op.args["flags"]]
    return [
        dim if axis.kind == "i" or axis.size == size else None
        for dim, (axis, size) in enumerate(zip(x.dims, op.args["shape"], strict=True))
    ]


def pass_axes(op: Op, request: Request, context: Context) -> Move | Stop:
    x = op.args["x"]
    margins: list[Margin | None] = [None] * x.rank
    for dim, (source, margin) in enumerate(zip(_sources(op), request.margins, strict=True)):
        if margin is not None:
            if source is None:
                return f"{described(op)} broadcasts along the padded axis {dim}"
            margins[source] = margin

    def build(results: Sequence[Tensor]) -> Tensor:
        (padded,) = results
        if op.kind != "expand":
            return context.replay(op, x=padded)
        sizes = zip(request.margins, op.args["shape"], padded.shape, strict=True)
        return context.replay(op, x=padded, shape=tuple(new if margin else old for margin, old, new in sizes))

    need = Request(x, tuple(margins), request.want)
    return Move(RULE, (need,), build, f"replayed {described(op)} after a pad of {x.name}")
