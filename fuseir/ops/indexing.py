"""Ops that read or write at computed positions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fuseir.ir import Args, Axis, Op, Tensor, dtypes
from fuseir.ir.arithmetic import product
from fuseir.ops.calls import Call, DataType, Defined, Scope, Vector, ops_call, unsupported
from fuseir.ops.inference import Mismatch, Result, Rules, axes_of_x, like
from fuseir.ops.pointwise import as_tensor
from fuseir.ops.spec import Form, Nearby, OpSpec, call_form, torch
from fuseir.ops.traits import Trait


def _indexed_dim(args: Args, rules: Rules) -> int:
    dim, index = rules.position(args["dim"], args["x"]), args["index"]
    rules.require(dtypes.category(index.dtype) in (dtypes.INTEGER, None), f"its index has dtype {index.dtype}")
    rules.indexes(index, args["x"].shape[dim])
    return dim


def _same_rank(args: Args, rules: Rules) -> None:
    x, index = args["x"], args["index"]
    rules.require(x.rank == index.rank, f"{x.name} has {x.rank} axes and {index.name} has {index.rank}")


def _recover_select(op: Op, nearby: Nearby) -> Op:
    numbers = [axis.number for axis in op.args["x"].dims]
    if op.args["axis"].number not in numbers:
        raise Mismatch(f"its axis is not one of {op.args['x'].name}'s")
    args = {"x": op.args["x"], "index": op.args["index"], "dim": numbers.index(op.args["axis"].number)}
    return op._replace(args=args)


def _select_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    axes = list(axes_of_x(args, rules))
    del axes[_indexed_dim(args, rules)]
    return axes


def _index_select_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    axes, dim, index = list(axes_of_x(args, rules)), _indexed_dim(args, rules), args["index"]
    if index.rank > 1:
        _same_rank(args, rules)
    axes[dim] = like(index.dims[dim]) if index.rank > 1 else like(index.dims[0])._replace(extent=product(index.shape))
    return axes


def _index_select_reads(op: Op, scope: Scope) -> Sequence[Tensor]:
    """Read the index from before its broadcast: the frontend adds its own, and older releases take only a vector."""
    index = op.args["index"]
    made = scope.made_by.get(index.name)
    if made is not None and made.kind == "broadcast" and made.args["x"].rank == 1:
        index = made.args["x"]
    return [op.args["x"], index]


def _emit_indexed(op: Op, scope: Scope) -> Call:
    x, index = _index_select_reads(op, scope) if op.kind == "index_select" else (op.args["x"], op.args["index"])
    dim = op.args["dim"]
    if op.kind == "select" and isinstance(index, Tensor):
        # Only index_select takes a tensor of rank 0, and it keeps the axis.
        return ops_call("squeeze", ops_call("index_select", x, index, dim=dim), dims=[dim])
    return ops_call(op.kind, x, Defined(index), dim=dim)


def _gather_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    _same_rank(args, rules)
    dim = _indexed_dim(args, rules)
    for position, (axis, index) in enumerate(zip(args["x"].dims, args["index"].dims, strict=True)):
        if position != dim and axis.kind != "b":
            rules.at_most(index.size, axis.size)
    return [like(axis) for axis in args["index"].dims]


def _take_along_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    _same_rank(args, rules)
    dim = _indexed_dim(args, rules)
    pairs = enumerate(zip(args["x"].dims, args["index"].dims, strict=True))
    return [like(pair[1]) if position == dim else rules.join(pair) for position, pair in pairs]


def _gather(args: Args, op: Op) -> Any:
    x, index, dim = args["x"], args["index"].long(), args["dim"] % args["x"].dim()
    sizes = enumerate(zip(x.shape, index.shape, strict=True))
    stretched = [want if size == 1 and at != dim else size for at, (size, want) in sizes]
    x = x.expand(stretched)
    if op.kind == "take_along_axis":
        index = index.expand([-1 if at == dim else size for at, size in enumerate(stretched)])
    return x.gather(dim, index)


def _scatter_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    _gather_axes(args, rules)
    if isinstance(args["src"], Tensor):
        rules.require(args["src"].rank == args["x"].rank, "its source and its target differ in rank")
        for index, source in zip(args["index"].shape, args["src"].shape, strict=True):
            rules.at_most(index, source)
    # Where two positions are equal, a GPU may keep either value.
    rules.indexes(args["index"], args["x"].shape[args["dim"]], distinct_along=args["dim"])
    rules.prefer(args["index"].shape[args["dim"]], args["x"].shape[args["dim"]])
    return axes_of_x(args, rules)


def _recover_scatter(op: Op, nearby: Nearby) -> Op:
    """Give a scatter's output its true shape, since its brackets show the loop over the index."""
    out, x = op.out, op.args["x"]
    if out.logical is not None or out.shape == x.shape:
        return op
    logical = tuple(like(axis)._replace(number=-1) for axis in x.dims)
    return op._replace(outputs=(out._replace(logical=logical),))


def _scatter(args: Args, op: Op) -> Any:
    x, index, source = args["x"], args["index"].long(), as_tensor(args["src"], op.out.dtype)
    source = source.expand(index.shape) if source.dim() == 0 else source
    if "accumulate" not in args:
        return x.scatter(args["dim"], index, source)
    how = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}.get(args["accumulate"], args["accumulate"])
    return x.scatter_reduce(args["dim"], index, source, how)


def _emit_scatter(op: Op, scope: Scope) -> Call:
    args = op.args
    if "accumulate" in args:
        raise unsupported(op, "no Python frontend call makes a scatter that accumulates")
    source: Defined | Call = Defined(args["src"])
    if scope.target.api == "legacy" and not isinstance(args["src"], Tensor):
        source = ops_call("full", Vector(args["index"].shape), source, DataType(op.out.dtype))
    return ops_call("scatter", args["x"], args["index"], source, dim=args["dim"])


def _index_put_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    rules.indexes(args["index"], args["x"].shape[0])
    rules.equal(args["index"].shape[0], args["src"].shape[0])
    for a, b in zip(args["x"].shape[1:], args["src"].shape[1:], strict=True):
        rules.equal(a, b)
    return axes_of_x(args, rules)


def _emit_index_put(op: Op, scope: Scope) -> Call:
    if scope.target.api == "direct":
        raise unsupported(op, "only the legacy API has index_put_accumulate; use --api legacy")
    return ops_call("index_put_accumulate", *op.tensors)


def _embedding_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    rules.require(args["x"].rank == 2, f"the weight {args['x'].name} must have 2 axes")
    rules.indexes(args["index"], args["x"].shape[0])
    if "padding_idx" in args:
        rules.indexes(args["padding_idx"], args["x"].shape[0])
    return [*map(like, args["index"].dims), like(args["x"].dims[1])]


def _embedding(args: Args, op: Op) -> Any:
    norms = {name: args[name] for name in ("max_norm", "norm_type") if name in args}
    return torch.nn.functional.embedding(args["index"], args["x"], **norms)


def _emit_embedding(op: Op, scope: Scope) -> Call:
    options = {name: Defined(op.args[name]) for name in EMBEDDING_OPTIONS if name in op.args}
    return ops_call("embedding_fwd", op.args["index"], op.args["x"], **options)


EMBEDDING_OPTIONS = ("padding_idx", "max_norm", "norm_type", "scale_grad_by_freq", "sparse")
_EMBEDDING = "".join(f"<<,\n            {name} = ${name}>>" for name in EMBEDDING_OPTIONS)
_SCATTER = "$x, dim = $dim, src = $src, idx = $index<<, accumulate = $accumulate>> "
_indexing = partial(OpSpec, family="index", emit=_emit_indexed, traits=(Trait.RUN_BY_TORCH,))
_gathering = partial(_indexing, reference=_gather)

SPECS = (
    _indexing(
        "select",
        forms=(call_form("select", args=" $x, axis = $axis, index = $index "),),
        reference=lambda args, op: args["x"].select(args["dim"], int(args["index"])),
        samples=("fd.ops.select(x, two, 1)",),
        results=(Result(_select_axes),),
        recover=_recover_select,
        traits=(Trait.PLAIN_AXES,),
        restated=("axis",),
    ),
    _indexing(
        "index_select",
        forms=(call_form("indexSelect", "index_select", args=" $x, dim = $dim, $index "),),
        reference=lambda args, op: args["x"].index_select(args["dim"], args["index"].reshape(-1)),
        samples=("fd.ops.index_select(x, picks, 1)", "fd.ops.index_select(row, picks, 0)"),
        results=(Result(_index_select_axes),),
        reads=_index_select_reads,
        traits=(Trait.PLAIN_AXES,),
    ),
    _gathering(
        "gather",
        forms=(call_form("torchGather", "torch_gather", args=" $x, dim = $dim, $index "),),
        samples=("fd.ops.gather(x, count, 1)",),
        results=(Result(_gather_axes),),
    ),
    _gathering(
        "take_along_axis",
        forms=(call_form("takeAlongAxis", "take_along_axis", args=" $x, $index, dim = $dim "),),
        samples=("fd.ops.take_along_axis(x, count, 0)",),
        results=(Result(_take_along_axes),),
    ),
    _indexing(
        "scatter",
        forms=(call_form("scatter", args="in = " + _SCATTER), call_form("scatter/self", args="self = " + _SCATTER)),
        reference=_scatter,
        emit=_emit_scatter,
        samples=("fd.ops.scatter(x, order, y, 0)",),
        results=(Result(_scatter_axes),),
        recover=_recover_scatter,
    ),
    _indexing(
        "index_put_accumulate",
        forms=(call_form("indexPutAccumulate", args=" $x, $index, $src "),),
        reference=lambda args, op: args["x"].index_put((args["index"].reshape(-1),), args["src"], accumulate=True),
        emit=_emit_index_put,
        results=(Result(_index_put_axes),),
    ),
    _indexing(
        "embedding",
        forms=(Form(("embedding",), f"$0,\n   = %($index,\n            $x{_EMBEDDING})"),),
        reference=_embedding,
        emit=_emit_embedding,
        samples=("fd.ops.embedding_fwd(picks, x)", "fd.ops.embedding_fwd(count, x, None, quarter)"),
        results=(Result(_embedding_axes),),
        changes=lambda op: op.args["x"] if "max_norm" in op.args else None,
    ),
)
