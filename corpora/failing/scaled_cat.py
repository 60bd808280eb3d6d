"""A product feeds a cat. nvFuser 0.2.22 crashes on it, as it lowers what its own pad hoisting made."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    a = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    b = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    c = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
    scaled = fd.ops.mul(b, fd.define_scalar(0.1))
    fd.add_output(fd.ops.cat([fd.ops.tanh(a), scaled, fd.ops.abs(c)], 0))

torch.manual_seed(0)
inputs = [
    torch.randn((3, 16), dtype=torch.float32, device="cuda"),
    torch.randn((5, 16), dtype=torch.float32, device="cuda"),
    torch.randn((2, 16), dtype=torch.float32, device="cuda"),
]
outputs = fd.execute(inputs)
