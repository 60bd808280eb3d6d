"""A vector that is broadcast along one axis, and padded and broadcast along the other."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T1 = fd.ops.broadcast_in_dim(T0, shape=[2, 8], broadcast_dims=[0])
    T2 = fd.ops.pad(T0, [6, 0])
    T3 = fd.ops.broadcast_in_dim(T2, shape=[2, 8], broadcast_dims=[1])
    T4 = fd.ops.add(T1, T3)
    fd.add_output(T4)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
