"""Counts a step in place, and scales a vector by the new count. Every thread reads the count, and one writes it."""

import torch
from nvfuser import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[4096], contiguity=[True], dtype=DataType.Float)
    step = fd.define_tensor(shape=[], contiguity=[], dtype=DataType.Float)
    counted = fd.ops.add(step, fd.define_scalar(1.0))
    fd.add_output(counted, step)
    fd.add_output(fd.ops.mul(x, fd.ops.broadcast_in_dim(counted, [4096], [])))

fd.execute([torch.randn(4096, device="cuda"), torch.randn((), device="cuda")])
