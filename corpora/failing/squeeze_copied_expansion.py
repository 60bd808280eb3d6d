"""A squeeze of an expanded axis, after a copy."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[None], dtype=DataType.Float)
    T1 = fd.ops.set(T0)
    T2 = fd.ops.squeeze(T1, dims=[0], squeeze_expanded=True)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1,), dtype=torch.float32, device="cuda").as_strided((2,), (0,)),
]
outputs = fd.execute(inputs)
