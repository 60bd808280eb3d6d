"""A short sum beside a Welford reduction of a cat."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.sum(T1, dims=[0])
    T3 = fd.ops.broadcast(T2, is_broadcast_dim=[True])
    T4 = fd.ops.cat([T1, T0], dim=0)
    _, T5, _ = fd.ops.welford(T4, dims=[0])
    fd.add_output(T3)
    fd.add_output(T5)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 3).to(dtype=torch.float32, device="cuda").reshape((2,)),
    torch.arange(3, 5).to(dtype=torch.float32, device="cuda").reshape((2,)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor([7.0], dtype=torch.float32).reshape((1,))
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
