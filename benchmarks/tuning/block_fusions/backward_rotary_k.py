# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 8, 4096, 128], contiguity=[None, True, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[4096, 128], contiguity=[True, True], dtype=DataType.BFloat16)
    T2 = fd.define_tensor(shape=[4096, 128], contiguity=[True, True], dtype=DataType.BFloat16)
    T5 = fd.ops.broadcast_in_dim(T1, shape=[1, 8, 4096, 128], broadcast_dims=[2, 3])
    T6 = fd.ops.cast(T5, dtype=DataType.Float)
    T3 = fd.ops.cast(T0, dtype=DataType.Float)
    T7 = fd.ops.mul(T6, T3)
    T8 = fd.ops.cast(T7, dtype=DataType.BFloat16)
    T13 = fd.ops.slice(T8, start_indices=[0, 0, 0, 64], end_indices=[1, 8, 4096, 128], strides=[1, 1, 1, 1])
    T17 = fd.ops.pad(T13, [0, 64])
    T20 = fd.ops.cast(T17, dtype=DataType.Float)
    T9 = fd.ops.slice(T8, start_indices=[0, 0, 0, 0], end_indices=[1, 8, 4096, 64], strides=[1, 1, 1, 1])
    T10 = fd.ops.cast(T9, dtype=DataType.Float)
    T11 = fd.ops.neg(T10)
    T12 = fd.ops.cast(T11, dtype=DataType.BFloat16)
    T16 = fd.ops.pad(T12, [64, 0])
    T19 = fd.ops.cast(T16, dtype=DataType.Float)
    T22 = fd.ops.add(T20, T19)
    T15 = fd.ops.broadcast_in_dim(T2, shape=[1, 8, 4096, 128], broadcast_dims=[2, 3])
    T18 = fd.ops.cast(T15, dtype=DataType.Float)
    T21 = fd.ops.mul(T18, T3)
    T23 = fd.ops.add(T22, T21)
    T24 = fd.ops.cast(T23, dtype=DataType.BFloat16)
    T25 = fd.ops.permute(T24, dims=[0, 2, 1, 3])
    T26 = fd.ops.reshape(T25, new_shape=[1, 4096, 1024])
    T27 = fd.ops.squeeze(T26, dims=[0])
    fd.add_output(T26)
    fd.add_output(T27)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 8, 4096, 128), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096, 128), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096, 128), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
