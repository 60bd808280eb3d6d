# nvfuser version: 0.2.35+git09559b6
import torch
from nvfuser_direct import DataType, FusionDefinition


def nvfuser_fusion(fd: FusionDefinition) -> None:
    T0 = fd.define_tensor(shape=[1, 4096, 4096], contiguity=[None, True, True], dtype=DataType.BFloat16)
    T1 = fd.ops.squeeze(T0, dims=[0])
    fd.add_output(T0)
    fd.add_output(T1)


with FusionDefinition() as fd:
    nvfuser_fusion(fd)

torch.manual_seed(0)
inputs = [
    torch.randn((1, 4096, 4096), dtype=torch.bfloat16, device="cuda"),
]
outputs = fd.execute(inputs)
