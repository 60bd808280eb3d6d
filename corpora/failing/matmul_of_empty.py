"""A product of empty vectors, one of them reshaped."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[0], contiguity=[True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[0], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.reshape(T0, new_shape=[0])
    T3 = fd.ops.matmul(T1, T2)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((0,), dtype=torch.float32, device="cuda"),
    torch.randn((0,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
