"""An argsort in a fusion with an input that nothing reads."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    fd.define_tensor(shape=[], contiguity=[], dtype=DataType.Float)
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T1 = fd.ops.argsort(T0, dim=0, descending=False, stable=True)
    T2 = fd.ops.cast(T1, dtype=DataType.Float)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((), dtype=torch.float32, device="cuda"),
    torch.randn((2,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
