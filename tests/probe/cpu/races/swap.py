"""Swaps two inputs in place. One kernel overwrites what the next is to read."""

import torch
from nvfuser import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    y = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    fd.add_output(fd.ops.set(y), x)
    fd.add_output(fd.ops.set(x), y)

fd.execute([torch.randn(1024, device="cuda"), torch.randn(1024, device="cuda")])
