"""The rotation of a rotary embedding: two slices, a negation and a cat."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[2, 8, 32], contiguity=[True, True, True], dtype=DataType.BFloat16)
    cos = fd.define_tensor(shape=[8, 32], contiguity=[True, True], dtype=DataType.Float)
    sin = fd.define_tensor(shape=[8, 32], contiguity=[True, True], dtype=DataType.Float)
    wide = fd.ops.cast(x, DataType.Float)
    first = fd.ops.slice(wide, [0, 0, 0], [2, 8, 16])
    second = fd.ops.slice(wide, [0, 0, 16], [2, 8, 32])
    rotated = fd.ops.cat([fd.ops.neg(second), first], -1)
    result = fd.ops.add(fd.ops.mul(wide, cos), fd.ops.mul(rotated, sin))
    fd.add_output(fd.ops.cast(result, DataType.BFloat16))

torch.manual_seed(0)
inputs = [
    torch.randn((2, 8, 32), dtype=torch.bfloat16, device="cuda"),
    torch.randn((8, 32), dtype=torch.float32, device="cuda"),
    torch.randn((8, 32), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
