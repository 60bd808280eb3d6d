"""The torch calls that scripts make their inputs with, evaluated on descriptions of tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from fuseir import limits
from fuseir.frontend.definition import DataType
from fuseir.ir import Example, dtypes
from fuseir.ir.layout import strides_for
from fuseir.read.examples import is_range, is_size

INCIDENTAL = ("low", "high", "device", "requires_grad", "generator")
"""Options that a tensor's sizes do not depend on, so it matters little if one cannot be read."""
DTYPES = {name: name for name in dtypes.DTYPES if name != "index"} | {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "int": "int32",
    "long": "int64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
_MOST_ELEMENTS_KEPT = 256


def _numbers(given: Sequence[Any], lowest: int = 0) -> tuple[int, ...]:
    sizes = tuple(given[0] if len(given) == 1 and type(given[0]) in (list, tuple) else given)
    if len(sizes) > limits.RANK or not all(is_size(size, lowest) for size in sizes):
        raise ValueError("these are not sizes")
    return sizes


def _device(given: Any) -> str:
    return "cpu" if given is None or given == "cpu" else "cuda"


def _new(shape: Sequence[Any], options: dict[str, Any], default: str = "float32", **content: Any) -> Example:
    sizes = _numbers((options["size"],) if "size" in options else shape)
    dtype = default if options.get("dtype") is None else options["dtype"].name
    if content.get("bounds") and not is_range(*content["bounds"]):
        raise ValueError("this is not a range")
    device, requires_grad = _device(options.get("device")), bool(options.get("requires_grad"))
    made = Example(sizes, strides_for(sizes), dtype, device, requires_grad, **content)
    return _in_format(made, options.get("memory_format"))


def _in_format(x: Example, memory_format: Any) -> Example:
    if "channels_last" not in str(memory_format):
        return x
    order = [0, *range(2, len(x.shape or ())), 1]
    return _permute(_contiguous(_permute(x, order)), [order.index(dim) for dim in range(len(order))])


def _random(bounds: tuple[int, int] | None) -> Callable[..., Example]:
    return lambda *shape, **options: _new(shape, options, bounds=bounds)


def _like(make: Callable[..., Example]) -> Callable[..., Example]:
    return lambda x, **options: make(x.shape, **{"dtype": DataType(x.dtype), "device": x.device, **options})


def _number_dtype(values: Sequence[Any]) -> str:
    """The dtype that torch gives a tensor of these numbers. Raises TypeError if one is no number."""
    kinds = [dtypes.of_number(value if type(value) is bool else value + 0) for value in values]
    widest = max((dtypes.DTYPES[kind].category for kind in kinds), default=dtypes.FLOATING)
    return ("bool", "int64", "float32", "complex64")[widest]


def _randint(*args: Any, **options: Any) -> Example:
    numbers = list(args) if "size" in options else list(args[:-1])
    high = options["high"] if "high" in options else numbers.pop()
    return _new(args[-1:], options, "int64", bounds=(options.get("low", numbers[0] if numbers else 0), high))


def _make_tensor(*shape: Any, low: Any = None, high: Any = None, **options: Any) -> Example:
    is_whole = dtypes.category(options["dtype"].name) in (dtypes.BOOL, dtypes.INTEGER)
    if options["dtype"].name == "bool" or (is_whole and low is None and high is None):
        return _new(shape, options)
    made = _new(shape, options, bounds=(-9 if low is None else low, 9 if high is None else high))
    if options.get("noncontiguous") and math.prod(made.shape or ()) > 1:
        return made._replace(stride=tuple(2 * step for step in made.stride or ()))
    return made


def _with_data(values: Sequence[Any], shape: Sequence[int], options: dict[str, Any]) -> Example:
    made = _new(shape, options, _number_dtype(values))
    if len(values) <= _MOST_ELEMENTS_KEPT:
        return made._replace(data=tuple(values))
    return made._replace(bounds=(min(values), max(values) + 1))


def _tensor(data: Any, **options: Any) -> Example:
    shape, values = [], [data]
    while values and type(values[0]) in (list, tuple):
        shape.append(len(values[0]))
        if math.prod(shape) > 1 << 20 or any(len(row) != shape[-1] for row in values):
            raise ValueError("the rows differ in length")
        values = [item for row in values for item in row]
    return _with_data(values, [shape], options)  # type: ignore[list-item]


def _arange(*args: Any, **options: Any) -> Example:
    start, stop, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
    count = max(math.ceil((stop - start) / step), 0)
    if count > _MOST_ELEMENTS_KEPT:
        return _new([count], options, _number_dtype(args), bounds=(min(start, stop), max(start, stop)))
    values = [start + at * step for at in range(count)]
    return _with_data(values, [count], {"dtype": DataType(_number_dtype(args)), **options})


def _view(x: Example, shape: Sequence[int], stride: Sequence[int]) -> Example:
    """A view with these sizes and strides. Its elements have moved, so only their range is still known."""
    if len(shape) != len(stride):
        raise ValueError("sizes and strides differ in length")
    bounds = x.bounds
    if x.data and not any(isinstance(value, complex) or not math.isfinite(value) for value in x.data):
        bounds = min(x.data), max(x.data) + (1 if len(set(x.data)) > 1 else 0)
    return x._replace(shape=_numbers([shape]), stride=_numbers([stride]), data=None, pattern=None, bounds=bounds)


def _as_strided(x: Example, size: Any, stride: Any, storage_offset: Any = None) -> Example:
    return _view(x, size, stride)


def _contiguous(x: Any, memory_format: Any = None) -> Any:
    return _in_format(x._replace(stride=strides_for(x.shape)), memory_format)


def _permute(x: Any, *dims: Any) -> Example:
    order = _numbers(dims, -limits.RANK)
    return _view(x, [x.shape[dim] for dim in order], [x.stride[dim] for dim in order])


def _transpose(x: Any, first: int = 0, second: int = -1) -> Example:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return _permute(x, order)


def _reshape(x: Any, *shape: Any) -> Any:
    sizes = _numbers(shape, -1)
    if x.stride != strides_for(x.shape):
        raise ValueError("whether this is a view depends on torch")
    sizes = tuple(math.prod(x.shape) // -math.prod(sizes) if size == -1 else size for size in sizes)
    if math.prod(sizes) != math.prod(x.shape):
        raise ValueError("the sizes do not fit")
    return x._replace(shape=sizes, stride=strides_for(sizes), pattern=None)


def _expand(x: Any, *shape: Any) -> Example:
    sizes = _numbers(shape, -1)
    new = len(sizes) - len(x.shape)
    axes = list(zip(sizes, (1,) * new + x.shape, (0,) * new + x.stride, strict=True))
    stride = [step if size in (-1, own) else 0 for size, own, step in axes]
    return _view(x, [own if size == -1 else size for size, own, _ in axes], stride)


def subscript(x: Any, key: Any) -> Example:
    keys = list(key) if type(key) is tuple else [key]
    spare = [slice(None)] * (len(x.shape) - sum(entry is not None and entry is not ... for entry in keys))
    at = keys.index(...) if ... in keys else len(keys)
    keys[at : at + 1] = spare
    axes, shape, stride = list(zip(x.shape, x.stride, strict=True)), [], []
    for entry in keys:
        size, step = (1, 1) if entry is None else axes.pop(0)
        if type(entry) is not int:
            taken = range(size)[entry or slice(None)]
            shape.append(len(taken))
            stride.append(step * taken.step)
    return _view(x, shape, stride)


def _to(x: Any, *args: Any, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any) -> Any:
    for arg in args:
        dtype, device = (arg, device) if isinstance(arg, DataType) else (dtype, arg)
    moved = x._replace(dtype=dtype.name if dtype else x.dtype, device=x.device if device is None else _device(device))
    if (moved.dtype, moved.device) != (x.dtype, x.device) and not _is_dense(x):
        moved = _contiguous(moved)
    return _in_format(moved, memory_format)


def _is_dense(x: Any) -> bool:
    order = sorted(range(len(x.shape)), key=lambda dim: -x.stride[dim])
    dense = strides_for([x.shape[dim] for dim in order])
    return all(x.stride[dim] == step or x.shape[dim] == 1 for dim, step in zip(order, dense, strict=True))


def overwritten(x: Any) -> Any:
    """The same tensor, with elements that are no longer known."""
    return x._replace(bounds=None, data=None, pattern=None)


def with_other_values(x: Any, *_: Any, **__: Any) -> Any:
    """The result of an elementwise call: a new tensor of the same sizes, whose elements are not known."""
    return overwritten(x if _is_dense(x) else _contiguous(x))


def is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.startswith("_")


def in_place(x: Any, method: str, /, *args: Any, **options: Any) -> Any:
    """What a method such as `t_` leaves of a tensor."""
    if method == "requires_grad_":
        return x._replace(requires_grad=bool(args[0] if args else options.get("requires_grad", True)))
    if method in ("as_strided_", "transpose_", "t_", "squeeze_", "unsqueeze_", "detach_"):
        return METHODS[method[:-1]](x, *args, **options)._replace()
    if method.startswith(("resize", "set_", "swap")):
        raise ValueError("it may have any layout now")
    return overwritten(x)


def _full(size: Any, fill_value: Any, **options: Any) -> Example:
    return _new([size], options, _number_dtype([fill_value]), bounds=(fill_value, fill_value))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "randn": _random(None),
    "empty": _random(None),
    "rand": _random((0, 1)),
    "zeros": _random((0, 0)),
    "ones": _random((1, 1)),
    "full": _full,
    "randint": _randint,
    "randperm": lambda n, **options: _new([n], options, "int64", pattern=("order", 0)),
    "make_tensor": _make_tensor,
    "tensor": _tensor,
    "scalar_tensor": lambda value, **options: _tensor(float(value), **options),
    "arange": _arange,
    "empty_strided": lambda size, stride, **options: _view(_new([size], options), size, stride),
    "as_strided": _as_strided,
    "device": lambda kind, index=None: kind if isinstance(kind, str) else "cuda",
    "Size": tuple,
    "is_available": lambda: True,
    "current_device": lambda: 0,
}
FUNCTIONS |= {f"{name}_like": _like(FUNCTIONS[name]) for name in ("randn", "empty", "rand", "zeros", "ones")}

METHODS: dict[str, Callable[..., Any]] = {
    "as_strided": _as_strided,
    "contiguous": _contiguous,
    "permute": _permute,
    "transpose": _transpose,
    "t": _transpose,
    "reshape": _reshape,
    "view": _reshape,
    "expand": _expand,
    "unsqueeze": lambda x, dim: subscript(x, (*[slice(None)] * (dim % (len(x.shape) + 1)), None)),
    "squeeze": lambda x, dim: subscript(x, (*[slice(None)] * (dim % len(x.shape)), 0)) if x.shape[dim] == 1 else x,
    "argsort": lambda x, dim=-1: _contiguous(with_other_values(x))._replace(
        dtype="int64", pattern=("order", range(len(x.shape))[dim])
    ),
    "to": _to,
    "type": _to,
    "cuda": lambda x, *_: _to(x, "cuda"),
    "cpu": lambda x: _to(x, "cpu"),
    "clone": lambda x: x._replace() if _is_dense(x) else _contiguous(x),
    "detach": lambda x: x._replace(requires_grad=False),
    "size": lambda x, dim=None: x.shape if dim is None else x.shape[dim],
    "stride": lambda x, dim=None: x.stride if dim is None else x.stride[dim],
    "dim": lambda x: len(x.shape),
    "numel": lambda x: math.prod(x.shape),
    **{name: lambda x, dtype=DataType(dtype): _to(x, dtype) for name, dtype in DTYPES.items()},  # noqa: B008
    **dict.fromkeys(("abs", "neg", "relu", "tril", "triu"), with_other_values),
}

ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "shape": lambda x: x.shape,
    "ndim": lambda x: len(x.shape),
    "dtype": lambda x: DataType(x.dtype),
    "device": lambda x: x.device,
    "is_cpu": lambda x: x.device == "cpu",
    "T": lambda x: _permute(x, list(reversed(range(len(x.shape))))),
    "mT": lambda x: _transpose(x, -2, -1),
}
