"""Small fusions over given tensors, and the verdict on results for them."""

import torch
from samples import one

from fuseir.analysis.reference.interpreter import sized_for
from fuseir.analysis.reference.judge import Expectation
from fuseir.ir import dtypes
from fuseir.records import Evaluation


def fusion_over(body, **tensors):
    """The fusion of `body`, in which `o` is `fd.ops`, `out` adds an output, and each tensor is an input."""
    lines = ["o, out = fd.ops, fd.add_output"]
    for name, x in tensors.items():
        dtype = dtypes.DTYPES[str(x.dtype).removeprefix("torch.")].frontend
        lines.append(f"{name} = fd.define_tensor({list(x.shape)}, True, DataType.{dtype})")
    return one("\n".join([*lines, body]))


def expectation(body, **tensors):
    inputs = list(tensors.values())
    return Expectation(sized_for(fusion_over(body, **tensors), inputs), inputs)


def verdict(expected, *outputs, coarseness=0.0):
    return expected.judge(Evaluation(list(outputs), expected.inputs), coarseness)


def randn(*shape, seed=0, dtype=torch.float32):
    wide = dtype if dtype.is_complex else torch.float64
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=wide).to(dtype)


def unwritten(like):
    """A tensor as the CPU device allocates it."""
    halves = torch.full((like.numel() * like.element_size() // 2,), 0x7FF9, dtype=torch.int16)
    return halves.view(like.dtype).view(like.shape)
