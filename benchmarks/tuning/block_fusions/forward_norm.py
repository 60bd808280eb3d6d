# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[4096], contiguity=[True], dtype=DataType.BFloat16)
    T13 = fd.ops.broadcast_in_dim(T1, shape=[1, 4096, 4096], broadcast_dims=[2])
    T14 = fd.ops.cast(T13, dtype=DataType.Float)
    T2 = fd.ops.cast(T0, dtype=DataType.Float)
    T3 = fd.ops.pow(T2, 2.0)
    T4 = fd.ops.sum(T3, dims=[2])
    T5 = fd.ops.broadcast(T4, is_broadcast_dim=[False, False, True])
    T6 = fd.ops.set(T5)
    d31 = fd.ops.reciprocal(4096.0)
    T7 = fd.ops.mul(T6, d31)
    T8 = fd.ops.add(T7, 1e-05)
    T9 = fd.ops.rsqrt(T8)
    T10 = fd.ops.expand(T9, shape=[1, 4096, 4096])
    T11 = fd.ops.mul(T2, T10)
    T15 = fd.ops.mul(T14, T11)
    T16 = fd.ops.cast(T15, dtype=DataType.BFloat16)
    fd.add_output(T9)
    fd.add_output(T16)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((4096,), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
