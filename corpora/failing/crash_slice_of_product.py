"""A slice, up to a symbolic size, of a product of fixed and symbolic sizes."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.mul(T1, T0)
    S0 = fd.ops.size(T1, dim=0)
    T3 = fd.ops.slice(T2, start_indices=[0], end_indices=[S0], strides=[1])
    T4 = fd.ops.exp(T3)
    fd.add_output(T4)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda"),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
