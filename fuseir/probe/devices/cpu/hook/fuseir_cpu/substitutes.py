"""Ops that the CPU lacks, or does otherwise than CUDA. Each takes CPU tensors, by the names in the op's schema."""

import math
from collections.abc import Callable
from typing import Any

import torch

from .chance import generator_at, kept, take_state
from .precision import wide
from .products import grouped_mm, scaled_mm

aten = torch.ops.aten
_NAN_AS_INTEGER = {torch.int32: 0, torch.int64: -(2**63)}
_AS_CUDNN_SAMPLES = (0, 0, True)
"""Bilinear, with zeros outside, and the corners aligned."""


def _copy(**given: Any) -> Any:
    target, source = given["self"], given["src"]
    target.copy_(source)
    if target.dtype in _NAN_AS_INTEGER and isinstance(source, torch.Tensor) and source.is_floating_point():
        # A GPU saturates, where the CPU gives the least integer for whatever is out of range.
        limits, source = torch.iinfo(target.dtype), source.double()
        target.masked_fill_(source >= float(limits.max), limits.max)
        target.masked_fill_(source <= float(limits.min), limits.min)
        target.masked_fill_(source.isnan(), _NAN_AS_INTEGER[target.dtype])
    return target


def _softmax(op: Any) -> Callable[..., Any]:
    def forward(**given: Any) -> Any:
        result = op(wide(given["self"]), given["dim"], False)
        return result if given["half_to_float"] else result.to(given["self"].dtype)

    return forward


def _softmax_backward(op: Any) -> Callable[..., Any]:
    def backward(grad_output: Any, output: Any, dim: int, input_dtype: Any) -> Any:
        return op(wide(grad_output), wide(output), dim, wide(input_dtype)).to(input_dtype)

    return backward


def _dropout(input: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    mask = torch.ones_like(input, dtype=torch.bool)
    if train is False:
        return input.clone(), mask
    mask.copy_(kept(input.shape, p, generator_at(*take_state())))
    return (wide(input) * mask * (0 if p == 1 else 1 / (1 - p))).to(input.dtype), mask


def _batch_norm(input: Any, weight: Any, bias: Any, running_mean: Any, running_var: Any, **given: Any) -> Any:
    settings = given["training"], given["exponential_average_factor"], given["epsilon"]
    result, mean, scale = aten.native_batch_norm(wide(input), weight, bias, running_mean, running_var, *settings)
    return result.to(input.dtype), mean, scale, input.new_empty(0, dtype=torch.uint8)


def _batch_norm_backward(input: Any, grad_output: Any, weight: Any, epsilon: float, **given: Any) -> Any:
    statistics = [given[name] for name in ("running_mean", "running_var", "save_mean", "save_var")]
    operands = wide(grad_output), wide(input), weight, *statistics
    of_input, *others = aten.native_batch_norm_backward(*operands, True, epsilon, [True] * 3)
    return of_input.to(input.dtype), *others


def _grid_sample(**given: Any) -> Any:
    return aten.grid_sampler_2d(wide(given["self"]), wide(given["grid"]), *_AS_CUDNN_SAMPLES).to(given["self"].dtype)


def _grid_sample_backward(**given: Any) -> Any:
    operands = (wide(given[name]) for name in ("grad_output", "self", "grid"))
    grads = aten.grid_sampler_2d_backward(*operands, *_AS_CUDNN_SAMPLES, [True, True])
    return tuple(grad.to(given["self"].dtype) for grad in grads)


def _rms_norm_backward(
    grad_out: Any, input: Any, normalized_shape: list[int], rstd: Any, weight: Any, output_mask: list[bool]
) -> tuple[Any, Any]:
    width = math.prod(normalized_shape)
    scale, grad = rstd.reshape(-1, 1), wide(grad_out).reshape(-1, width)
    normal = wide(input).reshape(-1, width) * scale
    weighted = grad if weight is None else grad * weight.reshape(width)
    of_input = (weighted - normal * (weighted * normal).mean(1, keepdim=True)) * scale
    wants_weight = weight is not None and output_mask[1]
    return (
        of_input.reshape(input.shape).to(input.dtype) if output_mask[0] else None,
        (grad * normal).sum(0).reshape(normalized_shape).to(weight.dtype) if wants_weight else None,
    )


def _product_as(op: Any) -> Callable[..., Any]:
    def product(out_dtype: Any, **given: Any) -> Any:
        factors = {name: given.pop(name) for name in ("beta", "alpha") if name in given}
        return op(*map(wide, given.values()), **factors).to(out_dtype)

    return product


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "copy_": _copy,
    "_softmax": _softmax(aten._softmax),
    "_log_softmax": _softmax(aten._log_softmax),
    "_softmax_backward_data": _softmax_backward(aten._softmax_backward_data),
    "_log_softmax_backward_data": _softmax_backward(aten._log_softmax_backward_data),
    "native_dropout": _dropout,
    "cudnn_batch_norm": _batch_norm,
    "cudnn_batch_norm_backward": _batch_norm_backward,
    "cudnn_grid_sampler": _grid_sample,
    "cudnn_grid_sampler_backward": _grid_sample_backward,
    "_fused_rms_norm_backward": _rms_norm_backward,
    "_scaled_mm": scaled_mm,
    "_grouped_mm": grouped_mm,
    "_scaled_grouped_mm": grouped_mm,
    **{
        f"{name}.{overload}": _product_as(getattr(aten, name))
        for name in ("mm", "bmm", "addmm", "baddbmm")
        for overload in ("dtype", "dtype_out")
    },
}
"""By an op's name, with or without its overload. A substitute never sees `out` arguments."""
