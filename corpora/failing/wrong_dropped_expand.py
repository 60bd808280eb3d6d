"""An expand that restates the symbolic size of a pad."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    T1 = fd.ops.pad(T0, [-2, 2])
    S0 = fd.ops.size(T0, dim=0)
    T2 = fd.ops.broadcast_in_dim(T1, shape=[2, S0], broadcast_dims=[1])
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)

shape = list(outputs[0].shape)
assert shape == [2, 2], f"{shape} should be [2, 2]"
