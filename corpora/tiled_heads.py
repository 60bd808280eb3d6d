"""Heads that are repeated and then rotated. Recent releases move the repeat to the end."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    keys = fd.define_tensor(shape=[2, 5, 8], contiguity=[True, True, True], dtype=DataType.Float)
    angles = fd.define_tensor(shape=[5, 8], contiguity=[True, True], dtype=DataType.Float)
    heads = fd.ops.reshape(fd.ops.broadcast_in_dim(keys, [3, 2, 5, 8], [1, 2, 3]), [6, 5, 8])
    first = fd.ops.slice(heads, [0, 0, 0], [6, 5, 4])
    second = fd.ops.slice(heads, [0, 0, 4], [6, 5, 8])
    rotated = fd.ops.cat([fd.ops.neg(second), first], -1)
    wide = fd.ops.broadcast_in_dim(angles, [6, 5, 8], [1, 2])
    fd.add_output(fd.ops.add(fd.ops.mul(heads, fd.ops.cos(wide)), fd.ops.mul(rotated, fd.ops.sin(wide))))

torch.manual_seed(0)
inputs = [
    torch.randn((2, 5, 8), dtype=torch.float32, device="cuda"),
    torch.randn((5, 8), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
