"""A pad moves before a broadcast, an expand, a squeeze or a permute, if the padded axes exist there."""

from collections.abc import Sequence

from fuseir.ir import Op, Tensor
from fuseir.ops import SPECS, has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.pads.moves import Context, Margin, Move, Request, Stop


def applies(op: Op) -> bool:
    return op.kind in SPECS and SPECS[op.kind].source_axes is not None


def pass_axes(op: Op, request: Request, context: Context) -> Move | Stop:
    x, source_axes = op.args["x"], SPECS[op.kind].source_axes
    assert source_axes is not None
    margins: list[Margin | None] = [None] * x.rank
    for dim, (source, margin) in enumerate(zip(source_axes(op), request.margins, strict=True)):
        if margin is not None:
            if source is None:
                return f"{op.summary} broadcasts along the padded axis {dim}"
            margins[source] = margin

    def build(results: Sequence[Tensor]) -> Tensor:
        (padded,) = results
        if not has_trait(op, Trait.EXPANDS):
            return context.replay(op, x=padded)
        sizes = zip(request.margins, op.args["shape"], padded.shape, strict=True)
        return context.replay(op, x=padded, shape=tuple(new if margin else old for margin, old, new in sizes))

    need = Request(x, tuple(margins), request.want)
    return Move("pass-axes", (need,), build, f"replayed {op.summary} after a pad of {x.name}")
