"""A lookup that is multiplied by its own table."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Int)
    T1 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float)
    T2 = fd.ops.take_along_axis(T1, T0, dim=1)
    T3 = fd.ops.mul(T2, T1)
    fd.add_output(T3)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.tensor([0, 1, 1, 0], dtype=torch.int64, device="cuda").reshape((2, 2)),
    torch.arange(1, 5).to(dtype=torch.float32, device="cuda").reshape((2, 2)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor([1.0, 4.0, 12.0, 12.0], dtype=torch.float32).reshape((2, 2))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
