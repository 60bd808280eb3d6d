"""Calls that make tensors, reshape them or index them."""

from collections.abc import Callable, Sequence
from typing import Any

from fuseir.frontend.arithmetic import apply, convert, to_rank
from fuseir.frontend.definition import DataType, Definition, axis_number, dtype_of, flag_of, listed, sizes_of, value_of
from fuseir.ir import ONE, ZERO, Const, Expr, ScalarValue, Tensor, dtypes
from fuseir.ir.arithmetic import constant, size_op
from fuseir.ops.indexing import EMBEDDING_OPTIONS
from fuseir.ops.inference import Mismatch
from fuseir.ops.resize import zero_of
from fuseir.ops.shapes import remaining_size


def broadcast(fd: Definition, arg: Tensor, is_broadcast_dim: Sequence[bool]) -> Any:
    flags = tuple(map(bool, listed(is_broadcast_dim)))
    return fd.add("broadcast", x=arg, flags=flags) if any(flags) or len(flags) != arg.rank else arg


def _expand(fd: Definition, arg: Tensor, shape: Any) -> Any:
    sizes = sizes_of(shape)
    x = to_rank(fd, arg, len(sizes))
    expanded = tuple(own if constant(size) == -1 else size for size, own in zip(sizes, x.shape, strict=True))
    return fd.add("expand", x=x, shape=expanded)


def _broadcast_in_dim(fd: Definition, arg: Tensor, shape: Any, broadcast_dims: Sequence[int]) -> Any:
    kept = {axis_number(dim, len(shape)) for dim in listed(broadcast_dims)}
    return _expand(fd, broadcast(fd, arg, [dim not in kept for dim in range(len(listed(shape)))]), shape)


def _squeeze(
    fd: Definition,
    arg: Tensor,
    *rest: Any,
    dims: Any = None,
    original_shape: Any = None,
    squeeze_expanded: bool = False,
) -> Any:
    # Before 2024 the original shape came before the axes.
    chosen = dims if dims is not None else [entry for entry in rest if type(entry) is not bool][-1]
    numbers = {axis_number(dim, arg.rank) for dim in listed(chosen)}
    flags = tuple(dim in numbers for dim in range(arg.rank))
    return fd.add("squeeze", x=arg, flags=flags) if any(flags) else fd.add("set", x=arg)


def _reshape(fd: Definition, arg: Tensor, *rest: Any, new_shape: Any = None, original_shape: Any = None) -> Any:
    shape = sizes_of(rest[-1] if new_shape is None else new_shape)
    known = [size for size in shape if constant(size) != -1]
    if len(known) < len(shape) - 1 or any((constant(size) or 0) < 0 for size in known):
        raise Mismatch("only one size may be -1, and none may be less")
    rest_size = remaining_size(arg, known)
    resolved = tuple(fd.compact(rest_size) if constant(size) == -1 else size for size in shape)
    return fd.add("reshape", x=arg, shape=resolved)


def _permute(fd: Definition, arg: Tensor, dims: Sequence[int]) -> Any:
    if not dims:
        return fd.add("set", x=arg)
    return fd.add("permute", x=arg, dims=tuple(axis_number(dim, arg.rank) for dim in listed(dims)))


def _from_end(bound: ScalarValue, size: ScalarValue) -> ScalarValue:
    """The position that a slice bound stands for. A negative one counts from the end."""
    known = constant(bound)
    if known is not None:
        return bound if known >= 0 else size_op("maximum", ZERO, size_op("add", bound, size))
    wrapped = Expr("where", (Expr("lt", (bound, ZERO), "bool"), size_op("add", bound, size), bound), "int64")
    return size_op("maximum", ZERO, wrapped)


def _slice(
    fd: Definition,
    arg: Tensor,
    start_indices: Any,
    end_indices: Any,
    strides: Any = None,
    manual_normalization: bool = False,
) -> Any:
    steps = (ONE,) * arg.rank if strides is None else sizes_of(strides)
    if any(constant(step) != 1 for step in steps):
        raise Mismatch("nvFuser slices only with a step of 1")
    if not len(listed(start_indices)) == len(listed(end_indices)) == len(steps) == arg.rank:
        raise Mismatch(f"it needs a start and an end for each of {arg.rank} axes")
    ranges = []
    for size, start, stop in zip(arg.shape, sizes_of(start_indices), sizes_of(end_indices), strict=True):
        if not manual_normalization:
            start = _from_end(start, size)
            if stop != size:
                stop = size_op("minimum", size, _from_end(stop, size))
            if constant(start) != 0:
                stop = size_op("maximum", start, stop)
        ranges.append((fd.compact(start), fd.compact(stop), ONE))
    return fd.add("slice", x=arg, ranges=tuple(ranges))


def _pad(fd: Definition, arg: Tensor, pad_widths: Any, value: Any = None) -> Any:
    given = sizes_of(pad_widths)
    if len(given) % 2 or len(given) > 2 * arg.rank:
        raise Mismatch(f"it needs two widths for each of at most {arg.rank} axes")
    pairs = [*zip(given[::2], given[1::2], strict=True), *[(ZERO, ZERO)] * (arg.rank - len(given) // 2)]
    fill = zero_of(arg.dtype) if value is None else value_of(value)
    fill = convert(fd, fill, arg.dtype) if isinstance(fill, Const) else fill
    return fd.add("pad", x=arg, widths=tuple(width for pair in reversed(pairs) for width in pair), fill=fill)


def _cat(fd: Definition, tensors: Sequence[Tensor], dim: int = 0, manual_padding: bool = False) -> Any:
    if type(tensors) not in (list, tuple) or not tensors:
        raise Mismatch("it takes a list of tensors")
    dim = axis_number(dim, tensors[0].rank)
    if len(tensors) == 1:
        return fd.add("set", x=tensors[0])
    if manual_padding:
        return fd.add("cat", xs=tuple(tensors), dim=dim)
    before, after = [ZERO], [ZERO]
    for first, last in zip(tensors[:-1], tensors[:0:-1], strict=True):
        before.append(fd.compact(size_op("add", before[-1], first.shape[dim])))  # type: ignore[arg-type]
        after.append(fd.compact(size_op("add", last.shape[dim], after[-1])))  # type: ignore[arg-type]
    padded = []
    for x, left, right in zip(tensors, before, reversed(after), strict=True):
        widths = (ZERO,) * 2 * dim + (left, right) + (ZERO,) * 2 * (x.rank - dim - 1)
        padded.append(fd.add("pad", x=x, widths=widths, fill=zero_of(x.dtype)))
    return fd.add("cat", xs=tuple(padded), dim=dim)


def _indexing(kind: str) -> Callable[..., Any]:
    def call(fd: Definition, arg: Tensor, index: Any, dim: int) -> Any:
        dim, index = axis_number(dim, arg.rank), value_of(index)
        if kind == "index_select" and index.rank == 0:
            return broadcast(fd, fd.add("select", x=arg, index=index, dim=dim), [at == dim for at in range(arg.rank)])
        if kind == "index_select" and index.rank == 1:
            index = broadcast(fd, index, [position != dim for position in range(arg.rank)])
        return fd.add(kind, x=arg, index=index, dim=dim)

    return call


def _scatter(fd: Definition, arg: Tensor, index: Tensor, src: Any, dim: int) -> Any:
    return fd.add("scatter", x=arg, dim=axis_number(dim, arg.rank), src=value_of(src), index=index)


def _embedding(
    fd: Definition,
    arg: Tensor,
    weight: Tensor,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: Any = None,
    scale_grad_by_freq: Any = None,
    sparse: Any = None,
) -> Any:
    norm = 2.0 if norm_type is None else norm_type
    given = padding_idx, max_norm, norm, flag_of(scale_grad_by_freq), flag_of(sparse)
    options = {name: value_of(value) for name, value in zip(EMBEDDING_OPTIONS, given, strict=True) if value is not None}
    return fd.add("embedding", index=arg, x=weight, **options)


def _full(fd: Definition, shape: Any, fill_value: Any, dtype: DataType) -> Any:
    name = dtype_of(dtype, "float32")
    return fd.add("full", shape=sizes_of(shape), fill=convert(fd, value_of(fill_value), name), dtype=name)


def _iota(fd: Definition, length: Any, start: Any = None, step: Any = None, dtype: DataType | None = None) -> Any:
    name = dtype_of(dtype, "int64")
    first = convert(fd, value_of(0 if start is None else start), name)
    stride = convert(fd, value_of(1 if step is None else step), name)
    return fd.add("iota", length=sizes_of([length])[0], start=first, step=stride, dtype=name)


def _triu(fd: Definition, arg: Tensor, diagonal: int = 0) -> Any:
    rows = broadcast(fd, _iota(fd, arg.shape[-2], dtype=DataType("index")), [False, True])
    columns = broadcast(fd, _iota(fd, arg.shape[-1], -diagonal, dtype=DataType("index")), [True, False])
    return apply(fd, "where", apply(fd, "le", rows, columns), arg, zero_of(arg.dtype))


def _random(standard: str, general: str) -> Callable[..., Any]:
    """The call for a distribution with two parameters. Where they are 0 and 1, it makes an op of the standard kind."""

    def call(
        fd: Definition, a: Any, b: Any, shape: Any, *rest: Any, seed: Any = None, offset: Any = None, dtype: Any = None
    ) -> Any:
        # The dtype came before the seed in 2023, and after it since.
        dtype = dtype or next((entry for entry in rest if isinstance(entry, DataType)), None)
        state = [entry for entry in (*rest, seed, offset) if entry is not None and not isinstance(entry, DataType)]
        a, b = value_of(a), value_of(b)
        args = {} if (constant(a), constant(b)) == (0, 1) else {"a": a, "b": b}
        seeded = dict(zip(("seed", "offset"), map(value_of, state), strict=False))
        name = dtype_of(dtype, "float32")
        if dtypes.category(name) != dtypes.FLOATING:
            raise Mismatch("random numbers need a floating dtype")
        return fd.add(general if args else standard, shape=sizes_of(shape), **args, dtype=name, **seeded)

    return call


def _like(sample: Callable[..., Any]) -> Callable[..., Any]:
    return lambda fd, arg, seed=None, offset=None: sample(fd, 0, 1, arg.shape, seed, offset, DataType(arg.dtype))


_uniform, _normal = _random("uniform", "uniform_range"), _random("normal", "normal_general")


CALLS: dict[str, Callable[..., Any]] = {
    **{kind: _indexing(kind) for kind in ("gather", "index_select", "select", "take_along_axis")},
    "at": lambda fd, arg, index: listed(arg)[index],
    "broadcast": broadcast,
    "broadcast_in_dim": _broadcast_in_dim,
    "cat": _cat,
    "embedding_fwd": _embedding,
    "expand": _expand,
    "full": _full,
    "index_put_accumulate": lambda fd, acc, index, value: fd.add("index_put_accumulate", x=acc, index=index, src=value),
    "iota": _iota,
    "normal": _normal,
    "pad": _pad,
    "permute": _permute,
    "rand_like": _like(_uniform),
    "randn_like": _like(_normal),
    "reshape": _reshape,
    "scatter": _scatter,
    "shape": lambda fd, arg: list(arg.shape),
    "size": lambda fd, arg, dim: arg.shape[axis_number(dim, arg.rank)],
    "slice": _slice,
    "squeeze": _squeeze,
    "stride_order": lambda fd, arg, stride_order: fd.add(
        "set", x=arg, **{"stride_order": tuple(listed(stride_order))} if stride_order else {}
    ),
    "tensor_sizes": lambda fd, arg: list(arg.shape),
    "triu": _triu,
    "uniform": _uniform,
    "view": _reshape,
}
