# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 14336], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[1, 4096, 14336], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T8 = fd.ops.cast(T1, dtype=DataType.Float)
    T2 = fd.ops.cast(T0, dtype=DataType.Float)
    T3 = fd.ops.neg(T2)
    T4 = fd.ops.exp(T3)
    T5 = fd.ops.add(1.0, T4)
    T6 = fd.ops.reciprocal(T5)
    T7 = fd.ops.mul(1.0, T6)
    T9 = fd.ops.mul(T8, T7)
    T10 = fd.ops.sub(1.0, T7)
    T11 = fd.ops.mul(T2, T10)
    T12 = fd.ops.add(1.0, T11)
    T13 = fd.ops.mul(T9, T12)
    T14 = fd.ops.cast(T13, dtype=DataType.BFloat16)
    T15 = fd.ops.squeeze(T14, dims=[0])
    fd.add_output(T14)
    fd.add_output(T15)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 14336), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 14336), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
