"""Device memory is the host's, so a CUDA tensor can be seen as a CPU tensor, and a CPU tensor copied by its bytes."""

import ctypes
from typing import Any

import torch

from .runtime import Unmodelled, library

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)


def storage_at(address: int, size: int) -> Any:
    """A CPU storage over memory that something else owns."""
    return torch._C._construct_storage_from_data_pointer(address, CPU, size)


def span(tensor: Any) -> int:
    """How many bytes lie from a tensor's first element to the end of its last."""
    if not tensor.numel():
        return 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def on_host(tensor: Any, storages: dict[int, Any]) -> Any:
    """A CPU tensor on a CUDA tensor's memory. Those made with the same `storages` overlap in torch's eyes too."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Unmodelled("a tensor that is sparse, nested or quantized")
    if not tensor.numel():
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CPU)
    own = tensor.untyped_storage()
    address = own.data_ptr()
    if address not in storages:
        storages[address] = storage_at(address, own.nbytes())
    view = torch.empty(0, dtype=tensor.dtype, device=CPU)
    view.set_(storages[address], tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def on_device(tensor: Any) -> Any:
    """A new CUDA tensor with a CPU tensor's values and strides."""
    tensor = tensor.resolve_conj().resolve_neg()
    made = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CUDA)
    if size := span(tensor):
        ctypes.memmove(made.data_ptr(), tensor.data_ptr(), size)
        mark_written(made)
    return made


def mark_written(tensor: Any) -> None:
    if tensor.is_cuda and tensor.numel():
        library().fuseir_host_wrote(tensor.data_ptr())
