"""An in-place update, which a dump shows as one more output."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    mean = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    x = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    step = fd.ops.mul(fd.ops.sub(fd.ops.sum(x, [0]), mean), fd.define_scalar(0.1))
    fd.add_output(fd.ops.add(mean, step), mean)
    fd.add_output(fd.ops.tanh(x))

torch.manual_seed(0)
inputs = [
    torch.randn((32,), dtype=torch.float32, device="cuda"),
    torch.randn((8, 32), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
