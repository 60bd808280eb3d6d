# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 14336], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[1, 4096, 14336], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T2 = fd.ops.cast(T0, dtype=DataType.Float)
    T3 = fd.ops.neg(T2)
    T4 = fd.ops.exp(T3)
    T5 = fd.ops.add(1.0, T4)
    T6 = fd.ops.reciprocal(T5)
    T7 = fd.ops.mul(T2, T6)
    T8 = fd.ops.cast(T1, dtype=DataType.Float)
    T9 = fd.ops.mul(T7, T8)
    T10 = fd.ops.cast(T9, dtype=DataType.BFloat16)
    fd.add_output(T10)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 14336), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 14336), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
