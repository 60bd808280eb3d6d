"""Rows picked by an index, then masked."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    table = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    rows = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Int)
    picked = fd.ops.index_select(table, rows, 0)
    zero = fd.define_scalar(0.0)
    fd.add_output(fd.ops.where(fd.ops.gt(picked, zero), picked, zero))

torch.manual_seed(0)
inputs = [
    torch.randn((10, 8), dtype=torch.float32, device="cuda"),
    torch.randint(0, 10, (24,), device="cuda"),
]
outputs = fd.execute(inputs)
