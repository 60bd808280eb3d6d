# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T2 = fd.define_tensor(shape=[4096], contiguity=[True], dtype=DataType.BFloat16)
    T3 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T4 = fd.define_tensor(shape=[1, 4096, 1], contiguity=[None, True, None], dtype=DataType.Float)
    T5 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T13 = fd.ops.cast(T3, dtype=DataType.Float)
    T28 = fd.ops.expand(T4, shape=[1, 4096, 4096])
    T30 = fd.ops.mul(T13, T28)
    T7 = fd.ops.cast(T1, dtype=DataType.Float)
    T6 = fd.ops.cast(T0, dtype=DataType.Float)
    T8 = fd.ops.add(T7, T6)
    T36 = fd.ops.mul(T30, T8)
    T39 = fd.ops.squeeze(T36, dims=[0])
    T40 = fd.ops.sum(T39, dims=[0])
    T42 = fd.ops.cast(T40, dtype=DataType.BFloat16)
    T37 = fd.ops.cast(T5, dtype=DataType.Float)
    T10 = fd.ops.broadcast_in_dim(T2, shape=[1, 4096, 4096], broadcast_dims=[2])
    T11 = fd.ops.cast(T10, dtype=DataType.Float)
    T12 = fd.ops.mul(T11, T8)
    T34 = fd.ops.mul(T28, T12)
    T14 = fd.ops.mul(T13, T12)
    T15 = fd.ops.squeeze(T14, dims=[0])
    T16 = fd.ops.sum(T15, dims=[1])
    T17 = fd.ops.broadcast(T16, is_broadcast_dim=[True, False, True])
    T18 = fd.ops.set(T17)
    T20 = fd.ops.mul(-0.5, T18)
    T19 = fd.ops.pow(T4, 3.0)
    T21 = fd.ops.mul(T20, T19)
    d89 = fd.ops.reciprocal(4096.0)
    T22 = fd.ops.mul(T21, d89)
    T23 = fd.ops.squeeze(T22, dims=[0, 2])
    T24 = fd.ops.broadcast(T23, is_broadcast_dim=[True, False])
    T25 = fd.ops.set(T24)
    T26 = fd.ops.broadcast(T25, is_broadcast_dim=[False, False, True])
    T27 = fd.ops.set(T26)
    T29 = fd.ops.expand(T27, shape=[1, 4096, 4096])
    T32 = fd.ops.mul(T29, 2.0)
    T31 = fd.ops.pow(T13, 1.0)
    T33 = fd.ops.mul(T32, T31)
    T35 = fd.ops.add(T34, T33)
    T38 = fd.ops.add(T37, T35)
    T41 = fd.ops.cast(T38, dtype=DataType.BFloat16)
    fd.add_output(T42)
    fd.add_output(T41)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096,), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 1), dtype=torch.float32, device="cuda"),
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
