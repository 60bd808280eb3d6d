"""A pad of the product of a tensor with fixed sizes and one with symbolic sizes."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2, 2], contiguity=[None, None, True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[-1, -1, -1], contiguity=[True, True, True], dtype=DataType.Float)
    T2 = fd.ops.mul(T0, T1)
    T3 = fd.ops.pad(T2, [0, 1])
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda").as_strided((2, 2, 2), (0, 0, 1)),
    torch.randn((2, 2, 2), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
