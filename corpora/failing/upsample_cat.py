"""Doubles each column, and stacks the result on a skip connection. nvFuser 0.2.36 silently gets it wrong."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    coarse = fd.define_tensor(shape=[2, 3], contiguity=[True, True], dtype=DataType.Float)
    skip = fd.define_tensor(shape=[2, 6], contiguity=[True, True], dtype=DataType.Float)
    doubled = fd.ops.reshape(fd.ops.broadcast_in_dim(coarse, [2, 3, 2], [0, 1]), [2, 6])
    fd.add_output(fd.ops.tanh(fd.ops.cat([doubled, fd.ops.relu(skip)], 0)))

torch.manual_seed(0)
inputs = [
    torch.randn((2, 3), dtype=torch.float32, device="cuda"),
    torch.randn((2, 6), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
