"""An expand, to its own shape, of what a scatter gives."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2, 2], contiguity=[True, True, True], dtype=DataType.Int)
    T1 = fd.define_tensor(shape=[2, 2, 2], contiguity=[True, True, True], dtype=DataType.Float)
    T2 = fd.define_tensor(shape=[2, 2, 2], contiguity=[True, True, True], dtype=DataType.Float)
    T3 = fd.ops.scatter(T2, T0, T1, dim=2)
    T4 = fd.ops.expand(T3, shape=[2, 2, 2])
    fd.add_output(T4)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.rand((2, 2, 2)).argsort(2).to(dtype=torch.int64, device="cuda"),
    torch.randn((2, 2, 2), dtype=torch.float32, device="cuda"),
    torch.randn((2, 2, 2), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
