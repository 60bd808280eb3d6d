"""The ATen calls that make a test's input tensors, with the sizes, strides and elements that `fuseir run` tries."""

from collections.abc import Sequence
from typing import Any

from fuseir.analysis.reference.inputs import SCALE_BYTES, WHOLE_RANGE
from fuseir.analysis.replay import gpu_number
from fuseir.emit.cpp.syntax import aten_type, literal, numbers, options_for, typed_literal
from fuseir.ir import Example, dtypes
from fuseir.ir.layout import storage_size, strides_for

MOST_SPELLED = 10_000
"""Elements of all the inputs together. A test in nvFuser's tree has no file to load more from."""
_HOLDERS = {dtypes.FLOATING: ("double", "float64"), dtypes.COMPLEX: ("c10::complex<double>", "complex128")}
"""What the elements that a script spells out are written as. Other categories are written as integers."""


def spelled_out(examples: Sequence[Example], tensors: Sequence[Any]) -> list[Example] | None:
    """The examples with the elements of the user's own tensors, or None if those cannot be written."""
    pairs = list(zip(examples, tensors, strict=True))
    held = [(example, x) for example, x in pairs if example.shape is not None]
    if sum(x.numel() for _, x in held) > MOST_SPELLED or any(one.dtype in dtypes.UNPACKED for one, _ in held):
        return None
    return [one if one.shape is None else one._replace(data=tuple(x.flatten().tolist())) for one, x in pairs]


def _options(example: Example, gpu: int) -> str:
    options, own = options_for(example.dtype or "float32"), gpu_number(example.device) or 0
    if example.device == "cpu":
        return f"{options}.device(at::kCPU)"
    return options if own == gpu else f"{options}.device(at::kCUDA, {own})"


def _drawn(example: Example, sizes: str, gpu: int, on_host: bool) -> str:
    """Random elements. On the host they are those of `make_inputs`, so each is drawn in the same dtype as there."""
    dtype, bounds = example.dtype or "float32", example.bounds
    category = dtypes.category(dtype) or 0
    wide = "int64" if category < dtypes.FLOATING else "float32" if dtypes.is_narrow(dtype) else dtype
    options = aten_type(wide) if on_host else _options(example._replace(dtype=wide), gpu)
    arguments = sizes if options == aten_type("float32") else f"{sizes}, {options}"
    if category < dtypes.FLOATING:
        low, high = map(int, bounds or (WHOLE_RANGE if category == dtypes.INTEGER else (0, 2)))
        text = f"at::randint({literal(low)}, {literal(min(high, dtypes.highest('int64')))}, {arguments})"
    elif bounds is None:
        text = f"at::randn({arguments})"
    else:
        start, end = map(float, bounds)
        text = f"at::rand({arguments}).mul_({literal(end - start)}).add_({literal(start)})"
    return f"{text}.to({_options(example, gpu)})" if on_host or wide != dtype else text


def _filled(example: Example, shape: tuple[int, ...], gpu: int, on_host: bool) -> str:
    """A dense tensor of some shape, with the example's dtype and kind of elements."""
    dtype, data, bounds = example.dtype or "float32", example.data, example.bounds
    sizes, options = numbers(shape), _options(example, gpu)
    if dtype in dtypes.UNPACKED or (dtype == "float8_e8m0fnu" and data is None and bounds is None):
        raw = SCALE_BYTES if dtype == "float8_e8m0fnu" else (0, 0) if bounds == (0, 0) else (0, 256)
        as_bytes = Example(dtype="uint8", device=example.device, bounds=raw)
        return f"{_filled(as_bytes, shape, gpu, on_host)}.view({aten_type(dtype)})"
    if data is not None:
        element, holder = _HOLDERS.get(dtypes.category(dtype) or 0, ("int64_t", "int64"))
        listed = f"std::vector<{element}>{numbers(dtypes.coerce(value, holder) for value in data)}"
        return f"at::tensor({listed}, {aten_type(holder)}).to({options}).reshape({sizes})"
    if example.pattern is not None:
        pattern, number = example.pattern
        if pattern == "order":
            return f"at::rand({sizes}).argsort({typed_literal(number)}).to({options})"
        return f"at::arange(1, {shape[0] + 1}).mul({literal(number)}).floor_divide({shape[0]}).to({options})"
    if bounds is not None and bounds[0] == bounds[1]:
        return f"at::full({sizes}, {literal(bounds[0])}, {options})"
    return _drawn(example, sizes, gpu, on_host)


def tensor_code(example: Example, gpu: int, on_host: bool) -> str:
    """The expression that makes an input tensor. `gpu` is the number of the GPU that `options` names."""
    shape, stride = example.shape or (), example.stride
    if stride is None or stride == strides_for(shape):
        return _filled(example, shape, gpu, on_host)
    view = f".as_strided({numbers(shape)}, {numbers(stride)})"
    if example.data is None and example.pattern is None:
        return _filled(example, (storage_size(shape, stride),), gpu, on_host) + view
    # Of an expanded axis only the first element is stored.
    stored = [size if step else min(size, 1) for size, step in zip(shape, stride, strict=True)]
    firsts = "".join(f".slice({dim}, 0, 1)" for dim, step in enumerate(stride) if not step)
    storage = f"at::empty_strided({numbers(stored)}, {numbers(stride)}, {_options(example, gpu)})"
    return f"{storage}.copy_({_filled(example, shape, gpu, on_host)}{firsts}){view}"
