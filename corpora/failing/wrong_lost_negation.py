"""The minimum of negated 32-bit integers. The fault is in NVRTC's code for Hopper."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[4, 2], contiguity=[True, True], dtype=DataType.Int32)
    T1 = fd.ops.neg(T0)
    T2 = fd.ops.min(T1, dims=[0, 1])
    fd.add_output(T2)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.tensor([9, 1, 3, 7, 8, 7, 8, 2], dtype=torch.int32, device="cuda").reshape((4, 2)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor([-9], dtype=torch.int32).reshape(())
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
