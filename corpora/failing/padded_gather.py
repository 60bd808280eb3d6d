"""A pad of what a gather gives."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Int)
    T1 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.gather(T1, T0, dim=0)
    T3 = fd.ops.cast(T2, dtype=DataType.Int)
    T4 = fd.ops.pad(T3, [1, 1])
    fd.add_output(T4)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randint(0, 2, (2,), dtype=torch.int64, device="cuda"),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
