"""A cat of a slice of a cat of rows."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[1, 2], contiguity=[None, True], dtype=DataType.Float)
    T2 = fd.define_tensor(shape=[1, 2], contiguity=[None, True], dtype=DataType.Float)
    T3 = fd.ops.cat([T1, T2], dim=1)
    T4 = fd.ops.slice(T3, start_indices=[0, 2], end_indices=[1, 4], strides=[1, 1])
    T5 = fd.ops.cat([T4, T0], dim=0)
    fd.add_output(T5)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 2), dtype=torch.float32, device="cuda"),
    torch.randn((1, 2), dtype=torch.float32, device="cuda"),
    torch.randn((1, 2), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
