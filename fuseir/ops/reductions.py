"""Reductions, Welford's variance, scans and sorting."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from fuseir.ir import Args, Axis, Const, Op, dtypes
from fuseir.ir.arithmetic import constant, product
from fuseir.ops.calls import Call, Composite, DataType, Defined, Item, Scope, Variable, ops_call, unsupported
from fuseir.ops.inference import Result, Rules, axes_of_x, like, reduced, sized
from fuseir.ops.pointwise import as_tensor
from fuseir.ops.spec import Form, Nearby, OpSpec, call_form, torch, torch_dtype, with_implied
from fuseir.ops.traits import Trait

# Each printed operator, and the one that stands for it. On booleans, `or` is the maximum.
_OPERATORS = {"add": "add", "mul": "mul", "max": "max", "fmax": "max", "min": "min", "fmin": "min"}
_OPERATORS |= {"logical_or": "max", "logical_and": "min"}


def identity(operator: str, dtype: str) -> Const:
    value = {"add": 0, "mul": 1, "max": dtypes.lowest(dtype), "min": dtypes.highest(dtype)}[operator]
    return Const(dtypes.coerce(value, dtype), dtype)


def operator_of(op: Op) -> str:
    if op.args["op"] not in _OPERATORS:
        raise unsupported(op, f"fuseir does not know the {op.kind} operator `{op.args['op']}`")
    return _OPERATORS[op.args["op"]]


def binary_kind(op: Op) -> str:
    return {"max": "maximum", "min": "minimum"}.get(operator_of(op), operator_of(op))


def starts_from_identity(op: Op) -> bool:
    """Whether it starts from its operator's identity, as the frontends always do and C++ code need not."""
    start, plain = constant(op.args["init"]), identity(operator_of(op), op.out.dtype).value
    return start == plain or (start is not None and operator_of(op) in ("max", "min") and abs(start) >= 2**31 - 1)


def _combine(result: Any, args: Args, op: Op) -> Any:
    if starts_from_identity(op):
        return result
    return getattr(torch, binary_kind(op))(result, as_tensor(args["init"], op.out.dtype))


def _emit_combined(made: Call, op: Op) -> Call:
    return made if starts_from_identity(op) else ops_call(binary_kind(op), made, op.args["init"])


def recover_dims(op: Op, nearby: Nearby) -> Op:
    """Add the `dims` that an op reduces, from the reduction axes of its output."""
    return with_implied(op, dims=tuple(dim for dim, axis in enumerate(op.out.domain) if axis.kind == "r"))


def _reduced_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    dims = {rules.position(dim, args["x"]) for dim in args["dims"]}
    return [reduced(axis) if dim in dims else like(axis) for dim, axis in enumerate(args["x"].dims)]


def _in_double(x: Any) -> Any:
    """Convert to double precision. A GPU adds in another order, so the exact result is the best stand-in."""
    return x.to(torch.complex128) if x.is_complex() else x.double() if x.is_floating_point() else x


def _reduce(args: Args, op: Op) -> Any:
    x, dims, operator = _in_double(args["x"]), args["dims"], operator_of(op)
    kept = [size for dim, size in enumerate(x.shape) if dim not in dims]
    if not x.numel():
        return as_tensor(args["init"], op.out.dtype).expand(kept)
    rows = x.movedim(dims, tuple(range(len(kept), x.dim()))).reshape([*kept, -1])
    function = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}[operator]
    return _combine(getattr(rows, function)(-1).to(torch_dtype(op.out.dtype)), args, op)


def _dims_keyword(op: Op, scope: Scope) -> dict[str, Any]:
    return {"dims" if scope.target.has("dims_keyword") else "axes": list(op.args["dims"])}


def _emit_reduction(op: Op, scope: Scope) -> Call:
    name = {"add": "sum", "mul": "prod"}.get(operator_of(op), operator_of(op))
    keywords = _dims_keyword(op, scope)
    # Left alone, the frontend would sum narrow integers in 64 bits.
    if name in ("sum", "prod") and op.out.dtype != "int64" and (dtypes.category(op.out.dtype) or 0) < dtypes.FLOATING:
        keywords["dtype"] = DataType(op.out.dtype)
    return _emit_combined(ops_call(name, op.args["x"], **keywords), op)


def _welford(args: Args, op: Op) -> Any:
    x, dims = _in_double(args["x"]), args["dims"]
    mean = x.mean(dims, keepdim=True)
    squares = ((x - mean).abs() ** 2).sum(dims)
    count = torch.full(squares.shape, math.prod(x.shape[dim] for dim in dims))
    return mean.reshape(squares.shape).to(args["x"].dtype), squares.to(args["x"].dtype), count


def _emit_welford(op: Op, scope: Scope) -> Call | Composite:
    x = op.args["x"]
    if scope.target.has("welford"):
        return ops_call("welford", x, dims=list(op.args["dims"]))
    both = Variable(ops_call("var_mean", x, **_dims_keyword(op, scope), correction=0))
    count, counts = product([x.shape[dim] for dim in op.args["dims"]]), None
    if op.outputs[2].name in scope.needed:
        counts = ops_call("full", scope.sizes(op.out.shape, "full_by_scalars"), count, DataType("int64"))
    return Composite([both], [Item(both, 1), ops_call("mul", Item(both, 0), count), counts])


def _along_dim(args: Args, rules: Rules) -> Sequence[Axis]:
    rules.position(args["dim"], args["x"])
    return axes_of_x(args, rules)


def scan_name(op: Op) -> str:
    return {"add": "cumsum", "mul": "cumprod", "max": "cummax", "min": "cummin"}[operator_of(op)]


def _scan(args: Args, op: Op) -> Any:
    result = getattr(_in_double(args["x"]), scan_name(op))(args["dim"])
    return _combine((result[0] if isinstance(result, tuple) else result).to(torch_dtype(op.out.dtype)), args, op)


def _emit_scan(op: Op, scope: Scope) -> Call:
    if scope.target.api == "legacy" and operator_of(op) != "add":
        raise unsupported(op, f"the legacy API has no {scan_name(op)}")
    return _emit_combined(ops_call(scan_name(op), op.args["x"], dim=op.args["dim"]), op)


def _topk_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    axes, dim = list(axes_of_x(args, rules)), rules.position(args["dim"], args["x"])
    rules.require(dtypes.category(args["k"].dtype) == dtypes.INTEGER, "k must be an integer")
    rules.at_most(args["k"], axes[dim].size)
    axes[dim] = sized(args["k"], "rf")
    return axes


def _emit_sorting(op: Op, scope: Scope) -> Call:
    operands = [Defined(value) for value in op.operands]
    return ops_call(op.kind, *operands, **{name: op.args[name] for name in _FLAGS[op.kind]})


_FLAGS = {"argsort": ("dim", "descending", "stable"), "topk": ("dim", "largest", "sorted")}
_WELFORD = "$0(Avg),\n$1(Var),\n$2(Count)\n = % ( $x(Avg), \n  allreduce = $allreduce )"
_REDUCES = (Trait.REDUCES, Trait.READS_ONCE, Trait.PLAIN_AXES)
_reducing = partial(OpSpec, family="reduction", recover=recover_dims, traits=_REDUCES)
_sorting = partial(OpSpec, family="sort", emit=_emit_sorting)

SPECS = (
    _reducing(
        "reduction",
        forms=(call_form("reduction", args=" $x, op = $op, initial value = $init, allreduce = $allreduce "),),
        reference=_reduce,
        emit=_emit_reduction,
        samples=(
            "fd.ops.sum(x, [1])",
            "fd.ops.sum(mask, [0, 1], True)",
            "fd.ops.prod(x, [0])",
            "fd.ops.max(cube, [0, 2])",
            "fd.ops.min(count, [1])",
            "fd.ops.var(x, [1], 1)",
        ),
        results=(Result(_reduced_axes),),
    ),
    _reducing(
        "welford",
        forms=(Form(("Welford",), _WELFORD),),
        reference=_welford,
        emit=_emit_welford,
        samples=("fd.ops.var_mean(x, [1], 1, True)", "fd.ops.welford(cube, [0, 2])[:2]"),
        results=(Result(_reduced_axes), Result(_reduced_axes), Result(_reduced_axes, lambda args: "index")),
    ),
    OpSpec(
        "scan",
        family="reduction",
        forms=(call_form("scan", args="$x,\n          dim=$dim,\n          op_type=$op,\n          init=$init"),),
        reference=_scan,
        emit=_emit_scan,
        samples=("fd.ops.cumsum(x, 1)",),
        results=(Result(_along_dim),),
        traits=(Trait.RUN_BY_TORCH, Trait.PLAIN_AXES),
    ),
    _sorting(
        "argsort",
        forms=(Form(("argsort",), "$0 = %( $x, dim = $dim, descending = $^descending, stable = $^stable )"),),
        reference=lambda args, op: args["x"].argsort(dim=args["dim"], descending=args["descending"], stable=True),
        samples=("fd.ops.argsort(x, 1, True, True)",),
        results=(Result(_along_dim, lambda args: "int64"),),
        traits=(Trait.RUN_BY_TORCH, Trait.READS_BITS, Trait.PLAIN_AXES),
    ),
    _sorting(
        "topk",
        forms=(Form(("topk",), "( $0, $1 ) = %( $x, $k, dim = $dim, largest = $^largest, sorted = $^sorted )"),),
        reference=lambda args, op: args["x"].topk(args["k"], args["dim"], args["largest"], True),
        samples=("fd.ops.topk(x, two, 1, True, True)",),
        results=(Result(_topk_axes), Result(_topk_axes, lambda args: "int64")),
        traits=(Trait.RUN_BY_TORCH, Trait.READS_BITS),
    ),
)
