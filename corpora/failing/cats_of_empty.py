"""Nested cats whose symbolic sizes are 1 and 0."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Int)
    T1 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Int)
    T2 = fd.ops.cat([T0, T1], dim=0)
    T3 = fd.ops.cat([T0, T2], dim=0)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randint(1, 10, (1,), dtype=torch.int64, device="cuda"),
    torch.randint(1, 10, (0,), dtype=torch.int64, device="cuda"),
]
outputs = fd.execute(inputs)
