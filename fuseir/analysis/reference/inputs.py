"""A fusion's inputs: made from a seed, written as code for a script, or loaded from the user's file."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.ir import Example, dtypes
from fuseir.ir.layout import storage_size, strides_for
from fuseir.ops.calls import literal
from fuseir.ops.spec import torch, torch_dtype, working_device

WHOLE_RANGE = (1, 10)
"""Random integers leave out 0, so that they can divide."""
SCALE_BYTES = (124, 130)
"""The exponents of the powers of two from 1/8 to 4."""


class _Recipe(NamedTuple):
    """One way to fill a tensor, both as a script's code and as a function of a generator."""

    code: str
    make: Callable[[Any], Any]


def _from_bytes(example: Example, shape: tuple[int, ...], on_host: bool) -> _Recipe:
    """For packed fp4, to which torch converts nothing, and for scales that have neither a sign nor a zero."""
    name = example.dtype or ""
    bounds = SCALE_BYTES if name == "float8_e8m0fnu" else (0, 0) if example.bounds == (0, 0) else (0, 256)
    raw = _recipe(Example(dtype="uint8", device=example.device, bounds=bounds), shape, on_host)
    return _Recipe(
        f"{raw.code}.view(torch.{name})", lambda source: raw.make(source).to(torch.uint8).view(torch_dtype(name))
    )


def _recipe(example: Example, shape: tuple[int, ...], on_host: bool) -> _Recipe:
    name, data, bounds = example.dtype or "float32", example.data, example.bounds
    category, options = dtypes.category(name), f'dtype=torch.{name}, device="{example.device}"'
    if name == "float4_e2m1fn_x2" or (name == "float8_e8m0fnu" and data is None and bounds is None):
        return _from_bytes(example, shape, on_host)
    if data is not None:
        exact = "float64" if category == dtypes.FLOATING else name
        code = f"torch.tensor([{', '.join(map(literal, data))}], {options}).reshape({shape})"
        return _Recipe(code, lambda _: torch.tensor(data, dtype=torch_dtype(exact)).reshape(shape))
    if example.pattern is not None:
        pattern, number = example.pattern
        if pattern == "order":
            code = f"torch.rand({shape}).argsort({number:d}).to({options})"
            return _Recipe(code, lambda source: torch.rand(shape, generator=source).argsort(number))
        code = f"(torch.arange(1, {shape[0] + 1}) * {number:d} // {shape[0]}).to({options})"
        return _Recipe(code, lambda _: torch.arange(1, shape[0] + 1) * number // shape[0])
    if bounds is not None and bounds[0] == bounds[1]:
        code = f"torch.full({shape}, {literal(bounds[0])}, {options})"
        return _Recipe(code, lambda _: torch.tensor(bounds[0]).expand(shape).clone())
    if name == "uint64" or (category == dtypes.FLOATING and dtypes.DTYPES[name].bits < 16):
        # torch has no generator for these.
        stand_in = _recipe(example._replace(dtype="int64" if name == "uint64" else "float32"), shape, on_host)
        return stand_in._replace(code=f"{stand_in.code}.to(torch.{name})")
    if category in (dtypes.BOOL, dtypes.INTEGER):
        low, high = map(int, bounds or (WHOLE_RANGE if category == dtypes.INTEGER else (0, 2)))
        code = f"torch.randint({low}, {high}, {shape}{').to(' if on_host else ', '}{options})"
        return _Recipe(code, lambda source: torch.randint(low, high, shape, generator=source))
    wide = "float32" if dtypes.is_narrow(name) else name
    drawn = f"{shape}" if wide == "float32" else f"{shape}, dtype=torch.{wide}"
    if bounds is None:
        code = f"torch.randn({drawn}).to({options})" if on_host else f"torch.randn({shape}, {options})"
        return _Recipe(code, lambda source: torch.randn(shape, dtype=torch_dtype(wide), generator=source))
    start, end = bounds
    code = f"torch.testing.make_tensor({shape}, {options}, low={literal(start)}, high={literal(end)})"
    if on_host:
        code = f"({literal(start)} + {literal(end - start)} * torch.rand({drawn})).to({options})"
    return _Recipe(
        code, lambda source: start + (end - start) * torch.rand(shape, dtype=torch_dtype(wide), generator=source)
    )


def _restrided(recipe: _Recipe, example: Example, shape: tuple[int, ...], stride: tuple[int, ...]) -> _Recipe:
    """The same elements in other strides. Of an expanded axis only the first is stored."""
    stored = tuple(size if step else min(size, 1) for size, step in zip(shape, stride, strict=True))
    options = f'dtype=torch.{example.dtype}, device="{example.device}"'
    if stored == shape:
        code = f"torch.empty_strided({shape}, {stride}, {options}).copy_({recipe.code})"
    else:
        part = f"{recipe.code}[{', '.join(':' if step else ':1' for step in stride)}]"
        code = f"torch.empty_strided({stored}, {stride}, {options}).copy_({part}).as_strided({shape}, {stride})"

    def make(source: Any) -> Any:
        storage = torch.empty_strided(stored, stride, dtype=torch_dtype(example.dtype or "float32"))
        return storage.copy_(recipe.make(source)[tuple(map(slice, stored))]).as_strided(shape, stride)

    return _Recipe(code, make)


def _strided_recipe(example: Example, shape: tuple[int, ...], on_host: bool = False) -> _Recipe:
    """As `_recipe`, and with the example's dtype and strides."""
    stride = example.stride
    is_dense = stride is None or stride == strides_for(shape)
    is_spelled_out = example.data is not None or example.pattern is not None
    if stride is not None and is_spelled_out and not is_dense:
        return _restrided(_recipe(example, shape, on_host), example, shape, stride)
    flat = None if stride is None or is_spelled_out else _recipe(example, (storage_size(shape, stride),), on_host)
    whole = _recipe(example, shape, on_host)

    def make(source: Any) -> Any:
        made = (flat or whole).make(source).to(torch_dtype(example.dtype or "float32"))
        return made if flat is None else made.as_strided(shape, stride)

    return _Recipe(whole.code if flat is None or is_dense else f"{flat.code}.as_strided({shape}, {stride})", make)


def input_code(example: Example, is_empty: bool = False, on_host: bool = False) -> str:
    """Python that makes an input. With `is_empty`, elements that would be random are left unset.

    With `on_host` they are drawn on the CPU, and after `torch.manual_seed` are those that `make_inputs` gives.
    """
    shape, stride = example.shape, example.stride
    if shape is None:
        return literal(example.value)
    is_random = example.data is None and example.pattern is None
    if stride is not None and is_random and is_empty and example.device != "cpu":
        return f'torch.empty_strided({shape}, {stride}, dtype=torch.{example.dtype}, device="{example.device}")'
    return _strided_recipe(example, shape, on_host).code


def _make_input(example: Example, generator: Any) -> Any:
    if (shape := example.shape) is None:
        return example.value
    try:
        return _strided_recipe(example, shape).make(generator)
    except (RuntimeError, TypeError, ValueError, IndexError, OverflowError) as failure:
        raise FuseirError("bad-inputs", f"cannot make an input of shape {list(shape)}: {failure}") from None


def make_inputs(examples: Sequence[Example], seed: int = 0) -> list[Any]:
    """Tensors and numbers for the examples of a sized fusion."""
    generator = torch.Generator(working_device()).manual_seed(seed)
    return [_make_input(example, generator) for example in examples]


def flattened(inputs: Sequence[Any]) -> list[Any]:
    """The inputs, with each list among them replaced by its scalars."""
    return [item for entry in inputs for item in (entry if isinstance(entry, list | tuple) else (entry,))]


def describe(inputs: Sequence[Any]) -> tuple[Example, ...]:
    examples = []
    for at, value in enumerate(flattened(inputs)):
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            dtype = str(value.dtype).removeprefix("torch.")
            examples.append(
                Example(tuple(value.shape), tuple(value.stride()), dtype, value.device.type, value.requires_grad)
            )
        elif isinstance(value, int | float | complex):
            examples.append(Example(value=value))
        else:
            raise FuseirError("bad-inputs", f"input {at} is a {type(value).__name__}, not a dense tensor or a number")
    return tuple(examples)


def load_inputs(path: Path) -> list[Any]:
    """Read a `.pt` file. Its tensors come back on the CPU, and no code in it is run."""
    try:
        held = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as failure:
        raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None
    except Exception as failure:
        message = f"torch cannot load it as plain tensors and numbers ({type(failure).__name__})"
        raise FuseirError("bad-inputs", message) from None
    inputs = held.get("inputs") if isinstance(held, dict) else held
    if not isinstance(inputs, list | tuple):
        raise FuseirError("bad-inputs", "it must hold a list, or a dict whose key `inputs` does")
    return flattened(inputs)


def saved(values: Any) -> bytes:
    """Tensors and numbers, in lists or dicts, as the content of a `.pt` file."""
    buffer = io.BytesIO()
    torch.save(values, buffer)
    return buffer.getvalue()


def restored(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
