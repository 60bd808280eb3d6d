"""A reshape and a permute of two axes of equal size, on a transposed input."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[6, 16], contiguity=[False, False], dtype=DataType.Float)
    heads = fd.ops.permute(fd.ops.reshape(x, [6, 4, 4]), [2, 0, 1])
    fd.add_output(fd.ops.mul(heads, fd.define_scalar(0.123456789012345)))

torch.manual_seed(0)
inputs = [
    torch.randn((16, 6), dtype=torch.float32, device="cuda").t(),
]
outputs = fd.execute(inputs)
