# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 32, 4096, 128], contiguity=[None, True, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[4096, 128], contiguity=[True, True], dtype=DataType.BFloat16)
    T2 = fd.define_tensor(shape=[4096, 128], contiguity=[True, True], dtype=DataType.BFloat16)
    T3 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T4 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T7 = fd.ops.broadcast_in_dim(T1, shape=[1, 32, 4096, 128], broadcast_dims=[2, 3])
    T8 = fd.ops.cast(T7, dtype=DataType.Float)
    T5 = fd.ops.cast(T0, dtype=DataType.Float)
    T9 = fd.ops.mul(T8, T5)
    T10 = fd.ops.cast(T9, dtype=DataType.BFloat16)
    T15 = fd.ops.slice(T10, start_indices=[0, 0, 0, 64], end_indices=[1, 32, 4096, 128], strides=[1, 1, 1, 1])
    T19 = fd.ops.pad(T15, [0, 64])
    T22 = fd.ops.cast(T19, dtype=DataType.Float)
    T11 = fd.ops.slice(T10, start_indices=[0, 0, 0, 0], end_indices=[1, 32, 4096, 64], strides=[1, 1, 1, 1])
    T12 = fd.ops.cast(T11, dtype=DataType.Float)
    T13 = fd.ops.neg(T12)
    T14 = fd.ops.cast(T13, dtype=DataType.BFloat16)
    T18 = fd.ops.pad(T14, [64, 0])
    T21 = fd.ops.cast(T18, dtype=DataType.Float)
    T24 = fd.ops.add(T22, T21)
    T17 = fd.ops.broadcast_in_dim(T2, shape=[1, 32, 4096, 128], broadcast_dims=[2, 3])
    T20 = fd.ops.cast(T17, dtype=DataType.Float)
    T23 = fd.ops.mul(T20, T5)
    T25 = fd.ops.add(T24, T23)
    T26 = fd.ops.cast(T25, dtype=DataType.BFloat16)
    T27 = fd.ops.permute(T26, dims=[0, 2, 1, 3])
    T30 = fd.ops.reshape(T27, new_shape=[1, 4096, 4096])
    T32 = fd.ops.squeeze(T30, dims=[0])
    T29 = fd.ops.cast(T4, dtype=DataType.Float)
    T28 = fd.ops.cast(T3, dtype=DataType.Float)
    T31 = fd.ops.add(T29, T28)
    T33 = fd.ops.cast(T31, dtype=DataType.BFloat16)
    fd.add_output(T30)
    fd.add_output(T32)
    fd.add_output(T33)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 32, 4096, 128), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096, 128), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096, 128), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
