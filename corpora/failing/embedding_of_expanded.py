"""An embedding with an expanded index."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 1], contiguity=[True, None], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[2], contiguity=[None], dtype=DataType.Int)
    T2 = fd.ops.embedding_fwd(
        T1,
        T0,
        norm_type=fd.define_scalar(2.0),
        scale_grad_by_freq=fd.define_scalar(False, dtype=DataType.Bool),
        sparse=fd.define_scalar(False, dtype=DataType.Bool),
    )
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((2, 1), dtype=torch.float32, device="cuda"),
    torch.randint(0, 2, (1,), dtype=torch.int64, device="cuda").as_strided((2,), (0,)),
]
outputs = fd.execute(inputs)
