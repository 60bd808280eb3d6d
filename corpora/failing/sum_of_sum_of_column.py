"""A sum over a symbolic axis, and then over one of size 1."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[-1, 1], contiguity=[True, None], dtype=DataType.Float)
    T1 = fd.ops.sum(T0, dims=[0])
    T2 = fd.ops.sum(T1, dims=[0])
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 1), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
