"""Ops on 16-bit floats, done as CUDA does them: in float32, and rounded once."""

import functools
from collections.abc import Callable
from typing import Any

import torch

WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
Arguments = dict[str, Any]

_BATCH_NORM = ("input", None, None, None)
RESULTS_LIKE: dict[str, tuple[str | None, ...]] = {
    "native_layer_norm": ("input", None, None),
    "native_layer_norm_backward": ("input", "weight", "bias"),
    "native_batch_norm": _BATCH_NORM,
    "_native_batch_norm_legit": _BATCH_NORM,
    "_batch_norm_with_update": _BATCH_NORM,
    "native_batch_norm_backward": ("input", "weight", "weight"),
    "batch_norm_backward": ("input", "weight", "weight"),
    "_weight_norm_interface": ("v", None),
    "_weight_norm_interface_backward": ("saved_v", "saved_g"),
}
"""Ops whose statistics are float32 on CUDA alone: for each result, the argument whose dtype it has, if any."""


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """An argument or a result, with `change` applied to each tensor in it."""
    if isinstance(value, list | tuple):
        items = [mapped(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if isinstance(value, torch.Tensor) else value


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def wide(value: Any) -> Any:
    """An argument with each 16-bit float in it made wider."""
    if isinstance(value, torch.dtype):
        return WIDER.get(value, value)
    return mapped(lambda tensor: tensor.to(WIDER.get(tensor.dtype, tensor.dtype)), value)


def narrowed(op: str, result: Any, arguments: Arguments) -> Any:
    """What an op made of wide arguments, in the dtypes that it gives for the `arguments` themselves."""
    if op in RESULTS_LIKE:
        likes = (arguments.get(name or "") for name in RESULTS_LIKE[op])
        pairs = zip(result, likes, strict=False)
        return tuple(one if one is None or like is None else one.to(like.dtype) for one, like in pairs)
    dtype = arguments.get("dtype") or _common_float(tensors_in(list(arguments.values())))
    if dtype not in WIDER:
        return result
    real = torch.float16 if dtype.is_complex else dtype
    narrower = {torch.float32: real, torch.complex64: torch.complex32}
    return mapped(lambda tensor: tensor.to(narrower.get(tensor.dtype, tensor.dtype)), result)


def _common_float(tensors: list[Any]) -> Any:
    floats = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    dtypes = [tensor.dtype for tensor in floats if tensor.dim()] or [tensor.dtype for tensor in floats]
    return functools.reduce(torch.promote_types, dtypes) if dtypes else None
