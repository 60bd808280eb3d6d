# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 14336], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[1, 4096, 14336], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T2 = fd.define_tensor(shape=[1, 4096, 14336], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T3 = fd.ops.cast(T0, dtype=DataType.Float)
    T4 = fd.ops.neg(T3)
    T5 = fd.ops.exp(T4)
    T6 = fd.ops.add(1.0, T5)
    T7 = fd.ops.reciprocal(T6)
    T8 = fd.ops.mul(T3, T7)
    T9 = fd.ops.cast(T1, dtype=DataType.Float)
    T10 = fd.ops.mul(T8, T9)
    T12 = fd.ops.cast(T10, dtype=DataType.BFloat16)
    T14 = fd.ops.squeeze(T12, dims=[0])
    T11 = fd.ops.cast(T2, dtype=DataType.Float)
    T13 = fd.ops.mul(T11, T9)
    T15 = fd.ops.cast(T13, dtype=DataType.BFloat16)
    fd.add_output(T12)
    fd.add_output(T14)
    fd.add_output(T15)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 14336), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 14336), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 14336), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
