"""A tensor times its own shift."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T1 = fd.ops.pad(T0, [-1, 1], 0.5)
    T2 = fd.ops.mul(T1, T0)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 3).to(dtype=torch.float32, device="cuda").reshape((2,)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor([2.0, 1.0], dtype=torch.float32).reshape((2,))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
