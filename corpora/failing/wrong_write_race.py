"""A sum that is written into an input which another op reads."""

# nvfuser version: 0.2.36+git7e04d26
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[], contiguity=[], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)
    T2 = fd.ops.sum(T1, dims=[0])
    T3 = fd.ops.sub(T0, T2)
    fd.add_output(T3)
    fd.add_output(T2, T0)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

inputs = [
    torch.arange(1, 2).to(dtype=torch.float32, device="cuda").reshape(()),
    torch.arange(2, 4).to(dtype=torch.float32, device="cuda").reshape((2,)),
]
outputs = fd.execute(inputs)

actual = outputs[0].cpu()
expected = torch.tensor([-4.0], dtype=torch.float32).reshape(())
print("nvFuser gives", actual, "and torch gives", expected, sep="\n")
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
