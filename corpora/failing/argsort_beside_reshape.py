"""An argsort of a tensor that is also reshaped."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[32], contiguity=[True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[16, 2], contiguity=[True, True], dtype=DataType.Float)
    T2 = fd.ops.reshape(T1, new_shape=[32])
    T3 = fd.ops.sub(T0, T2)
    T4 = fd.ops.permute(T1, dims=[1, 0])
    T5 = fd.ops.pad(T4, [4, -4], 1.0)
    T6 = fd.ops.argsort(T5, dim=1, descending=False, stable=True)
    fd.add_output(T3)
    fd.add_output(T6)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((32,), dtype=torch.float32, device="cuda"),
    torch.randn((16, 2), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
