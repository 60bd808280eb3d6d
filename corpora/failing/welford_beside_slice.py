"""A Welford reduction of a tensor from which a sliced column is subtracted."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float)
    T2 = fd.ops.add(T0, 0.0)
    _, T3, _ = fd.ops.welford(T2, dims=[0, 1])
    T4 = fd.ops.slice(T1, start_indices=[0, 0], end_indices=[2, 1], strides=[1, 1])
    T5 = fd.ops.sub(T2, T4)
    fd.add_output(T5)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 2), dtype=torch.float32, device="cuda"),
    torch.randn((2, 2), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
