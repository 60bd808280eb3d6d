"""With `--sanitize`: makes it a fault for a fusion to return elements that nothing has written."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from .memory import CPU, span, storage_at
from .precision import tensors_in
from .runtime import fault, library


def install(module: Any) -> None:
    definition = module.FusionDefinition
    for method in ("execute", "manual_execute"):
        if hasattr(definition, method):
            setattr(definition, method, _checked(getattr(definition, method)))


def _checked(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def execute(self: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(self, inputs, *arguments, **keywords)
        # What an input holds is the caller's affair, also where an output is a view of it.
        given = {tensor.untyped_storage().data_ptr() for tensor in tensors_in(inputs) if _is_plain(tensor)}
        for number, output in enumerate(result[0] if isinstance(result, tuple) else result):
            is_own = _is_plain(output) and output.untyped_storage().data_ptr() not in given
            if is_own and (gaps := unwritten(output)):
                kind = f"{str(output.dtype).removeprefix('torch.')} {list(output.shape)}"
                fault("unwritten output", f"output {number} ({kind}): {gaps}")
        return result

    return execute


def _is_plain(value: Any) -> bool:
    """Whether it is a CUDA tensor with memory of its own, as a fake or a distributed one is not."""
    return type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_cuda and value.numel() > 0


def unwritten(tensor: Any) -> str | None:
    """Which of a tensor's elements have a byte that was never written, in words."""
    address, width = library().fuseir_written(tensor.data_ptr()), tensor.element_size()
    if not address:
        return None
    # An expanded axis holds one element, however long it is.
    shape = [size if stride else 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    strides = [stride * width for stride in tensor.stride()]
    marks = torch.empty(0, dtype=torch.uint8, device=CPU).set_(storage_at(address, span(tensor)))
    if marks.min():
        return None
    missing = marks.as_strided([*shape, width], [*strides, 1]).amin(-1) == 0
    if not missing.any():
        return None
    count = int(missing.sum()) * (tensor.numel() // math.prod(shape))
    at = int(missing.reshape(-1).view(torch.uint8).argmax())
    first = [at // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]
    return f"{count:,} of its {tensor.numel():,} elements were never written, the first at {first}"
