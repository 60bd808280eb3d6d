"""An update in place of an input that has gaps."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[4, 8], contiguity=[False, True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[4, 8], contiguity=[True, True], dtype=DataType.Float)
    fd.add_output(T1, T0)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 36).to(dtype=torch.float32, device="cuda").as_strided((4, 8), (9, 1)),
    torch.arange(36, 68).to(dtype=torch.float32, device="cuda").reshape((4, 8)),
]
outputs = fd.execute(inputs)

actual = inputs[0].cpu()
expected = torch.tensor(
    [
        36.0,
        37.0,
        38.0,
        39.0,
        40.0,
        41.0,
        42.0,
        43.0,
        44.0,
        45.0,
        46.0,
        47.0,
        48.0,
        49.0,
        50.0,
        51.0,
        52.0,
        53.0,
        54.0,
        55.0,
        56.0,
        57.0,
        58.0,
        59.0,
        60.0,
        61.0,
        62.0,
        63.0,
        64.0,
        65.0,
        66.0,
        67.0,
    ],
    dtype=torch.float32,
).reshape((4, 8))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
