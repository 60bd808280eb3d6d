# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[4096, 128], contiguity=[True, True], dtype=DataType.BFloat16)
    T2 = fd.define_tensor(shape=[4096, 128], contiguity=[True, True], dtype=DataType.BFloat16)
    T3 = fd.ops.reshape(T0, new_shape=[1, 4096, 32, 128])
    T4 = fd.ops.permute(T3, dims=[0, 2, 1, 3])
    T7 = fd.ops.cast(T4, dtype=DataType.Float)
    T6 = fd.ops.broadcast_in_dim(T1, shape=[1, 32, 4096, 128], broadcast_dims=[2, 3])
    T8 = fd.ops.cast(T6, dtype=DataType.Float)
    T9 = fd.ops.mul(T7, T8)
    T10 = fd.ops.slice(T4, start_indices=[0, 0, 0, 64], end_indices=[1, 32, 4096, 128], strides=[1, 1, 1, 1])
    T11 = fd.ops.cast(T10, dtype=DataType.Float)
    T12 = fd.ops.neg(T11)
    T13 = fd.ops.cast(T12, dtype=DataType.BFloat16)
    T14 = fd.ops.slice(T4, start_indices=[0, 0, 0, 0], end_indices=[1, 32, 4096, 64], strides=[1, 1, 1, 1])
    T17 = fd.ops.cat([T13, T14], dim=3)
    T20 = fd.ops.cast(T17, dtype=DataType.Float)
    T19 = fd.ops.broadcast_in_dim(T2, shape=[1, 32, 4096, 128], broadcast_dims=[2, 3])
    T21 = fd.ops.cast(T19, dtype=DataType.Float)
    T22 = fd.ops.mul(T20, T21)
    T23 = fd.ops.add(T9, T22)
    T24 = fd.ops.cast(T23, dtype=DataType.BFloat16)
    fd.add_output(T24)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096, 128), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096, 128), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
