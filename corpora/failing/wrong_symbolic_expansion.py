"""An expanded axis that meets one of size 1 from a symbolic reshape."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 2], contiguity=[None, None], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.reshape(T1, new_shape=[-1, 1])
    T3 = fd.ops.sub(T0, T2)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1,), dtype=torch.float32, device="cuda").as_strided((1, 2), (1, 0)),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)

shape = list(outputs[0].shape)
assert shape == [2, 2], f"{shape} should be [2, 2]"
