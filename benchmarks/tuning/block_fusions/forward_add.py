# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T2 = fd.ops.cast(T0, dtype=DataType.Float)
    T3 = fd.ops.cast(T1, dtype=DataType.Float)
    T4 = fd.ops.add(T2, T3)
    T5 = fd.ops.cast(T4, dtype=DataType.BFloat16)
    fd.add_output(T5)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
