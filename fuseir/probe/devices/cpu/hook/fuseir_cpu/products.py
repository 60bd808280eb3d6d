"""The matrix products that torch has only for CUDA: of 8-bit floats with scales, and in groups."""

from typing import Any

import torch

from .runtime import AsOnCuda, Unmodelled

_ALIGNMENT = 16


def scaled_mm(**given: Any) -> Any:
    left, right, bias = given["self"], given["mat2"], given.get("bias")
    dtype = given.get("out_dtype") or left.dtype
    if torch.__version__ < (2, 5):
        raise Unmodelled("the form that also returns the largest magnitude")
    if torch.cuda.get_device_capability() < (8, 9):
        raise AsOnCuda("torch._scaled_mm is only supported on CUDA devices with compute capability >= 9.0 or 8.9")
    if left.size(1) % _ALIGNMENT or right.size(1) % _ALIGNMENT:
        raise AsOnCuda(f"Expected the trailing dimensions of mat1 and mat2 to be divisible by {_ALIGNMENT}")
    if left.stride(1) != 1 or right.stride(0) != 1:
        raise AsOnCuda("Only multiplication of row-major and column-major matrices is supported by cuBLASLt")
    if left.element_size() != 1 or right.element_size() != 1:
        raise AsOnCuda(f"Expected mat1 and mat2 to be Float8 matrices, got {left.dtype} and {right.dtype}")
    scales = given["scale_a"], given["scale_b"]
    shapes = [tuple(scale.shape) for scale in scales]
    is_plain = all(scale.numel() == 1 for scale in scales) or shapes == [(len(left), 1), (1, right.size(1))]
    if not is_plain or any(scale.dtype != torch.float32 for scale in scales):
        raise Unmodelled("scales for blocks")
    if given.get("scale_result") is not None and dtype.itemsize == 1:
        raise Unmodelled("a scale for an 8-bit result")
    product = left.float() @ right.float() * scales[0] * scales[1]
    product = product if bias is None else product + bias
    if dtype.itemsize == 1:
        product.clamp_(torch.finfo(dtype).min, torch.finfo(dtype).max)
    return product.to(dtype)


def grouped_mm(**given: Any) -> Any:
    """With or without scales, which are one for each row of the left operand and each column of the right."""
    left, right = given["self"], given["mat2"]
    scales = [given[name] for name in ("scale_a", "scale_b") if name in given]
    is_scaled = bool(scales)
    if given.get("bias") is not None or given.get("scale_result") is not None:
        raise Unmodelled("a bias or a scale for the result")
    if any(scale.dtype != torch.float32 for scale in scales):
        raise Unmodelled("scales for blocks")
    if any(max(one.stride()[-2:]) * one.element_size() % _ALIGNMENT for one in (left, right)):
        raise AsOnCuda(f"strides should be multiple of {_ALIGNMENT} bytes")
    dtype = given.get("out_dtype") or (torch.bfloat16 if is_scaled else left.dtype)
    ranks, rows, columns = (left.dim(), right.dim()), left.size(-2), right.size(-1)
    ends = [0] * len(left) if ranks == (3, 3) else given["offs"].tolist()
    groups = (len(ends),) if ranks[0] == ranks[1] else ()
    # CUDA aligns each row of the result.
    padding = -columns % (_ALIGNMENT // dtype.itemsize)
    result = left.new_zeros(*groups, rows, columns + padding, dtype=dtype)[..., :columns]
    for group, part in enumerate(map(slice, [0, *ends], ends)):
        if ranks == (2, 2):
            one, other, place = left[:, part], right[part], result[group]
            own = slice(group * rows, (group + 1) * rows), slice(group * columns, (group + 1) * columns)
        elif ranks == (2, 3):
            one, other, place, own = left[part], right[group], result[part], (part, slice(group, group + 1))
        elif ranks == (3, 2):
            one, other, place, own = left[group], right[:, part], result[:, part], (slice(group, group + 1), part)
        else:
            one, other, place, own = left[group], right[group], result[group], (slice(group, group + 1),) * 2
        product = one.float() @ other.float()
        if is_scaled:
            product *= given["scale_a"][own[0]].reshape(-1, 1) * given["scale_b"][own[1]].reshape(1, -1)
        place.copy_(product)
    return result
