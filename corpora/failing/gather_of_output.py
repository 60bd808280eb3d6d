"""A gather of a unary result that is also an output."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Int)
    T1 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.silu(T1)
    T3 = fd.ops.take_along_axis(T2, T0, dim=0)
    fd.add_output(T3)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randint(0, 2, (2,), dtype=torch.int64, device="cuda"),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
