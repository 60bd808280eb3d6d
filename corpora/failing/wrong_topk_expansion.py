"""A topk along an expanded axis."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[None], dtype=DataType.Float)
    T1, _ = fd.ops.topk(T0, fd.define_scalar(1), dim=0, largest=False, sorted=True)
    T2 = fd.ops.neg(T1)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1,), dtype=torch.float32, device="cuda").as_strided((2,), (0,)),
]
outputs = fd.execute(inputs)

shape = list(outputs[0].shape)
assert shape == [1], f"{shape} should be [1]"
