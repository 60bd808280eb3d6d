"""A sum of one element that is padded along two axes."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 1], contiguity=[None, None], dtype=DataType.Float)
    T1 = fd.ops.pad(T0, [0, 1, 1, 0])
    T2 = fd.ops.broadcast_in_dim(T1, shape=[1, 2, 2], broadcast_dims=[1, 2])
    T3 = fd.ops.sum(T2, dims=[1, 2])
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 1), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
