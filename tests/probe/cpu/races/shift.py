"""Moves a vector one place towards its start, in place. Each thread reads the element that the next one writes."""

import torch
from nvfuser import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[1000], contiguity=[True], dtype=DataType.Float)
    fd.add_output(fd.ops.neg(fd.ops.pad(x, [-1, 1])), x)

fd.execute([torch.randn(1000, device="cuda")])
