"""A scatter into a tensor that is also an output."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Int)
    T2 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T3 = fd.ops.neg(T2)
    T4 = fd.ops.scatter(T3, T1, T0, dim=0)
    fd.add_output(T4)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda"),
    torch.rand((2,)).argsort(0).to(dtype=torch.int64, device="cuda"),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
