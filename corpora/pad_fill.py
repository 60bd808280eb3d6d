"""A pad whose fill no dump prints."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    fd.add_output(fd.ops.pad(fd.ops.exp(x), [1, 2], fd.define_scalar(-1.25)))

torch.manual_seed(0)
inputs = [
    torch.randn((4, 6), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
