"""Neither op maps 0 to 0, so a hoisted pad needs another fill."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    a = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    b = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    fd.add_output(fd.ops.sum(fd.ops.cat([fd.ops.exp(a), fd.ops.sigmoid(b)], -1), [1]))

torch.manual_seed(0)
inputs = [
    torch.randn((64, 48), dtype=torch.float32, device="cuda"),
    torch.randn((64, 80), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
