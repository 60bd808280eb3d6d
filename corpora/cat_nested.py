"""One cat feeds another."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    a = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    b = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    c = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    inner = fd.ops.cat([fd.ops.relu(a), fd.ops.sin(b)], 1)
    fd.add_output(fd.ops.cat([fd.ops.neg(inner), c], 1))

torch.manual_seed(0)
inputs = [
    torch.randn((8, 4), dtype=torch.float32, device="cuda"),
    torch.randn((8, 12), dtype=torch.float32, device="cuda"),
    torch.randn((8, 16), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
