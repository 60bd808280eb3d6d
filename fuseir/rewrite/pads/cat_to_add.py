"""A cat becomes the sum of its padded operands, so that their pads are free to move."""

from collections.abc import Sequence
from functools import partial, reduce

from fuseir.ir import Op, Tensor, dtypes
from fuseir.rewrite.pads.fills import any_zero, minus_zero
from fuseir.rewrite.pads.merge_pads import merged
from fuseir.rewrite.pads.moves import Context, Move, Request, Stop


def _has_add(dtype: str) -> bool:
    """Whether a dtype has an exact add. An 8-bit float passes through float, and the cast back loses infinities."""
    return dtype in dtypes.DTYPES and not dtype.startswith(("float4", "float8"))


def _sum(op: Op, context: Context, parts: Sequence[Tensor]) -> Tensor:
    editor, dtype = context.editor, op.out.dtype
    editor.line = op.line
    if dtypes.is_narrow(dtype):
        parts = [editor.add("cast", x=part, dtype="float32") for part in parts]
    total: Tensor = reduce(lambda a, b: editor.add("logical_or" if dtype == "bool" else "add", a=a, b=b), parts)
    return editor.add("cast", x=total, dtype=dtype) if dtypes.is_narrow(dtype) else total


def cat_to_add(op: Op, context: Context) -> Move | Stop:
    dtype, dim = op.out.dtype, op.args["dim"] % op.out.rank
    pads = [context.made_by.get(x.name) for x in op.args["xs"]]
    if not _has_add(dtype):
        return f"{op.summary} is {dtype}, which has no exact add"
    observer = context.observers.get(op.out.name)
    if observer and observer.sees_nan:
        return f"{observer.op.summary} can see the bits of a NaN, which an add for {op.summary} would change"
    want, needs = minus_zero(dtype) if observer else any_zero(dtype), []
    for pad in pads:
        if pad is None or pad.kind != "pad" or pad.assumed or context.known(pad.args["fill"]) != 0 or len(pads) < 2:
            return f"{op.summary} does not join pads of zeros"
        margins = context.margins(pad)
        if any(margins[:dim] + margins[dim + 1 :]):
            return f"{op.summary} has an operand that is padded along another axis"
        needs.append(Request(pad.args["x"], margins, want))
    message = f"turned {op.summary} into {'a logical or' if dtype == 'bool' else 'an add'} of {len(needs)} parts"
    if observer:
        message += f", filled with -0.0 since {observer.op.summary} can see the sign of a zero"
    return Move("cat-to-add", tuple(needs), partial(_sum, op, context), message)


def pass_cat(op: Op, request: Request, context: Context) -> Move | Stop:
    """Move a pad of a cat before it, by merging it with each of the cat's own pads."""
    move = cat_to_add(op, context)
    if isinstance(move, str):
        return move
    others = [dim for dim, margin in enumerate(request.margins) if margin and dim != op.args["dim"] % op.out.rank]
    needs = []
    for part in move.needs:
        if not all(context.spans(part.x.dims[dim], op.out.dims[dim]) for dim in others):
            return f"{part.x.name} may be broadcast along a padded axis in {op.summary}"
        need = merged(part, request, context)
        if isinstance(need, str):
            return f"{op.summary} {need}"
        needs.append(need)
    return move._replace(needs=tuple(needs), message=f"{move.message}, and merged the pad after it with theirs")
