"""A reshape with -1 of a symbolic tensor that has an expanded axis."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(
        shape=[4, 2, -1], contiguity=[True, None, False], dtype=DataType.Float, stride_order=[0, 1, 2]
    )
    S0 = fd.ops.size(T0, dim=2)
    T1 = fd.ops.reshape(T0, new_shape=[4, -1, S0])
    fd.add_output(T1)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((8,), dtype=torch.float32, device="cuda").as_strided((4, 2, 2), (1, 0, 4)),
]
outputs = fd.execute(inputs)
