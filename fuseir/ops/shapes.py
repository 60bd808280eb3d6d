"""Ops that only rearrange axes: broadcast, squeeze, expand, repeat, reshape and permute."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fuseir.ir import ONE, Args, Axis, Expr, Op, ScalarValue, Tensor, integer
from fuseir.ir.arithmetic import constant, product, size_op
from fuseir.ops.calls import Call, Scope, Vector, ops_call
from fuseir.ops.inference import BROADCAST, Mismatch, Result, Rules, like, sized
from fuseir.ops.pointwise import NO_CALL, real_dtype
from fuseir.ops.refit import refit_expand, refit_reshape
from fuseir.ops.spec import Form, Nearby, OpSpec, call_form, torch, with_guess, with_implied
from fuseir.ops.traits import Trait


def _distance(a: Axis, b: Axis) -> int:
    """The cost of taking two axes to be the same. Passes rename extents, so only constants can rule it out."""
    if a.size == b.size:
        return int(a.kind != b.kind)
    x, y = constant(a.size), constant(b.size)
    if x is not None and y is not None:
        return int(a.kind != b.kind) if x == y else 1000
    return 100 if {a.kind, b.kind} == {"b", "i"} else 10


def _extra_axes(short: Sequence[Axis], long: Sequence[Axis]) -> tuple[tuple[bool, ...], bool]:
    """Mark the axes of `long` that `short` lacks, and say whether another choice gives other values."""
    best: dict[int, tuple[int, list[tuple[bool, ...]]]] = {0: (0, [()])}
    for axis in long:
        following: dict[int, tuple[int, list[tuple[bool, ...]]]] = {}
        for matched, (cost, paths) in best.items():
            moves = [(matched, 0 if axis.kind == "b" else 20 if axis.kind == "?" else 500, True)]
            if matched < len(short):
                moves.append((matched + 1, _distance(short[matched], axis), False))
            for state, price, flag in moves:
                known = following.get(state)
                extended = [(*path, flag) for path in paths]
                if known is None or cost + price < known[0]:
                    following[state] = cost + price, extended
                elif cost + price == known[0]:
                    following[state] = known[0], (known[1] + extended)[:8]
        best = following
    if len(short) not in best:
        raise Mismatch(f"cannot align {len(short)} axes with {len(long)}")
    paths = best[len(short)][1]
    kept = {tuple(axis.size for axis, extra in zip(long, path, strict=True) if not extra) for path in paths}
    return paths[0], len(kept) > 1


def _recover_flags(op: Op, nearby: Nearby) -> Op:
    if "flags" in op.args:
        return op
    before, after = op.args["x"].dims, op.out.dims
    flags, doubtful = _extra_axes(before, after) if op.kind == "broadcast" else _extra_axes(after, before)
    return (with_guess if doubtful else with_implied)(op, flags=flags)


def _flags_warning(op: Op) -> str:
    axes = [axis for axis, flag in enumerate(op.args["flags"]) if flag]
    return f"the dump does not say which axes {op.summary} acts on; assumed {axes}"


def _broadcast_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    x, flags = args["x"], args["flags"]
    rules.require(flags.count(False) == x.rank, f"{x.name} has {x.rank} axes, and the flags keep {flags.count(False)}")
    dims = iter(x.dims)
    return [BROADCAST if flag else like(next(dims)) for flag in flags]


def _squeeze_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    x, flags = args["x"], args["flags"]
    rules.require(len(flags) == x.rank, f"{x.name} has {x.rank} axes, and there are {len(flags)} flags")
    for axis, flag in zip(x.dims, flags, strict=True):
        if flag and axis.kind != "b":
            rules.equal(axis.size, ONE)
    return [like(axis) for axis, flag in zip(x.dims, flags, strict=True) if not flag]


def _kept_dims(flags: Sequence[bool]) -> list[int]:
    return [dim for dim, flag in enumerate(flags) if not flag]


def _broadcast_sources(op: Op) -> list[int | None]:
    kept = iter(range(op.args["x"].rank))
    return [None if flag else next(kept) for flag in op.args["flags"]]


def _expand_sources(op: Op) -> list[int | None]:
    pairs = enumerate(zip(op.args["x"].dims, op.args["shape"], strict=True))
    return [dim if axis.kind == "i" or axis.size == size else None for dim, (axis, size) in pairs]


def broadcast_call(x: Tensor | Call, flags: Sequence[bool], scope: Scope) -> Call:
    if scope.target.has("broadcast_knows_its_rank"):
        return ops_call("broadcast", x, is_broadcast_dim=list(flags))
    # The older `broadcast` gives its result the operand's rank, and later calls check against that.
    shape = [1 if flag else -1 for flag in flags]
    return ops_call("broadcast_in_dim", x, shape=shape, broadcast_dims=_kept_dims(flags))


def _emit_squeeze(op: Op, scope: Scope) -> Call:
    x = op.args["x"]
    dims = [dim for dim, flag in enumerate(op.args["flags"]) if flag]
    if any(x.dims[dim].is_expanded for dim in dims):
        if scope.target.has("squeeze_expanded"):
            return ops_call("squeeze", x, dims=dims, squeeze_expanded=True)
        # The largest of equal values is that value.
        return ops_call("max", x, dims)
    if scope.target.has("squeeze_without_shape"):
        return ops_call("squeeze", x, dims=dims)
    return ops_call("squeeze", x, list(map(scope.number, x.shape)), dims)


def _recover_shape(op: Op, nearby: Nearby) -> Op:
    return with_implied(op, shape=op.out.shape)


def _expand_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    x, shape = args["x"], args["shape"]
    rules.require(len(shape) == x.rank, f"{x.name} has {x.rank} axes, and there are {len(shape)} sizes")
    axes = []
    for axis, size in zip(x.dims, shape, strict=True):
        if size == axis.size:
            axes.append(like(axis))
        elif axis.kind == "b":
            axes.append(BROADCAST if constant(size) == 1 else BROADCAST._replace(expanded=size))
        else:
            rules.equal(axis.size, size, or_one=axis.kind == "?" or constant(axis.size) == 1)
            axes.append(like(axis)._replace(extent=size))
    return axes


def _expand_source(op: Op, scope: Scope) -> tuple[Tensor, list[int]]:
    """The tensor to expand and where its axes go. A broadcast that only this op uses folds into the same call."""
    x = op.args["x"]
    made = scope.made_by.get(x.name)
    if made is not None and made.kind == "broadcast" and scope.use_counts[x.name] == 1:
        return made.args["x"], _kept_dims(made.args["flags"])
    return x, list(range(x.rank))


def _is_computed(size: ScalarValue, scope: Scope) -> bool:
    return isinstance(size := scope.expanded(size), Expr) and constant(size) is None


def _emit_expand(op: Op, scope: Scope) -> Call:
    # nvFuser may drop an expand that restates a computed size, where it keeps one that is given -1.
    pairs = zip(op.args["shape"], op.args["x"].shape, strict=True)
    shape = Vector([integer(-1) if size == own and _is_computed(size, scope) else size for size, own in pairs])
    x, kept = _expand_source(op, scope)
    if scope.target.has("expand") and x.name == op.args["x"].name:
        return ops_call("expand", x, shape=shape)
    return ops_call("broadcast_in_dim", x, shape=shape, broadcast_dims=kept)


def _reshape_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    before, after = args["x"].dims, args["shape"]
    rules.equal(product([axis.size for axis in before]), product(after))
    same = 0
    while same < min(len(before), len(after)) and before[same].size == after[same]:
        same += 1
    axes = [like(axis) for axis in before[:same]] + [sized(size, "rf") for size in after[same:]]
    # nvFuser leaves the last axes alone too, so an expanded one among them stays expanded.
    old = [axis for axis in before[same:] if axis.size != ONE]
    new = [dim for dim in range(same, len(after)) if after[dim] != ONE]
    while old and new and old[-1].size == after[new[-1]]:
        if (axis := old.pop()).is_expanded:
            axes[new[-1]] = like(axis)
        new.pop()
    return axes


def remaining_size(x: Tensor, others: Sequence[ScalarValue]) -> ScalarValue:
    """The size that -1 stands for in a reshape of `x`, beside the `others`."""
    return integer(0) if constant(product(others)) == 0 else size_op("div", product(x.shape), product(others))


def reshape_sizes(op: Op, scope: Scope) -> list[ScalarValue]:
    """The new shape, with -1 for a size that is only what the others leave."""
    shape = list(op.args["shape"])
    for at, size in enumerate(map(scope.expanded, shape)):
        others = shape[:at] + shape[at + 1 :]
        if constant(size) is None and size == scope.expanded(remaining_size(op.args["x"], others)):
            shape[at] = integer(-1)
            break
    return shape


def _emit_reshape(op: Op, scope: Scope) -> Call:
    return ops_call("reshape", op.args["x"], new_shape=Vector(reshape_sizes(op, scope)))


def _permute_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    dims, order = args["x"].dims, args["dims"]
    rules.require(sorted(order) == list(range(len(dims))), f"{list(order)} is not an order of {len(dims)} axes")
    # Fresh axes are numbered in the input's order, which is how a dump shows the permutation.
    return [like(dims[dim])._replace(number=dim) for dim in order]


def _recover_permutation(op: Op, nearby: Nearby) -> Op:
    before, after = op.args["x"].dims, op.out.dims
    if len(before) != len(after):
        raise Mismatch(f"it turns {len(before)} axes into {len(after)}")
    numbers = [axis.number for axis in after]
    block = nearby.domains.get(op.out.name)
    root = [axis.number for axis in block.root if axis.kind != "r"] if block and block.root else []
    if sorted(root) == sorted(numbers):
        return with_implied(op, dims=tuple(map(root.index, numbers)))
    by_number = tuple(map(sorted(numbers).index, numbers))
    fits = all(_distance(before[dim], axis) < 100 for dim, axis in zip(by_number, after, strict=True))
    fresh = sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers)))
    # Axes that a pass made anew are numbered in the output's order, so they say nothing.
    if fresh and fits and list(by_number) != sorted(by_number):
        return with_implied(op, dims=by_number)
    order, certain = _match_extents(before, after, by_number)
    return (with_implied if certain else with_guess)(op, dims=order)


def _match_extents(before: Sequence[Axis], after: Sequence[Axis], hint: Sequence[int]) -> tuple[tuple[int, ...], bool]:
    """Guess a permutation from the axes' sizes, and say whether the guess is certain."""
    pairs = sorted(
        (_distance(source, axis), dim != hint[position], position, dim)
        for position, axis in enumerate(after)
        for dim, source in enumerate(before)
    )
    order: dict[int, int] = {}
    renamed = 0
    for cost, _, position, dim in pairs:
        if position not in order and dim not in order.values():
            order[position] = dim
            renamed += cost > 1
    sizes = [axis.size if (known := constant(axis.size)) is None else known for axis in after]
    sizes = [size for size in sizes if size != 1]
    return tuple(order[position] for position in range(len(after))), renamed < 2 and len(set(sizes)) == len(sizes)


def _permutation_warning(op: Op) -> str:
    order = ",".join(map(str, op.args["dims"]))
    return (
        f"the dump does not show how {op.out.name} orders axes of equal size; assumed [{order}]. "
        f"Confirm or correct it with --permute {op.out.name}={order}"
    )


def _indexed_by_flags(index: int | None) -> Callable[[Args, Op], Any]:
    """A reference that indexes each flagged axis: None inserts it, and 0 removes it."""
    return lambda args, op: args["x"][tuple(index if flag else slice(None) for flag in args["flags"])]


_RELABELS = (Trait.VIEW, Trait.PLAIN_AXES, Trait.KEEPS_ORDER, Trait.ALWAYS_FUSED)
_FLAGS = " $x<<, flags = $flags>> "
_shape_op = partial(OpSpec, family="shape")
_by_flags = partial(_shape_op, recover=_recover_flags, assumptions={"flags": _flags_warning})
_expanding = partial(
    _shape_op,
    reference=lambda args, op: args["x"].expand(args["shape"]),
    emit=_emit_expand,
    refit=refit_expand,
    reads=lambda op, scope: _expand_source(op, scope)[:1],
    recover=_recover_shape,
)

SPECS = (
    _by_flags(
        "broadcast",
        forms=(call_form("broadcast", args=_FLAGS),),
        reference=_indexed_by_flags(None),
        emit=lambda op, scope: broadcast_call(op.args["x"], op.args["flags"], scope),
        samples=("fd.ops.broadcast(x, [False, True, False])",),
        results=(Result(_broadcast_axes),),
        traits=(*_RELABELS, Trait.ADDS_AXES),
        source_axes=_broadcast_sources,
    ),
    _by_flags(
        "squeeze",
        forms=(call_form("squeeze", args=_FLAGS),),
        reference=_indexed_by_flags(0),
        emit=_emit_squeeze,
        samples=("fd.ops.squeeze(column, [1])",),
        results=(Result(_squeeze_axes),),
        traits=_RELABELS,
        source_axes=lambda op: _kept_dims(op.args["flags"]),
    ),
    _expanding(
        "expand",
        # Older releases list sizes, but give an axis that was expanded earlier as 1.
        forms=(Form(("expand",), "$0 = %( $x<<, $listed>> )"),),
        samples=("fd.ops.broadcast_in_dim(row, [3, 6], [1])", "fd.ops.broadcast_in_dim(column, x.shape(), [0, 1])"),
        results=(Result(_expand_axes),),
        traits=(Trait.VIEW, Trait.EXPANDS, Trait.ALWAYS_FUSED),
        restated=("listed",),
        source_axes=_expand_sources,
    ),
    _expanding(
        "repeat",
        forms=(Form(("repeat",), "$0 = %( $x )"),),
        results=(Result(lambda args, rules: [sized(size) for size in args["shape"]]),),
    ),
    _shape_op(
        "reshape",
        forms=(Form(("reshape", "view"), "$0 = %( $x )"),),
        reference=lambda args, op: args["x"].reshape(args["shape"]),
        emit=_emit_reshape,
        samples=("fd.ops.reshape(x, [2, 3, 4])", "fd.ops.reshape(cube, [-1, 2])"),
        results=(Result(_reshape_axes),),
        traits=(Trait.VIEW, Trait.RESHAPES, Trait.KEEPS_ORDER),
        refit=refit_reshape,
        recover=_recover_shape,
    ),
    _shape_op(
        "permute",
        forms=(call_form("Set.Permute", "SegmenterSet.Permute", "CpAsync.Permute", args=" $x<<, cache_op=$cache>> "),),
        reference=lambda args, op: args["x"].permute(args["dims"]),
        emit=lambda op, scope: ops_call("permute", op.args["x"], dims=list(op.args["dims"])),
        samples=("fd.ops.permute(x, [1, 0])", "fd.ops.permute(cube, [2, 0, 1])"),
        results=(Result(_permute_axes),),
        recover=_recover_permutation,
        assumptions={"dims": _permutation_warning},
        traits=(Trait.VIEW, Trait.PLAIN_AXES, Trait.READS_ONCE, Trait.LOAD_STORE),
        source_axes=lambda op: op.args["dims"],
    ),
    _shape_op(
        "view_as_scalar",
        forms=(Form(("view_as_scalar",), "$0 = %( $x, $axis )"),),
        reference=lambda args, op: torch.view_as_real(args["x"]),
        emit=NO_CALL,
        results=(Result(lambda args, rules: [*map(like, args["x"].dims), like(args["axis"])], real_dtype),),
    ),
)
