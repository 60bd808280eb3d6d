"""A cat feeds a normalisation."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    a = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    b = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    y = fd.ops.cat([fd.ops.neg(a), fd.ops.tanh(b)], -1)
    scale = fd.ops.rsqrt(fd.ops.sum(fd.ops.mul(y, y), [1]))
    fd.add_output(fd.ops.mul(y, fd.ops.broadcast(scale, [False, True])))

torch.manual_seed(0)
inputs = [
    torch.randn((64, 96), dtype=torch.float32, device="cuda"),
    torch.randn((64, 32), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
