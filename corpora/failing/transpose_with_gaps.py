"""A large transposed input with gaps, which is loaded as a vector."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[512, 384], contiguity=[False, True], dtype=DataType.Float, stride_order=[0, 1])
    T1 = fd.ops.cast(T0, dtype=DataType.Int)
    T2 = fd.ops.cast(T1, dtype=DataType.Float)
    T3 = fd.ops.segment_set(T2)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((196991,), dtype=torch.float32, device="cuda").as_strided((512, 384), (1, 513)),
]
outputs = fd.execute(inputs)
