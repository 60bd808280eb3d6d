# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 32, 4096, 128], contiguity=[None, True, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[1, 32, 4096, 128], contiguity=[None, True, True, True], dtype=DataType.BFloat16)
    T14 = fd.ops.reshape(T1, new_shape=[1, 8, 4, 4096, 128])
    T15 = fd.ops.cast(T14, dtype=DataType.Float)
    T16 = fd.ops.squeeze(T15, dims=[0])
    T17 = fd.ops.sum(T16, dims=[1])
    T18 = fd.ops.cast(T17, dtype=DataType.BFloat16)
    T19 = fd.ops.broadcast(T18, is_broadcast_dim=[True, False, True, False, False])
    T20 = fd.ops.set(T19)
    T21 = fd.ops.cast(T20, dtype=DataType.Float)
    T22 = fd.ops.squeeze(T21, dims=[0, 2])
    T23 = fd.ops.cast(T22, dtype=DataType.BFloat16)
    T24 = fd.ops.broadcast(T23, is_broadcast_dim=[True, False, False, False])
    T25 = fd.ops.set(T24)
    T2 = fd.ops.reshape(T0, new_shape=[1, 8, 4, 4096, 128])
    T3 = fd.ops.cast(T2, dtype=DataType.Float)
    T4 = fd.ops.squeeze(T3, dims=[0])
    T5 = fd.ops.sum(T4, dims=[1])
    T6 = fd.ops.cast(T5, dtype=DataType.BFloat16)
    T7 = fd.ops.broadcast(T6, is_broadcast_dim=[True, False, True, False, False])
    T8 = fd.ops.set(T7)
    T9 = fd.ops.cast(T8, dtype=DataType.Float)
    T10 = fd.ops.squeeze(T9, dims=[0, 2])
    T11 = fd.ops.cast(T10, dtype=DataType.BFloat16)
    T12 = fd.ops.broadcast(T11, is_broadcast_dim=[True, False, False, False])
    T13 = fd.ops.set(T12)
    T26 = fd.ops.permute(T13, dims=[0, 2, 1, 3])
    T27 = fd.ops.reshape(T26, new_shape=[1, 4096, 1024])
    T28 = fd.ops.squeeze(T27, dims=[0])
    fd.add_output(T25)
    fd.add_output(T27)
    fd.add_output(T28)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 32, 4096, 128), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 32, 4096, 128), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
