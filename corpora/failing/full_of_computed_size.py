"""A fill whose size is computed, and turns out to be 1."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Int)
    S0 = fd.ops.size(T0, dim=0)
    S1 = fd.ops.minimum(S0, 6)
    S2 = fd.ops.maximum(3, S1)
    S3 = fd.ops.sub(S2, 3)
    T1 = fd.ops.full([S3], 0.5, DataType.Float)
    T2 = fd.ops.set(T1)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randint(1, 10, (4,), dtype=torch.int64, device="cuda"),
]
outputs = fd.execute(inputs)
