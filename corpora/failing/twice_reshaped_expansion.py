"""Two like reshapes of a reduced expansion."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[4], contiguity=[None], dtype=DataType.Float)
    T1 = fd.ops.broadcast_in_dim(T0, shape=[2, 4], broadcast_dims=[1])
    T2 = fd.ops.max(T1, dims=[0])
    T3 = fd.ops.reshape(T2, new_shape=[2, 2])
    T4 = fd.ops.reshape(T2, new_shape=[2, 2])
    T5 = fd.ops.add(T4, T3)
    fd.add_output(T5)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1,), dtype=torch.float32, device="cuda").as_strided((4,), (0,)),
]
outputs = fd.execute(inputs)
