"""Attention whose result is written into an input."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2, 2, 2, 8], contiguity=[True, True, True, True], dtype=DataType.BFloat16)
    T1 = fd.define_tensor(shape=[2, 2, 2, 8], contiguity=[True, True, True, True], dtype=DataType.BFloat16)
    T2, _, _, _ = fd.ops.sdpfa_fwd(
        T1,
        T1,
        T1,
        dropout_p=fd.define_scalar(0.0),
        is_causal=fd.define_scalar(True, dtype=DataType.Bool),
        scale=fd.define_scalar(0.25),
    )
    fd.add_output(T2, T0)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 65).to(dtype=torch.bfloat16, device="cuda").reshape((2, 2, 2, 8)),
    torch.arange(65, 129).to(dtype=torch.bfloat16, device="cuda").reshape((2, 2, 2, 8)),
]
outputs = fd.execute(inputs)

actual = inputs[0].cpu()
expected = torch.tensor(
    [
        65.0,
        66.0,
        67.0,
        68.0,
        69.0,
        70.0,
        71.0,
        72.0,
        73.0,
        74.0,
        75.0,
        76.0,
        77.0,
        78.0,
        79.0,
        80.0,
        81.0,
        82.0,
        83.0,
        84.0,
        85.0,
        86.0,
        87.0,
        88.0,
        89.0,
        90.0,
        91.0,
        92.0,
        93.0,
        94.0,
        95.0,
        96.0,
        97.0,
        98.0,
        99.0,
        100.0,
        101.0,
        102.0,
        103.0,
        104.0,
        105.0,
        106.0,
        107.0,
        108.0,
        109.0,
        110.0,
        111.0,
        112.0,
        113.0,
        114.0,
        115.0,
        116.0,
        117.0,
        118.0,
        119.0,
        120.0,
        121.0,
        122.0,
        123.0,
        124.0,
        125.0,
        126.0,
        127.0,
        128.0,
    ],
    dtype=torch.bfloat16,
).reshape((2, 2, 2, 8))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.1, atol=0.1, equal_nan=True)
