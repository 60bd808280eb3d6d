# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T2 = fd.define_tensor(shape=[4096], contiguity=[True], dtype=DataType.BFloat16)
    T3 = fd.ops.cast(T0, dtype=DataType.Float)
    T4 = fd.ops.cast(T1, dtype=DataType.Float)
    T5 = fd.ops.add(T3, T4)
    T6 = fd.ops.cast(T5, dtype=DataType.BFloat16)
    T17 = fd.ops.broadcast_in_dim(T2, shape=[1, 4096, 4096], broadcast_dims=[2])
    T18 = fd.ops.cast(T17, dtype=DataType.Float)
    T7 = fd.ops.pow(T5, 2.0)
    T8 = fd.ops.sum(T7, dims=[2])
    T9 = fd.ops.broadcast(T8, is_broadcast_dim=[False, False, True])
    T10 = fd.ops.set(T9)
    d51 = fd.ops.reciprocal(4096.0)
    T11 = fd.ops.mul(T10, d51)
    T12 = fd.ops.add(T11, 1e-05)
    T13 = fd.ops.rsqrt(T12)
    T14 = fd.ops.expand(T13, shape=[1, 4096, 4096])
    T15 = fd.ops.mul(T5, T14)
    T19 = fd.ops.mul(T18, T15)
    T20 = fd.ops.cast(T19, dtype=DataType.BFloat16)
    fd.add_output(T6)
    fd.add_output(T13)
    fd.add_output(T20)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096,), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
