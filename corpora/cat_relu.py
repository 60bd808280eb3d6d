"""A relu feeds a cat: the smallest fusion with a pad to hoist."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    a = fd.define_tensor(shape=[-1, -1, -1], contiguity=[True, True, True], dtype=DataType.Float)
    b = fd.define_tensor(shape=[-1, -1, -1], contiguity=[True, True, True], dtype=DataType.Float)
    fd.add_output(fd.ops.cat([a, fd.ops.relu(b)], -1))

torch.manual_seed(0)
inputs = [
    torch.randn((2, 5, 10), dtype=torch.float32, device="cuda"),
    torch.randn((2, 5, 3), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
