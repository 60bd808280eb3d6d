"""A repeat that meets a pad of its source, and is padded itself."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.ops.cat([T0, T0], dim=0)
    T2 = fd.ops.pad(T0, [0, 0, 0, 2])
    T3 = fd.ops.cat([T2, T1], dim=1)
    T4 = fd.ops.pad(T1, [2, 0])
    T5 = fd.ops.lerp(T4, T3, -1.5)
    fd.add_output(T5)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 5).to(dtype=torch.float32, device="cuda").reshape((2, 2)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor(
    [-1.5, -3.0, 1.0, 2.0, -4.5, -6.0, 3.0, 4.0, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 3.0, 4.0], dtype=torch.float32
).reshape((4, 4))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
