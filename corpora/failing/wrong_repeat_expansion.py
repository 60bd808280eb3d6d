"""A cat of an expanded tensor with itself."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[None, True], dtype=DataType.Float)
    T1 = fd.ops.cat([T0, T0], dim=1)
    fd.add_output(T1)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda").as_strided((2, 2), (0, 1)),
]
outputs = fd.execute(inputs)

shape = list(outputs[0].shape)
assert shape == [2, 4], f"{shape} should be [2, 4]"
