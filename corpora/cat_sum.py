"""A cat feeds a sum, which nvFuser cuts into segments unless the pads move up."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    a = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.BFloat16)
    b = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.BFloat16)
    left = fd.ops.neg(fd.ops.cast(a, DataType.Float))
    right = fd.ops.relu(fd.ops.cast(b, DataType.Float))
    fd.add_output(fd.ops.sum(fd.ops.cat([left, right], -1), [1]))

torch.manual_seed(0)
inputs = [
    torch.randn((128, 256), dtype=torch.bfloat16, device="cuda"),
    torch.randn((128, 256), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
