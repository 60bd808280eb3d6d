"""Layer normalisation in half precision, with a scalar input."""

import torch

try:
    from nvfuser import DataType, FusionDefinition
except ImportError:
    from nvfuser_direct import DataType, FusionDefinition

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Half)
    weight = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Half)
    eps = fd.define_scalar(None, dtype=DataType.Double)
    wide = fd.ops.cast(x, DataType.Float)
    variance, mean = fd.ops.var_mean(wide, [1], 0, True)
    normal = fd.ops.mul(fd.ops.sub(wide, mean), fd.ops.rsqrt(fd.ops.add(variance, eps)))
    fd.add_output(fd.ops.cast(fd.ops.mul(normal, weight), DataType.Half))

torch.manual_seed(0)
inputs = [
    torch.randn((16, 64), dtype=torch.float16, device="cuda"),
    torch.randn((64,), dtype=torch.float16, device="cuda"),
    1e-5,
]
outputs = fd.execute(inputs)
