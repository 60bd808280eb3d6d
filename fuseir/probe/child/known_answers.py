"""The CPU device's self-check: a script that fails unless a release's kernels really run, and give known values.

It uses only what every release has. Its text is run as a probe's script, with `nvfuser` replaced by the release's API.
"""

import ctypes

import nvfuser
import torch

ROWS, COLUMNS = 5, 67
kernels_run = ctypes.CDLL("libcuda.so.1").fuseir_kernels_run
kernels_run.restype = ctypes.c_long

values = [[float(row * COLUMNS + column) for column in range(COLUMNS)] for row in range(ROWS)]
given = torch.tensor(values, device="cuda")
expected = {
    "pointwise": [[value * value + value for value in row] for row in values],
    "reduction": [sum(row) for row in values],
}
for kind, wanted in expected.items():
    with nvfuser.FusionDefinition() as fd:
        x = fd.from_pytorch(given)
        fd.add_output(fd.ops.add(fd.ops.mul(x, x), x) if kind == "pointwise" else fd.ops.sum(x, [1]))
    before = kernels_run()
    result = fd.execute([given])
    (output,) = result[0] if isinstance(result, tuple) else result
    if kernels_run() == before:
        raise RuntimeError(f"its {kind} kernel never reached the device")
    if output.tolist() != wanted:
        raise RuntimeError(f"its {kind} kernel gave wrong values")
