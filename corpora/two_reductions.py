"""Reductions along different axes, which make several segments."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    bias = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    shifted = fd.ops.add(x, bias)
    rows = fd.ops.max(shifted, [1])
    weights = fd.ops.exp(fd.ops.sub(shifted, fd.ops.broadcast(rows, [False, True])))
    columns = fd.ops.sum(weights, [0])
    fd.add_output(fd.ops.div(weights, columns))
    fd.add_output(fd.ops.log(columns))

torch.manual_seed(0)
inputs = [
    torch.randn((96, 160), dtype=torch.float32, device="cuda"),
    torch.randn((160,), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
