"""Where torch on a CPU and nvFuser on a GPU differ, the reference gives what the GPU does."""

from math import inf, nan

import pytest
import real
import torch
from samples import one

from fuseir.analysis.reference.interpreter import evaluate

MAX32, MIN32, MAX64, MIN64 = 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)
DTYPES = {"Float": torch.float32, "Double": torch.float64, "Half": torch.float16, "BFloat16": torch.bfloat16}
DTYPES |= {"Int32": torch.int32, "Int": torch.int64}
TENTH = torch.tensor(0.1).item()
EXTREMES = [inf, -inf, nan, -2.75]

# The dtype and the elements of `x`, the body of the fusion, and the elements of its output.
ROWS = {
    "float to int32": (
        "Float",
        [*EXTREMES, 3e9, -3e9],
        "out(o.cast(x, DataType.Int32))",
        [MAX32, MIN32, 0, -2, MAX32, MIN32],
    ),
    "float to int64": (
        "Float",
        [*EXTREMES, 1e19, -1e19],
        "out(o.cast(x, DataType.Int))",
        [MAX64, MIN64, MIN64, -2, MAX64, MIN64],
    ),
    "double to int32": (
        "Double",
        [*EXTREMES, 2**31 - 0.5],
        "out(o.cast(x, DataType.Int32))",
        [MAX32, MIN32, MIN32, -2, MAX32],
    ),
    "double to int64": (
        "Double",
        [*EXTREMES, 2.0**63],
        "out(o.cast(x, DataType.Int))",
        [MAX64, MIN64, MIN64, -2, MAX64],
    ),
    "half to int32": ("Half", EXTREMES, "out(o.cast(x, DataType.Int32))", [MAX32, MIN32, 0, -2]),
    "half to int64": ("Half", EXTREMES, "out(o.cast(x, DataType.Int))", [MAX64, MIN64, MIN64, -2]),
    "bfloat16 to int32": ("BFloat16", EXTREMES, "out(o.cast(x, DataType.Int32))", [MAX32, MIN32, 0, -2]),
    "bfloat16 to int64": ("BFloat16", EXTREMES, "out(o.cast(x, DataType.Int))", [MAX64, MIN64, MIN64, -2]),
    "float to uint64": ("Float", EXTREMES, "out(o.cast(x, DataType.UInt64))", [2**64 - 1, 0, 2**63, 0]),
    "a scalar to int32": ("Int32", [0], "out(o.add(x, o.cast(3e9, DataType.Int32)))", [MAX32]),
    "a fill to int32": ("Int32", [0], "out(o.add(x, o.full([1], 3e9, DataType.Int32)))", [3_000_000_000 - 2**32]),
    "threshold at a double": ("Float", [0.1, 0.0], "out(o.threshold(x, 0.1, 7.0))", [TENTH, 7]),
    "threshold at a float": ("Float", [0.1], "out(o.threshold(x, fd.define_scalar(0.1, DataType.Float), 7.0))", [7]),
    "threshold of int32": ("Int32", [5], "out(o.threshold(x, 2**31, 7))", [7]),
    "clamp of int32": ("Int32", [5, -5], "out(o.clamp(x, 0, 2**31))", [5, 0]),
    "clamp of int32 from below": ("Int32", [5, -5], "out(o.clamp(x, -(2**40), 3))", [3, -5]),
    "a bfloat16 constant": ("Float", [1], "out(o.mul(x, fd.define_scalar(0.1234567, DataType.BFloat16)))", [0.12346]),
    "a half constant": ("Float", [1], "out(o.mul(x, fd.define_scalar(0.1234567, DataType.Half)))", [0.123457]),
    "a float constant": ("Double", [1], "out(o.mul(x, fd.define_scalar(0.1, DataType.Float)))", [TENTH]),
    "a bfloat16 fill": (
        "Float",
        [1],
        "out(o.pad(x, [0, 1], fd.define_scalar(0.1234567, DataType.BFloat16)))",
        [1, 0.12346],
    ),
    "an updated input": ("Float", [1, 2], "out(o.neg(x), x); out(x)", [-1, -2]),
    "an input that is returned first": ("Float", [1, 2], "out(x); out(o.neg(x), x)", [-1, -2]),
    "a set of an updated input": ("Float", [1, 2], "out(o.neg(x), x); out(o.set(x))", [-1, -2]),
    "a slice of an updated input": ("Float", [1, 2], "out(o.neg(x), x); out(o.slice(x, [1], [2]))", [-2]),
    "a reshape of an updated input": ("Float", [1, 2], "out(o.neg(x), x); out(o.reshape(x, [1, 2]))", [[-1, -2]]),
    "casts of an updated input": (
        "Float",
        [1],
        "out(o.neg(x), x); out(o.cast(o.cast(x, DataType.Double), DataType.Float))",
        [-1],
    ),
    "a reshape that must copy an updated input": (
        "Float",
        [1, 2, 3, 4],
        "out(o.neg(x), x); out(o.reshape(o.permute(o.reshape(x, [2, 2]), [1, 0]), [4]))",
        [1, 3, 2, 4],
    ),
    "a value from an updated input": ("Float", [1, 2], "out(o.neg(x), x); out(o.add(x, x))", [2, 4]),
}
each_row = pytest.mark.parametrize("name", ROWS)


def fusion_of(name):
    dtype, values, body, _ = ROWS[name]
    x = torch.tensor(values, dtype=DTYPES[dtype])
    head = f"o, out, x = fd.ops, fd.add_output, fd.define_tensor([{len(values)}], True, DataType.{dtype})"
    return one(f"{head}\n{body}"), [x]


def assert_is_the_row(outputs, name):
    (got,) = outputs
    assert got.tolist() == torch.tensor(ROWS[name][3], dtype=got.dtype).tolist()


@each_row
def test_the_reference(name):
    assert_is_the_row(evaluate(*fusion_of(name)).outputs, name)


def test_the_reference_does_not_follow_a_bug_of_nvfuser():
    """nvFuser's relu of an integer passes through float, and gives 16777216."""
    fusion = one("fd.add_output(fd.ops.relu(fd.define_tensor([1], True, DataType.Int)))")
    assert evaluate(fusion, [torch.tensor([16777217])]).outputs[0].tolist() == [16777217]


@pytest.mark.gpu
@each_row
def test_nvfuser(name):
    fusion, inputs = fusion_of(name)
    outcome = real.attempt(real.value_runner(), fusion, "direct", inputs, keep=("results",))
    assert outcome.kind == "ok", outcome.message
    assert_is_the_row(real.results_of(outcome).outputs, name)
