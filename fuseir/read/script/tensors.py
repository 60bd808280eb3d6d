"""The torch calls that scripts make their inputs with, evaluated on descriptions of tensors.

Each takes only the arguments that it models. Any other raises, and the result is then unknown.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuseir.ir import Example, dtypes
from fuseir.read.examples import is_range
from fuseir.read.script import strides
from fuseir.read.script.data import LONGEST, number, numbers
from fuseir.read.script.objects import Imported, TorchDtype
from fuseir.read.script.strides import Window, sizes

DTYPES = {name: name for name in dtypes.DTYPES if name not in ("index", "float4_e2m1fn")} | {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
_MOST_ELEMENTS_KEPT = 256


class Inexact(NamedTuple):
    """A tensor whose sizes, strides and dtype are right, and whose elements cannot be described."""

    example: Example
    was_drawn: bool = False
    """The elements were random, only in another way."""


Made = Example | Inexact


def window(x: Example) -> Window:
    return Window(x.shape or (), x.stride or ())


def laid_out(x: Example, layout: Window) -> Example:
    return x._replace(shape=layout.shape, stride=layout.stride)


def without_values(x: Example) -> Inexact:
    return Inexact(x._replace(bounds=None, data=None, pattern=None))


def _within_range(x: Example) -> Made:
    """The same tensor after its elements have moved in a way that is not followed, so only their range is known."""
    if x.data and not any(isinstance(value, complex) or not math.isfinite(value) for value in x.data):
        low, high = min(x.data), max(x.data)
        made = x._replace(data=None, bounds=(low, high + (low != high)))
        return made if low == high else Inexact(made)
    if x.pattern:
        return Inexact(x._replace(pattern=None))
    return without_values(x) if x.data else x


def viewed(x: Example, view: Callable[[Window], Window]) -> Made:
    made = laid_out(x, view(window(x)))
    if x.data is not None and max(made.shape or (), default=0) * math.prod(made.shape or ()) <= _MOST_ELEMENTS_KEPT**2:
        data = tuple(x.data[at] for at in view(strides.contiguous(x.shape or ())).positions())
        if len(data) <= _MOST_ELEMENTS_KEPT and max(made.shape or (0,)) <= _MOST_ELEMENTS_KEPT:
            return made._replace(data=data)
    return _within_range(made)


def as_strided(x: Example, size: Any, stride: Any, storage_offset: Any = None) -> Made:
    if len(size) != len(stride):
        raise ValueError("sizes and strides differ in length")
    return _within_range(laid_out(x, Window(sizes([size]), sizes([stride]))))


def in_format(x: Example, memory_format: Any) -> Window:
    """The layout of a new tensor like this one."""
    shape = x.shape or ()
    if memory_format in (None, Imported("torch.preserve_format")):
        return strides.dense_like(window(x))
    if memory_format == Imported("torch.contiguous_format"):
        return strides.contiguous(shape)
    if memory_format == Imported({4: "torch.channels_last", 5: "torch.channels_last_3d"}[len(shape)]):
        return strides.channels_last(shape)
    raise ValueError("this is not a memory format")


def _category(x: Example) -> int:
    return dtypes.DTYPES[x.dtype or ""].category


def _is_constant(x: Example) -> bool:
    return x.bounds is not None and x.bounds[0] == x.bounds[1]


def converted(x: Example, dtype: str) -> Made:
    """The tensor with its elements cast, in the same layout."""
    made = x._replace(dtype=dtype)
    made = made._replace(requires_grad=bool(x.requires_grad) and _category(made) >= dtypes.FLOATING)
    if x.data is not None and dtypes.is_narrow(x.dtype or "") and x.dtype != dtype:
        return Inexact(made)  # They were rounded on the way.
    if x.data is not None:
        return made._replace(data=tuple(dtypes.coerce(value, dtype) for value in x.data))
    if x.bounds and _is_constant(x):
        return made._replace(bounds=(dtypes.coerce(x.bounds[0], dtype),) * 2)
    if _category(made) == _category(x):
        return made
    return Inexact(made._replace(pattern=None)) if _category(made) != dtypes.BOOL else without_values(made)


def reinterpreted(x: Example, dtype: str) -> Made:
    """`view(dtype)`, which keeps the bytes."""
    old, new = (dtypes.DTYPES[name].bits for name in (x.dtype or "", dtype))
    if old != new:
        shape, stride = window(x)[:2]
        if stride[-1] != 1 or any(count * old % new for count in (shape[-1], *stride[:-1])):
            raise ValueError("the last axis cannot be cut that way")
        scaled = tuple(step * old // new for step in stride[:-1])
        x = laid_out(x, Window((*shape[:-1], shape[-1] * old // new), (*scaled, 1)))
    return x if dtype == x.dtype else without_values(x._replace(dtype=dtype, requires_grad=False))


def filled(x: Example, value: Any) -> Example:
    return without_values(x).example._replace(bounds=(dtypes.coerce(number(value), x.dtype or ""),) * 2)


def uniform(x: Example, low: Any = 0, high: Any = 1) -> Example:
    if not is_range(*numbers([low, high])):
        raise ValueError("this is not a range")
    return without_values(x).example._replace(bounds=(low, high))


def mapped(x: Example, function: Callable[[Any], Any], is_linear: bool = False) -> Made:
    """The tensor after an elementwise function that keeps its dtype."""
    dtype = x.dtype or ""
    if x.data is not None and not dtypes.is_narrow(dtype):
        return x._replace(data=tuple(dtypes.coerce(function(value), dtype) for value in x.data))
    if x.bounds and _is_constant(x):
        return filled(x, function(x.bounds[0]))
    if x.bounds and is_linear and _category(x) == dtypes.FLOATING:
        return uniform(x, *sorted(map(function, x.bounds)))
    if x.bounds and is_linear and function(1) - function(0) == 1:
        return uniform(x, *map(function, x.bounds)) if not x.pattern else without_values(x)
    return without_values(x)


def with_number(x: Example, function: Callable[[Any, Any], Any], operand: Any, is_reversed: bool = False) -> Made:
    """The tensor after arithmetic with a Python number that does not promote it."""
    is_whole = _category(x) == dtypes.INTEGER and type(operand) is int and function is not operator.truediv
    if type(number(operand)) is complex or not (is_whole or _category(x) == dtypes.FLOATING):
        raise TypeError("the result may have another dtype")
    if function not in (operator.add, operator.sub, operator.mul, operator.truediv):
        return without_values(x)
    if is_reversed:
        return mapped(x, lambda value: function(operand, value), function is not operator.truediv)
    return mapped(x, lambda value: function(value, operand), is_linear=True)


def _new(shape: Sequence[Any], dtype: str, size: Any = None) -> Example:
    layout = strides.contiguous(sizes(shape if size is None else [size, *shape]))
    return Example(layout.shape, layout.stride, dtype)


def _number_dtype(values: Sequence[Any], default: str) -> str:
    """The dtype that torch gives a tensor of these numbers."""
    kinds = {dtypes.DTYPES[dtypes.of_number(number(value))].category for value in values}
    complex_default = "complex128" if default == "float64" else "complex64"
    return ("bool", "int64", default, complex_default)[max(kinds, default=dtypes.FLOATING)]


def _with_data(values: Sequence[Any], shape: Sequence[int], dtype: str) -> Made:
    made = _new([shape], dtype)._replace(data=tuple(dtypes.coerce(number(value), dtype) for value in values))
    return made if len(values) <= _MOST_ELEMENTS_KEPT else _within_range(made)


def _tensor(data: Any, *, dtype: str | None, default: str) -> Made:
    shape, values = [], [data]
    while values and type(values[0]) in (list, tuple, range):
        shape.append(len(values[0]))
        if math.prod(shape) > LONGEST or any(
            type(row) not in (list, tuple, range) or len(row) != shape[-1] for row in values
        ):
            raise ValueError("the rows differ in length")
        values = [item for row in values for item in row]
    return _with_data(values, shape, dtype or _number_dtype(values, default))


def _arange(*args: Any, dtype: str | None, default: str, step: Any = 1) -> Made:
    start, stop, step = numbers((0, *args, step) if len(args) == 1 else (*args, step) if len(args) == 2 else args)
    count = max(math.ceil((stop - start) / step), 0)
    dtype = dtype or _number_dtype([start, stop, step], default)
    if count > _MOST_ELEMENTS_KEPT:
        return Inexact(uniform(_new([count], dtype), min(start, stop), max(start, stop)))
    return _with_data([start + at * step for at in range(count)], [count], dtype)


def _randint(*args: Any, dtype: str | None, default: str, **named: Any) -> Made:
    order = [name for name in ("low", "high", "size") if name not in named]
    given = dict(zip(order[len(order) - len(args) :], args, strict=True)) | named
    if given.keys() - {"low"} != {"high", "size"} or given.get("low", 0) >= given["high"]:
        raise TypeError("these are not its arguments")
    made = uniform(_new([given["size"]], dtype or "int64"), given.get("low", 0), given["high"])
    return made if _category(made) <= dtypes.INTEGER else Inexact(made, was_drawn=True)


def _make_tensor(
    *shape: Any, dtype: str, default: str, low: Any = None, high: Any = None, noncontiguous: bool = False
) -> Example:
    made = _new(shape, dtype)
    if _category(made) > dtypes.INTEGER or (_category(made) == dtypes.INTEGER and (low, high) != (None, None)):
        made = uniform(made, -9 if low is None else low, 9 if high is None else high)
    if noncontiguous and math.prod(made.shape or ()) > 1:
        return made._replace(stride=tuple(2 * step for step in made.stride or ()))
    return made


def _sized(fill: Callable[[Example], Example]) -> Callable[..., Made]:
    return lambda *shape, dtype, default, size=None: fill(_new(shape, dtype or default, size))


FILLS: dict[str, Callable[[Example], Example]] = {
    "randn": lambda x: without_values(x).example,
    "empty": lambda x: without_values(x).example,
    "rand": uniform,
    "zeros": lambda x: filled(x, 0),
    "ones": lambda x: filled(x, 1),
}
FACTORIES: dict[str, Callable[..., Made]] = {
    **{name: _sized(fill) for name, fill in FILLS.items()},
    "full": lambda size, fill_value, *, dtype, default: filled(
        _new([size], dtype or _number_dtype([fill_value], default)), fill_value
    ),
    "randint": _randint,
    "randperm": lambda n, *, dtype, default: _new([n], dtype or "int64")._replace(pattern=("order", 0)),
    "make_tensor": _make_tensor,
    "tensor": _tensor,
    "scalar_tensor": lambda s, *, dtype, default: _with_data([s], [], dtype or default),
    "arange": _arange,
    "empty_strided": lambda size, stride, *, dtype, default: as_strided(_new([size], dtype or default), size, stride),
}
"""Each is given `dtype`, which may be None, and the `default` one for floats."""


def _argsort(x: Example, dim: int = -1) -> Made:
    made = without_values(x).example._replace(dtype="int64", requires_grad=False)
    made = made._replace(pattern=("order", range(len(x.shape or ()))[dim]))
    return Inexact(made) if x.data or x.pattern or _is_constant(x) else made


def _clone(x: Example, *, memory_format: Any = None) -> Example:
    return laid_out(x, in_format(x, memory_format))


def _along(values: Any, dim: int | None = None) -> Any:
    return values if dim is None else values[dim]


def _stride(x: Any, dim: int | None = None) -> Any:
    if dim is not None and x.shape[dim] == 1 and x.stride != strides.contiguous(x.shape).stride:
        raise ValueError("an axis of size 1 may have any stride")
    return _along(x.stride, dim)


def _triangle(x: Example, diagonal: int = 0) -> Made:
    return without_values(x)


def _if_contiguous(function: Callable[..., Made]) -> Callable[..., Made]:
    def call(x: Example, *args: Any, **options: Any) -> Made:
        if not strides.is_laid_out_as(window(x), strides.contiguous(x.shape or ())):
            raise ValueError("the layout of the result depends on torch")
        return function(x, *args, **options)

    return call


COPIES: dict[str, Callable[..., Made]] = {
    "clone": _clone,
    "abs": lambda x: mapped(laid_out(x, in_format(x, None))._replace(dtype=_real(x)), abs),
    "neg": lambda x: mapped(laid_out(x, in_format(x, None)), operator.neg, is_linear=True),
    "relu": lambda x: mapped(laid_out(x, in_format(x, None)), lambda value: max(value, 0)),
    "argsort": _if_contiguous(_argsort),
    **dict.fromkeys(("tril", "triu"), _if_contiguous(_triangle)),
}
"""The methods that give a tensor with a storage of its own."""


def _real(x: Example) -> str | None:
    return dtypes.REAL_PART.get(x.dtype or "", x.dtype)


def _copy(x: Example, source: Example) -> Made:
    if not isinstance(source, Example) or source.shape != x.shape:
        raise TypeError("this copy is not modelled")
    return converted(
        x._replace(dtype=source.dtype, bounds=source.bounds, data=source.data, pattern=source.pattern), x.dtype or ""
    )


WRITES: dict[str, Callable[..., Made]] = {
    "zero_": FILLS["zeros"],
    "fill_": filled,
    "uniform_": uniform,
    "normal_": FILLS["randn"],
    "add_": lambda x, other: with_number(x, operator.add, other),
    "sub_": lambda x, other: with_number(x, operator.sub, other),
    "mul_": lambda x, other: with_number(x, operator.mul, other),
    "div_": lambda x, other: with_number(x, operator.truediv, other),
    "copy_": _copy,
}
"""The methods that change a tensor's elements in a way that can be described."""

FACTS: dict[str, Callable[..., Any]] = {
    "size": lambda x, *dim, **named: _along(x.shape, *dim, **named),
    "stride": _stride,
    "dim": lambda x: len(x.shape),
    "numel": lambda x: math.prod(x.shape),
    "is_contiguous": lambda x: strides.is_laid_out_as(window(x), strides.contiguous(x.shape)),
    "is_floating_point": lambda x: _category(x) == dtypes.FLOATING,
}
ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "shape": lambda x: x.shape,
    "ndim": lambda x: len(x.shape),
    "dtype": lambda x: TorchDtype(x.dtype),
    "is_cpu": lambda x: x.device == "cpu",
    "is_cuda": lambda x: x.device != "cpu",
}
