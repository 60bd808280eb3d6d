"""Tensors for a fusion's inputs: made from a seed, or loaded from the user's file."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.files import write_atomically
from fuseir.ir import Example, dtypes
from fuseir.ir.layout import storage_size
from fuseir.ops.spec import torch, torch_dtype

WHOLE_RANGE = (1, 10)
"""Random integers leave out 0, so that they can divide."""


def _elements(example: Example, shape: tuple[int, ...], generator: Any) -> Any:
    name = example.dtype or "float32"
    dtype, category = torch_dtype(name), dtypes.category(name)
    if example.data is not None:
        return (
            torch.tensor(example.data, dtype=torch.float64 if category == dtypes.FLOATING else dtype)
            .to(dtype)
            .reshape(shape)
        )
    if example.pattern is not None and example.pattern[0] == "order":
        return torch.rand(shape, generator=generator).argsort(example.pattern[1]).to(dtype)
    if example.pattern is not None:
        return (torch.arange(1, shape[0] + 1) * example.pattern[1] // shape[0]).to(dtype)
    if example.bounds is not None and example.bounds[0] == example.bounds[1]:
        return torch.tensor(example.bounds[0]).to(dtype).expand(shape).clone()
    if category in (dtypes.BOOL, dtypes.INTEGER):
        low, high = example.bounds or (WHOLE_RANGE if category == dtypes.INTEGER else (0, 2))
        return torch.randint(int(low), int(high), shape, generator=generator).to(dtype)
    wide = torch.float32 if dtypes.is_narrow(name) else dtype
    if example.bounds is None:
        return torch.randn(shape, dtype=wide, generator=generator).to(dtype)
    low, high = example.bounds
    return (low + (high - low) * torch.rand(shape, dtype=wide, generator=generator)).to(dtype)


def make_inputs(examples: Sequence[Example], seed: int = 0) -> list[Any]:
    """CPU tensors and numbers for completed examples, as `sizes.solve` gives them."""
    generator = torch.Generator().manual_seed(seed)
    inputs = []
    for example in examples:
        if example.shape is None:
            inputs.append(example.value)
            continue
        try:
            if example.data is not None or example.pattern is not None or example.stride is None:
                inputs.append(_elements(example, example.shape, generator))
            else:
                flat = _elements(example, (storage_size(example.shape, example.stride),), generator)
                inputs.append(flat.as_strided(example.shape, example.stride))
        except (RuntimeError, TypeError, ValueError, IndexError, OverflowError) as failure:
            raise FuseirError("bad-inputs", f"cannot make an input of shape {list(example.shape)}: {failure}") from None
    return inputs


def flattened(inputs: Sequence[Any]) -> list[Any]:
    """A list among the inputs stands for that many scalars."""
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
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as failure:
        raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}", source=str(path)) from None
    except Exception as failure:
        message = f"torch cannot load it as plain tensors and numbers ({type(failure).__name__})"
        raise FuseirError("bad-inputs", message, source=str(path)) from None
    inputs = saved.get("inputs") if isinstance(saved, dict) else saved
    if not isinstance(inputs, list | tuple):
        raise FuseirError("bad-inputs", "it must hold a list, or a dict whose key `inputs` does", source=str(path))
    return flattened(inputs)


def save_results(path: Path, outputs: Sequence[Any], inputs_after: Sequence[Any]) -> None:
    buffer = io.BytesIO()
    torch.save({"outputs": list(outputs), "inputs_after": list(inputs_after)}, buffer)
    write_atomically(path, buffer.getvalue())
