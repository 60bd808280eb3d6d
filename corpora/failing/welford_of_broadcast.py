"""A Welford reduction over an axis of size 1."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1], contiguity=[None], dtype=DataType.Float)
    T1, _, _ = fd.ops.welford(T0, dims=[0])
    fd.add_output(T1)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
