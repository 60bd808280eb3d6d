"""A transposed input that is updated in place, beside a broadcast."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float, stride_order=[0, 1])
    T1 = fd.ops.sum(T0, dims=[0, 1])
    T2 = fd.ops.broadcast(T1, is_broadcast_dim=[True])
    fd.add_output(T0, T0)
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 5).to(dtype=torch.float32, device="cuda").as_strided((2, 2), (1, 2)),
]
outputs = fd.execute(inputs)

actual = inputs[0].cpu()
expected = torch.tensor([1.0, 3.0, 2.0, 4.0], dtype=torch.float32).reshape((2, 2))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
