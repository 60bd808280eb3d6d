"""A cat of a scatter into an expanded tensor."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Int)
    T1 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T2 = fd.define_tensor(shape=[2], contiguity=[None], dtype=DataType.Float)
    T3 = fd.ops.scatter(T2, T0, T2, dim=0)
    T4 = fd.ops.cat([T1, T3], dim=0)
    fd.add_output(T4)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.rand((2,)).argsort(0).to(dtype=torch.int64, device="cuda"),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
    torch.randn((1,), dtype=torch.float32, device="cuda").as_strided((2,), (0,)),
]
outputs = fd.execute(inputs)
