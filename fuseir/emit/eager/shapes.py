"""The eager spelling of the ops that rearrange, cut, pad or join tensors."""

from collections.abc import Sequence

from fuseir.emit.eager.body import Body, Spelling, computable, restored
from fuseir.emit.writer import tensors_read
from fuseir.ir import Op, Tensor, dtypes
from fuseir.ir.layout import memory_order
from fuseir.ops.resize import padded_dims, slice_bounds, width_pairs
from fuseir.ops.shapes import reshape_sizes

_EXACT_IN_DOUBLE = 2**53


def _indexed(x: Tensor, parts: Sequence[str]) -> str:
    """An index with a part for each axis, less the whole axes at its end or at its start."""
    chosen = [at for at, part in enumerate(parts) if part != ":"]
    if not chosen:
        return x.name
    is_late = chosen[0] > 1 and chosen[-1] == len(parts) - 1
    return f"{x.name}[{', '.join(['...', *parts[chosen[0] :]] if is_late else parts[: chosen[-1] + 1])}]"


def _by_flags(op: Op, body: Body) -> str:
    x, flags = op.args["x"], op.args["flags"]
    dims = [dim for dim, flag in enumerate(flags) if flag]
    if op.kind == "broadcast":
        parts = ["None" if flag else ":" for flag in flags]
        return f"{x.name}.unsqueeze({dims[0]})" if len(dims) == 1 else _indexed(x, parts)
    if len(dims) == 1 and x.dims[dims[0]].kind == "b" and not x.dims[dims[0]].is_expanded:
        return f"{x.name}.squeeze({dims[0]})"
    return _indexed(x, ["0" if flag else ":" for flag in flags])


def _expand(op: Op, body: Body) -> str:
    # The spec's `reads` skips a broadcast that only this op uses, so that has no statement of its own.
    x, (source,) = op.args["x"], tensors_read(op, body.scope)
    text = x.name if source.name == x.name else _by_flags(body.scope.made_by[x.name], body)
    expanded = body.scope.expanded
    pairs = zip(x.shape, op.args["shape"], strict=True)
    sizes = ["-1" if expanded(old) == expanded(new) else body.scalars.size(new) for old, new in pairs]
    return f"{text}.expand({', '.join(sizes)})" if set(sizes) - {"-1"} else text


def _reshape(op: Op, body: Body) -> str:
    # torch cannot work out a -1 beside a 0.
    sizes = op.args["shape"] if 0 in body.sizes.shape_of(op.out) else reshape_sizes(op, body.scope)
    return f"{op.args['x'].name}.reshape({', '.join(map(body.scalars.size, sizes)) or '()'})"


def in_stride_order(text: str, stride_order: Sequence[int]) -> str:
    """A tensor with its axes in this order in memory."""
    order = memory_order(stride_order, len(stride_order))
    if order == sorted(order):
        return f"{text}.contiguous()"
    return f"{text}.permute({tuple(order)}).contiguous().permute({tuple(map(order.index, range(len(order))))})"


def _set(op: Op, body: Body) -> str:
    name = body.text(op.args["x"])
    return in_stride_order(name, op.args["stride_order"]) if op.args.get("stride_order") else name


def _slice(op: Op, body: Body) -> str:
    x, parts, scalars = op.args["x"], [], body.scalars
    for size, (start, stop, step) in zip(x.shape, slice_bounds(op, body.scope), strict=True):
        is_to_end = body.scope.expanded(stop) == body.scope.expanded(size)
        part = f"{'' if scalars.known(start) == 0 else scalars.size(start)}:{'' if is_to_end else scalars.size(stop)}"
        parts.append(part if scalars.known(step) == 1 else f"{part}:{scalars.size(step)}")
    return _indexed(x, parts)


def _pad(op: Op, body: Body) -> str:
    x, fill, first = op.args["x"], op.args["fill"], min(padded_dims(op.args), default=None)
    if first is None:
        return f"{x.name}.clone()"
    known, value = body.scalars.known(fill), body.scalars.operand(fill, x.dtype)
    is_whole = dtypes.category(x.dtype) == dtypes.INTEGER

    def padded(text: str, widths: Sequence[str]) -> str:
        listed = f"({', '.join(widths)})"
        if known == 0 and "-" not in value:
            return f"torch.nn.functional.pad({text}, {listed})"
        # The fill of `pad` is a double.
        if x.dtype in dtypes.REAL_PART or (is_whole and (known is None or abs(known) > _EXACT_IN_DOUBLE)):
            return f"torch.constant_pad_nd({text}, {listed}, {value})"
        return f"torch.nn.functional.pad({text}, {listed}, value={value})"

    pairs = width_pairs(op.args)
    widths = [body.scalars.size(width) for pair in reversed(pairs[first:]) for width in pair]
    cuts = (sum(min(body.sizes.value_of(width) or 0, 0) for width in pair) for pair in pairs)
    if all((size or 0) + cut >= 0 for size, cut in zip(body.sizes.shape_of(x), cuts, strict=True)):
        return restored(padded(computable(x), widths), op)
    # torch cuts first, and cannot cut more than there is.
    grown = padded(computable(x), [f"max({width}, 0)" for width in widths])
    return restored(padded(grown, [f"min({width}, 0)" for width in widths]), op)


def stretched(x: Tensor, like: Tensor, dim: int, body: Body) -> str:
    """A tensor with its broadcast axes as long as those of `like`, apart from `dim`."""
    shapes = zip(x.dims, like.dims, body.sizes.shape_of(x), body.sizes.shape_of(like), strict=True)
    sizes = [
        body.scalars.size(other.size)
        if at != dim % x.rank and have == 1 and (want != 1 or (axis.kind == "b" and other.kind == "i"))
        else "-1"
        for at, (axis, other, have, want) in enumerate(shapes)
    ]
    return f"{computable(x)}.expand({', '.join(sizes)})" if set(sizes) - {"-1"} else computable(x)


def _cat(op: Op, body: Body) -> str:
    parts, dim = list(tensors_read(op, body.scope)), op.args["dim"]
    if parts != op.tensors:
        listed = ", ".join(stretched(x, op.out, dim, body) for x in parts)
        return restored(f"torch.cat([{listed}], {-1 if dim == op.out.rank - 1 else dim})", op)
    # The operands are padded already, and not as torch would pad them.
    return restored((" | " if op.out.dtype == "bool" else " + ").join(map(computable, parts)), op)


SPELLINGS: dict[str, Spelling] = {
    **dict.fromkeys(("set", "segment_set"), _set),
    **dict.fromkeys(("broadcast", "squeeze"), _by_flags),
    **dict.fromkeys(("expand", "repeat"), _expand),
    "reshape": _reshape,
    "permute": lambda op, body: f"{op.args['x'].name}.permute({', '.join(map(body.text, op.args['dims'])) or '()'})",
    "view_as_scalar": lambda op, body: f"torch.view_as_real({op.args['x'].name})",
    "slice": _slice,
    "pad": _pad,
    "cat": _cat,
}
