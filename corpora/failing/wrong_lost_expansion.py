"""A sum that keeps an expanded axis."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, None], dtype=DataType.Float)
    T1 = fd.ops.sum(T0, dims=[0])
    fd.add_output(T1)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda").as_strided((2, 2), (1, 0)),
]
outputs = fd.execute(inputs)

shape = list(outputs[0].shape)
assert shape == [2], f"{shape} should be [2]"
