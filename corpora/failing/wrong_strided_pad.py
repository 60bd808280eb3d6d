"""A pad behind an input that does not say that it is contiguous."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[3], contiguity=[False], dtype=DataType.Float)
    T1 = fd.ops.slice(T0, start_indices=[0], end_indices=[3], strides=[1])
    T2 = fd.ops.pad(T1, [0, 1])
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 4).to(dtype=torch.float32, device="cuda").reshape((3,)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor([1.0, 2.0, 3.0, 0.0], dtype=torch.float32).reshape((4,))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
