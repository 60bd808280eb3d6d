"""A fusion's inputs: made from a seed, written as code for a script, or loaded from the user's file."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.ir import Example, dtypes
from fuseir.ir.layout import storage_size, strides_for
from fuseir.ops.calls import literal
from fuseir.ops.spec import torch, torch_dtype

_WHOLE_RANGE = (1, 10)
"""Random integers leave out 0, so that they can divide."""


class _Recipe(NamedTuple):
    """One way to fill a tensor, both as a script's code and as a function of a generator."""

    code: str
    make: Callable[[Any], Any]


def _recipe(example: Example, shape: tuple[int, ...]) -> _Recipe:
    name, data, bounds = example.dtype or "float32", example.data, example.bounds
    category, options = dtypes.category(name), f'dtype=torch.{name}, device="{example.device}"'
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
        stand_in = _recipe(example._replace(dtype="int64" if name == "uint64" else "float32"), shape)
        return stand_in._replace(code=f"{stand_in.code}.to(torch.{name})")
    if category in (dtypes.BOOL, dtypes.INTEGER):
        low, high = map(int, bounds or (_WHOLE_RANGE if category == dtypes.INTEGER else (0, 2)))
        code = f"torch.randint({low}, {high}, {shape}, {options})"
        return _Recipe(code, lambda source: torch.randint(low, high, shape, generator=source))
    wide = "float32" if dtypes.is_narrow(name) else name
    if bounds is None:
        code = f"torch.randn({shape}, {options})"
        return _Recipe(code, lambda source: torch.randn(shape, dtype=torch_dtype(wide), generator=source))
    start, end = bounds
    code = f"torch.testing.make_tensor({shape}, {options}, low={literal(start)}, high={literal(end)})"
    return _Recipe(
        code, lambda source: start + (end - start) * torch.rand(shape, dtype=torch_dtype(wide), generator=source)
    )


def _strides_to_impose(example: Example) -> tuple[int, ...] | None:
    """The strides of the view to take of flat random storage. None where the elements are spelled out."""
    return example.stride if example.data is None and example.pattern is None else None


def input_code(example: Example, is_empty: bool = False) -> str:
    """Python that makes an input. With `is_empty`, elements that would be random are left unset."""
    shape, stride = example.shape, _strides_to_impose(example)
    if shape is None:
        return literal(example.value)
    if stride is not None and is_empty and example.device != "cpu":
        return f'torch.empty_strided({shape}, {stride}, dtype=torch.{example.dtype}, device="cuda")'
    if stride is None or stride == strides_for(shape):
        return _recipe(example, shape).code
    return f"{_recipe(example, (storage_size(shape, stride),)).code}.as_strided({shape}, {stride})"


def _make_input(example: Example, generator: Any) -> Any:
    shape, stride = example.shape, _strides_to_impose(example)
    if shape is None:
        return example.value
    try:
        recipe = _recipe(example, shape if stride is None else (storage_size(shape, stride),))
        made = recipe.make(generator).to(torch_dtype(example.dtype or "float32"))
        return made if stride is None else made.as_strided(shape, stride)
    except (RuntimeError, TypeError, ValueError, IndexError, OverflowError) as failure:
        raise FuseirError("bad-inputs", f"cannot make an input of shape {list(shape)}: {failure}") from None


def make_inputs(examples: Sequence[Example], seed: int = 0) -> list[Any]:
    """CPU tensors and numbers for the examples of a sized fusion."""
    generator = torch.Generator().manual_seed(seed)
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
