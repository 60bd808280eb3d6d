"""A slice of one element beside a sum, which is loaded as a vector."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[1], contiguity=[None], dtype=DataType.Float)
    T2 = fd.ops.sum(T0, dims=[0])
    T3 = fd.ops.slice(T0, start_indices=[1], end_indices=[2], strides=[1])
    T4 = fd.ops.ge(T1, T3)
    fd.add_output(T4)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda"),
    torch.randn((1,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
