"""A cat of a tensor with itself that is both returned and read."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Bool)
    T1 = fd.ops.cat([T0, T0], dim=0)
    T2 = fd.ops.cast(T1, dtype=DataType.Int)
    fd.add_output(T1)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randint(0, 2, (2,), dtype=torch.bool, device="cuda"),
]
outputs = fd.execute(inputs)

shape = list(outputs[0].shape)
assert shape == [4], f"{shape} should be [4]"
