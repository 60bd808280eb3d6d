"""Argsorts along two axes of size 1."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 1], contiguity=[None, None], dtype=DataType.Float)
    T1 = fd.ops.argsort(T0, dim=1, descending=True, stable=True)
    T2 = fd.ops.cast(T1, dtype=DataType.Float)
    T3 = fd.ops.argsort(T2, dim=0, descending=False, stable=True)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 1), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
