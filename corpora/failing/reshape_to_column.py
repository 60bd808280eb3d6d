"""A symbolic reshape that makes an axis of size 1, which is then broadcast."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, -1], contiguity=[None, True], dtype=DataType.Bool)
    T1 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.reshape(T1, new_shape=[-1, 1])
    T3 = fd.ops.where(T0, T2, 1.0)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randint(0, 2, (1, 2), dtype=torch.bool, device="cuda"),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
