"""Pad, slice and cat. Widths and ranges cover every axis, outermost first, as a dump prints them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from fuseir.ir import ZERO, Args, Axis, Const, Op, ScalarValue, Tensor, dtypes
from fuseir.ir.arithmetic import constant, size_op, try_evaluate
from fuseir.ir.values import names_in
from fuseir.ops.calls import Call, Composite, DataType, Scope, Variable, fill_of, ops_call
from fuseir.ops.inference import Result, Rules, like, sized
from fuseir.ops.pointwise import as_tensor, joined_axes
from fuseir.ops.refit import refit_slice
from fuseir.ops.spec import Nearby, OpSpec, call_form, torch, with_guess, with_implied
from fuseir.ops.traits import Trait


def zero_of(dtype: str) -> Const:
    return Const(dtypes.coerce(0, dtype), dtype) if dtype in dtypes.DTYPES else Const(0.0, "float64")


def width_pairs(args: Args) -> list[tuple[Any, Any]]:
    widths = args["widths"]
    return list(zip(widths[::2], widths[1::2], strict=True))


def padded_dims(args: Args) -> list[int]:
    return [dim for dim, pair in enumerate(width_pairs(args)) if any(constant(width) != 0 for width in pair)]


def _pad_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    x = args["x"]
    rules.require(len(args["widths"]) == 2 * x.rank, f"{x.name} has {x.rank} axes, and needs two widths for each")
    rules.require("fill" in args, "it has no fill value")
    axes = []
    for axis, (left, right) in zip(x.dims, width_pairs(args), strict=True):
        if constant(left) == 0 == constant(right):
            axes.append(like(axis))
        else:
            size = size_op("add", size_op("add", axis.size, left), right)
            rules.at_most(ZERO, size)
            axes.append(sized(size, "rf"))
    return axes


def _recover_fill(op: Op, nearby: Nearby) -> Op:
    only_cuts = all((known := constant(width)) is not None and known <= 0 for width in op.args["widths"])
    return (with_implied if only_cuts else with_guess)(op, fill=zero_of(op.args["x"].dtype))


def _fill_warning(op: Op) -> str:
    fill = op.args["fill"]
    guess = "0" if isinstance(fill, Const) else f"{fill.name}, which nothing else uses"
    return (
        f"a dump does not print the fill value of the pad that makes {op.out.name}; assumed {guess}. "
        f"Give it with --fill {op.out.name}=VALUE"
    )


def _pad(args: Args, op: Op) -> Any:
    x, pairs = args["x"], width_pairs(args)
    shape = [size + left + right for size, (left, right) in zip(x.shape, pairs, strict=True)]
    result = as_tensor(args["fill"], op.out.dtype).expand(shape).clone()
    source, target = [], []
    for size, (left, right) in zip(x.shape, pairs, strict=True):
        start, stop = max(-left, 0), size + min(right, 0)
        if stop <= start:
            return result
        source.append(slice(start, stop))
        target.append(slice(start + left, stop + left))
    result[tuple(target)] = x[tuple(source)]
    return result


def _emit_pad(op: Op, scope: Scope) -> Call:
    pairs = width_pairs(op.args)[min(padded_dims(op.args), default=0) :]
    widths = [width for pair in reversed(pairs) for width in pair]
    listed = scope.sizes(widths, "pad_by_scalars")
    fill, x = fill_of(op), op.args["x"]
    is_default = isinstance(fill, Const) and Const(fill.value, x.dtype) == zero_of(x.dtype)
    return ops_call("pad", x, listed, *([] if is_default and "fill_dtype" not in op.args else [fill]))


def _slice_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    x, ranges = args["x"], args["ranges"]
    rules.require(len(ranges) == x.rank, f"{x.name} has {x.rank} axes, and there are {len(ranges)} ranges")
    axes = []
    for axis, (start, stop, step) in zip(x.dims, ranges, strict=True):
        if constant(start) == 0 and stop == axis.size and constant(step) == 1:
            axes.append(like(axis))
        else:
            divide = "div" if constant(step) == 1 else "ceil_div"
            axes.append(sized(size_op(divide, size_op("sub", stop, start), step), "rf"))
    return axes


def _unclamped(axis: Axis, start: ScalarValue, stop: ScalarValue) -> tuple[ScalarValue, ScalarValue] | None:
    """Undo nvFuser's clamping of constant bounds, which it would otherwise apply a second time."""
    names = names_in(axis.size)
    if len(names) != 1 or not names_in(start) | names_in(stop) <= names:
        return None

    def at(size: int) -> tuple[Any, Any]:
        env: dict[Any, Any] = {axis.size: size, getattr(axis.size, "name", ""): size}
        return try_evaluate(start, env), try_evaluate(stop, env)

    far = 1 << 40
    if None in at(far):
        return None
    first, last = (bound - far if bound > far // 2 else bound for bound in at(far))
    to_end = at(far)[1] == far
    if first < 0 or (last < first and not to_end):
        # The frontends take a bound that counts from the end only if it is not a constant.
        return None
    near_bounds = (max(abs(bound) + step, 0) for bound in (first, last, first - last) for step in (-1, 0, 1))
    for size in {0, 1, 2, 3, far + 7, *near_bounds}:
        if None in at(size) or range(size)[slice(*at(size))] != range(size)[first : None if to_end else last]:
            return None
    return Const(first, "int64"), axis.size if to_end else Const(last, "int64")


def slice_bounds(op: Op, scope: Scope) -> list[tuple[ScalarValue, ...]]:
    """The start, the stop and the step on each axis, as a person would write them."""
    return [
        (*(_unclamped(axis, scope.expanded(start), scope.expanded(stop)) or (start, stop)), step)
        for axis, (start, stop, step) in zip(op.args["x"].dims, op.args["ranges"], strict=True)
    ]


def _emit_slice(op: Op, scope: Scope) -> Call:
    x, ranges = op.args["x"], slice_bounds(op, scope)
    starts, stops, steps = (scope.sizes([bounds[part] for bounds in ranges], "slice_by_scalars") for part in range(3))
    return ops_call("slice", x, start_indices=starts, end_indices=stops, strides=steps)


def _joined_pad(x: Tensor, dim: int, made_by: Mapping[str, Op]) -> Op | None:
    """The pad that makes an operand of a cat, if it adds zeros along the cat's axis alone."""
    pad = made_by.get(x.name)
    is_plain = pad and pad.kind == "pad" and set(padded_dims(pad.args)) <= {dim} and constant(pad.args["fill"]) == 0
    return pad if is_plain else None


def _cat_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    rules.position(args["dim"], args["xs"][0])
    rules.require(len({x.dtype for x in args["xs"]}) == 1, "its operands differ in dtype")
    return joined_axes(args["xs"], rules)


def _has_bits(x: Any) -> Any:
    return _has_bits(x.real) | _has_bits(x.imag) if x.is_complex() else (x != 0) | x.signbit()


def _cat(args: Args, op: Op) -> Any:
    """Merge the bits of operands that are zero outside their own part. That keeps -0.0, and works for any dtype.

    Operands overlap only where their pads were cut off. There it gives their sum, as the script for it does.
    """
    xs = torch.broadcast_tensors(*args["xs"])
    merged = torch.zeros(xs[0].numel() * xs[0].element_size(), dtype=torch.uint8)
    if not merged.numel():
        return xs[0]
    for x in xs:
        merged |= x.resolve_conj().clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
    joined = merged.view(xs[0].dtype).view(xs[0].shape)
    if xs[0].element_size() == 1 or not xs[0].dtype.is_signed:
        return joined
    wide = [x.float() if dtypes.is_narrow(op.out.dtype) else x for x in xs]
    # A -0.0 counts, since its bits would negate the number that it meets.
    overlap = (sum(map(_has_bits, wide)) > 1) & (sum(x != 0 for x in wide) > 0)
    return torch.where(overlap, sum(wide[1:], wide[0]).to(joined.dtype), joined)


def _cat_reads(op: Op, scope: Scope) -> Sequence[Tensor]:
    """The tensors before a cat's pads, if the frontend's cat would pad them alike, and else its operands."""
    dim = op.args["dim"]
    pads = [pad for x in op.args["xs"] if (pad := _joined_pad(x, dim, scope.made_by))]
    if len(pads) != len(op.args["xs"]):
        return op.tensors
    # The frontend's cat lays its operands end to end, so it serves only where the pads do that too.
    offset = 0
    for pad in pads:
        if scope.number(width_pairs(pad.args)[dim][0]) != offset:
            return op.tensors
        offset += scope.number(pad.args["x"].shape[dim])
    return [pad.args["x"] for pad in pads] if offset == scope.number(op.out.shape[dim]) else op.tensors


def _emit_cat(op: Op, scope: Scope) -> Call | Composite:
    operands = list(_cat_reads(op, scope))
    if operands != op.tensors:
        return ops_call("cat", operands, dim=op.args["dim"])
    sums: list[Any] = operands[:1]
    for x in operands[1:]:
        sums.append(Variable(ops_call("logical_or" if x.dtype == "bool" else "add", sums[-1], x)))
    return Composite(sums[1:], [ops_call("cast", sums[-1], dtype=DataType(op.out.dtype))])


_resize_op = partial(OpSpec, family="resize")

SPECS = (
    _resize_op(
        "pad",
        forms=(call_form("pad", args=" $x, $widths "),),
        reference=_pad,
        emit=_emit_pad,
        samples=(
            "fd.ops.pad(x, [1, 2])",
            "fd.ops.pad(half, [0, -1, 2, 0], quarter)",
            "fd.ops.pad(column, [1, 1], scale)",
        ),
        results=(Result(_pad_axes),),
        recover=_recover_fill,
        assumptions={"fill": _fill_warning},
        traits=(Trait.RESIZES,),
        restated=("fill_dtype",),
    ),
    _resize_op(
        "slice",
        forms=(call_form("slice", args=" $x, $ranges "),),
        reference=lambda args, op: args["x"][tuple(slice(*bounds) for bounds in args["ranges"])],
        emit=_emit_slice,
        samples=("fd.ops.slice(x, [1, 0], [3, 4])", "fd.ops.slice(cube, [0, 1, 0], [2, 2, 9])"),
        results=(Result(_slice_axes),),
        traits=(Trait.RESIZES, Trait.VIEW),
        refit=refit_slice,
    ),
    _resize_op(
        "cat",
        forms=(call_form("cat", args=" $*xs, $dim "),),
        reference=_cat,
        emit=_emit_cat,
        samples=("fd.ops.cat([x, y, column], 1)", "fd.ops.cat([half, half], 0)", "fd.ops.cat([mask, mask], -1)"),
        results=(Result(_cat_axes, lambda args: str(args["xs"][0].dtype)),),
        reads=_cat_reads,
        traits=(Trait.PLAIN_AXES,),
    ),
)
