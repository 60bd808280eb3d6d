"""An argsort along an expanded axis."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[None], dtype=DataType.Float)
    T1 = fd.ops.add(T0, 2.0)
    T2 = fd.ops.argsort(T1, dim=0, descending=True, stable=True)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 2).to(dtype=torch.float32, device="cuda").reshape((1,)).expand((2,)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor([0, 1], dtype=torch.int64).reshape((2,))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
