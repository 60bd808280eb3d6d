"""pad(pad(x)) becomes one pad, if both fill alike and the second adds nothing where the first cut."""

from fuseir.ir import ZERO, Const, Op
from fuseir.ir.arithmetic import size_op
from fuseir.rewrite.pads.fills import Want
from fuseir.rewrite.pads.moves import Context, Margin, Move, Request, Stop


def common_want(first: Want, second: Want) -> Want | None:
    """The fill that satisfies both, if there is one."""
    if first.fill is None or second.fill is None:
        return second if first.fill is None else first
    for loose, strict in ((first, second), (second, first)):
        if loose == strict or (loose.either_zero and isinstance(strict.fill, Const) and strict.fill.value == 0):
            return strict
    return None


def merged(first: Request, second: Request, context: Context) -> Request | Stop:
    """One request for `first` followed by `second`."""
    want = common_want(first.want, second.want)
    if want is None:
        return f"fills with {first.want}, not {second.want}"
    margins: list[Margin | None] = []
    for inner, outer in zip(first.margins, second.margins, strict=True):
        if inner is None or outer is None:
            margins.append(inner or outer)
            continue
        widths = []
        for before, after in ((inner.left, outer.left), (inner.right, outer.right)):
            if not (context.never_negative(before) or context.never_positive(after)):
                return "may cut elements that one pad would bring back"
            widths.append(context.editor.compact(size_op("add", before, after)))
            if context.never_negative(before) and context.never_negative(after):
                context.note_size(widths[-1])
        margins.append(None if widths == [ZERO, ZERO] else Margin(widths[0], widths[1], outer.axis))
    if not any(margins):
        # With no pad left, an output could become an input's own storage.
        return "is undone by it, and a copy must remain"
    return Request(first.x, tuple(margins), want)


def merge_pads(op: Op, request: Request, context: Context) -> Move | Stop:
    need = merged(Request(op.args["x"], context.margins(op), context.want(op)), request, context)
    if isinstance(need, str):
        return f"{op.summary} {need}"
    return Move("merge-pads", (need,), None, f"merged with {op.summary} into one pad of {need.x.name}")
