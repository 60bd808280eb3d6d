"""A cumulative sum that is multiplied by its own operand."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.ops.cumsum(T0, dim=0)
    T2 = fd.ops.mul(T1, T0)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 2), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
