"""A cat of an empty, expanded tensor that is padded."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[2, 0], contiguity=[None, True], dtype=DataType.Float)
    T2 = fd.ops.pad(T1, [0, 1])
    T3 = fd.ops.cat([T0, T2], dim=1)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 2), dtype=torch.float32, device="cuda"),
    torch.randn((0,), dtype=torch.float32, device="cuda").as_strided((2, 0), (0, 1)),
]
outputs = fd.execute(inputs)
