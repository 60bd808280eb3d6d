"""A minimum over an expanded axis, which is then broadcast."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[None], dtype=DataType.Int)
    T1 = fd.ops.min(T0, dims=[0])
    T2 = fd.ops.broadcast(T1, is_broadcast_dim=[True])
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randint(1, 10, (1,), dtype=torch.int64, device="cuda").as_strided((2,), (0,)),
]
outputs = fd.execute(inputs)

shape = list(outputs[0].shape)
assert shape == [1], f"{shape} should be [1]"
