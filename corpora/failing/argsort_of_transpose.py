"""An argsort between two permutes."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.ops.permute(T0, dims=[1, 0])
    T2 = fd.ops.argsort(T1, dim=0, descending=True, stable=True)
    T3 = fd.ops.permute(T2, dims=[1, 0])
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 2), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
