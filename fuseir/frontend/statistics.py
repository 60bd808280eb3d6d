"""Calls that reduce, scan, sort or multiply along axes."""

from collections.abc import Callable
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.frontend.arithmetic import apply, convert
from fuseir.frontend.definition import DataType, Definition, axis_number, dtype_of, flag_of, listed, value_of
from fuseir.frontend.movement import broadcast
from fuseir.ir import Const, Tensor, dtypes
from fuseir.ir.arithmetic import product
from fuseir.ops.attention import BACKWARD_ARGS
from fuseir.ops.inference import Mismatch
from fuseir.ops.reductions import identity


def _axes(arg: Tensor, dims: Any) -> tuple[int, ...]:
    if dims is None or not arg.rank:
        return tuple(range(arg.rank))
    numbers = tuple(sorted({axis_number(dim, arg.rank) for dim in ([dims] if type(dims) is int else listed(dims))}))
    if not numbers:
        raise Mismatch("it needs an axis to reduce")
    return numbers


def _keep_dims(fd: Definition, result: Tensor, arg: Tensor, axes: tuple[int, ...], keepdim: bool) -> Any:
    return broadcast(fd, result, [dim in axes for dim in range(arg.rank)]) if keepdim else result


def _reduction(operator: str) -> Callable[..., Any]:
    def call(
        fd: Definition, arg: Tensor, dims: Any = None, keepdim: bool = False, dtype: DataType | None = None
    ) -> Any:
        if isinstance(dims, DataType):
            dims, dtype = None, dims
        x = arg
        if operator in ("add", "mul"):
            is_whole = dtypes.category(arg.dtype) in (dtypes.BOOL, dtypes.INTEGER)
            x = convert(fd, arg, dtype_of(dtype, "int64" if is_whole else arg.dtype))
        if not (axes := _axes(arg, dims)):
            return fd.add("set", x=x)
        result = fd.add("reduction", x=x, op=operator, init=identity(operator, x.dtype), allreduce=False, dims=axes)
        return _keep_dims(fd, result, arg, axes, keepdim)

    return call


_sum = _reduction("add")


def _count(fd: Definition, arg: Tensor, axes: tuple[int, ...]) -> Any:
    return convert(fd, fd.compact(product([arg.shape[dim] for dim in axes])), "float64")


def _per_degree_of_freedom(fd: Definition, squares: Tensor, count: Any, correction: int) -> Any:
    if isinstance(count, Const):
        degrees = Const(max(count.value - correction, 0.0), "float64")
    else:
        degrees = apply(fd, "sub", count, correction)
        degrees = apply(fd, "where", apply(fd, "ge", degrees, 0.0), degrees, 0.0)
    return apply(fd, "mul", squares, apply(fd, "reciprocal", degrees))


def _var(fd: Definition, arg: Tensor, dims: Any, correction: int = 1, keepdim: bool = False) -> Any:
    count = _count(fd, arg, _axes(arg, dims))
    centred = apply(fd, "sub", arg, apply(fd, "div", _sum(fd, arg, dims, True), count))
    return _per_degree_of_freedom(fd, _sum(fd, apply(fd, "mul", centred, centred), dims, keepdim), count, correction)


def _welford(fd: Definition, arg: Tensor, dims: Any) -> Any:
    return fd.add("welford", x=arg, allreduce=False, dims=_axes(arg, dims))


def _var_mean(fd: Definition, arg: Tensor, dims: Any, correction: int = 1, keepdim: bool = False) -> Any:
    if arg.dtype in dtypes.REAL_PART:
        real, imaginary = (_var_mean(fd, apply(fd, part, arg), dims, correction, keepdim) for part in ("real", "imag"))
        return apply(fd, "add", real[0], imaginary[0]), apply(fd, "complex", real[1], imaginary[1])
    if not (axes := _axes(arg, dims)):
        return _var(fd, arg, dims, correction), apply(fd, "div", arg, 1.0)
    mean, squares, _ = _welford(fd, arg, axes)
    variance = _per_degree_of_freedom(fd, squares, _count(fd, arg, axes), correction)
    return _keep_dims(fd, variance, arg, axes, keepdim), _keep_dims(fd, mean, arg, axes, keepdim)


def _batch_norm(
    fd: Definition,
    arg: Tensor,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    momentum: Any,
    eps: Any,
    training: bool,
    channels_last: bool = False,
) -> Any:
    channel = arg.rank - 1 if channels_last else 1
    axes = tuple(dim for dim in range(arg.rank) if dim != channel)
    if training or running_mean is None:
        mean, squares, _ = _welford(fd, arg, axes)
        count = _count(fd, arg, axes)
        variance = _per_degree_of_freedom(fd, squares, count, 0)
        if running_mean is not None:
            for running, now in ((running_mean, mean), (running_var, _per_degree_of_freedom(fd, squares, count, 1))):
                decayed = apply(fd, "mul", running, apply(fd, "sub", 1.0, momentum))
                blend = apply(fd, "add", decayed, apply(fd, "mul", now, momentum))
                target = _uncast(fd, running)
                fd.add_output(convert(fd, blend, target.dtype), target)
    else:
        mean, variance = running_mean, running_var
    inverse = apply(fd, "rsqrt", apply(fd, "add", variance, eps))
    result = arg
    for kind, factor in (("sub", mean), ("mul", inverse), ("mul", weight), ("add", bias)):
        if factor is not None:
            result = apply(fd, kind, result, _keep_dims(fd, factor, arg, axes, True))
    if not training and running_mean is not None:
        mean = inverse = fd.add("full", shape=(value_of(0),), fill=Const(0.0, "float32"), dtype="float32")
    return result, mean, inverse


def _uncast(fd: Definition, tensor: Tensor) -> Any:
    return next((op.args["x"] for op in fd.ops if op.kind == "cast" and op.out.name == tensor.name), tensor)


def _scan(operator: str) -> Callable[..., Any]:
    def call(fd: Definition, arg: Tensor, dim: int, init: Any = None) -> Any:
        if not arg.rank:
            return fd.add("set", x=arg)
        start = identity(operator, arg.dtype) if init is None else value_of(init)
        return fd.add("scan", x=arg, dim=axis_number(dim, arg.rank), op=operator, init=start)

    return call


def _argsort(fd: Definition, arg: Tensor, dim: int, descending: bool = False, stable: bool = False) -> Any:
    return fd.add("argsort", x=arg, dim=axis_number(dim, arg.rank), descending=bool(descending), stable=bool(stable))


def _topk(fd: Definition, arg: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = False) -> Any:
    k, dim = value_of(k), axis_number(dim, arg.rank)
    return fd.add("topk", x=arg, k=k, dim=dim, largest=bool(largest), sorted=bool(sorted))


def _present(**args: Any) -> dict[str, Any]:
    return {name: value_of(value) for name, value in args.items() if value is not None}


def _attention(fd: Definition, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **named: Any) -> Any:
    # A bias and a mask came before the scalars in January 2026.
    has_masks = len(rest) > 3 or any(isinstance(entry, Tensor) for entry in rest)
    names = ("bias", "mask", "dropout_p", "is_causal", "scale")
    if not set(named) <= set(names) or len(rest) > len(names):
        raise Mismatch(f"its options are {', '.join(names)}")
    positional = dict(zip(names if has_masks else names[2:], rest, strict=False))
    given = {"dropout_p": 0.0, **_present(**positional, **named)}
    given["is_causal"] = flag_of(given.get("is_causal"))
    return fd.add("sdpa", q=query, k=key, v=value, **_present(**{name: given.get(name) for name in names}))


def _attention_gradient(
    fd: Definition,
    grad_output: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    logsumexp: Tensor,
    dropout_p: Any = None,
    is_causal: Any = None,
    philox_seed: Any = None,
    philox_offset: Any = None,
    scale: Any = None,
) -> Any:
    tensors = grad_output, query, key, value, output, logsumexp
    options = dropout_p or 0.0, flag_of(is_causal), philox_seed, philox_offset, scale
    return fd.add("sdpa_bwd", **_present(**dict(zip(BACKWARD_ARGS, tensors + options, strict=True))))


def _grouped_mm(fd: Definition, mat1: Tensor, mat2: Tensor, offsets: Tensor, *scales: Any, **named: Any) -> Any:
    if scales or named:
        raise FuseirError("unsupported-op", "fuseir does not read block-scaled ops from a script", fd.line)
    return fd.add("grouped_mm", a=mat1, b=mat2, offsets=offsets)


CALLS: dict[str, Callable[..., Any]] = {
    "argsort": _argsort,
    "batch_norm": _batch_norm,
    "cummax": _scan("max"),
    "cummin": _scan("min"),
    "cumprod": _scan("mul"),
    "cumsum": _scan("add"),
    "grouped_mm": _grouped_mm,
    "linear": lambda fd, arg, arg2, bias=None: fd.add("linear", a=arg, b=arg2, **_present(bias=bias)),
    "matmul": lambda fd, arg, arg2: fd.add("matmul", a=arg, b=arg2),
    "max": _reduction("max"),
    "min": _reduction("min"),
    "prod": _reduction("mul"),
    "sdpfa_bwd": _attention_gradient,
    "sdpfa_fwd": _attention,
    "sum": _sum,
    "topk": _topk,
    "var": _var,
    "var_mean": _var_mean,
    "welford": _welford,
}
