"""Two like slices of an input, one of them normalized."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 3], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.ops.slice(T0, start_indices=[0, 0], end_indices=[2, 2], strides=[1, 1])
    T2 = fd.ops.slice(T0, start_indices=[0, 0], end_indices=[2, 2], strides=[1, 1])
    T3 = fd.ops.add(T2, T1)
    T4 = fd.ops.sum(T1, dims=[0, 1])
    T5 = fd.ops.broadcast(T4, is_broadcast_dim=[True, True])
    T6 = fd.ops.mul(T5, T1)
    fd.add_output(T3)
    fd.add_output(T6)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 3), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
