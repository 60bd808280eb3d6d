"""Pad hoisting, beyond its golden pairs."""

from collections import Counter
from pathlib import Path

import pytest
import torch
from rules import hoist_pads

from fuseir.analysis.check.checker import check
from fuseir.analysis.reference.verify import verify
from fuseir.frontend import CALLS
from fuseir.frontend.definition import Definition
from fuseir.ir.graph import tensors
from fuseir.read import read_text

ROOT = Path(__file__).parents[2]
GOLDEN = sorted((ROOT / "tests/rewrite/golden/pad-hoist").glob("*.before.txt"))
DUMPS = sorted((ROOT / "corpora/dumps").glob("*/*.log"))


def case_name(path):
    return path.name.removesuffix(".before.txt")


def fusion_in(path):
    return read_text(path.read_text())[0]


def fusion_of(*lines):
    return read_text("\n    ".join(["with FusionDefinition() as fd:", *lines]) + "\n")[0]


@pytest.mark.parametrize("path", [path for path in DUMPS if path.stem == "cat_relu"], ids=lambda path: path.parent.name)
def test_a_replayed_op_has_axes_of_its_own(path):
    after = hoist_pads(fusion_in(path)).fusion
    ops = [op for op in after.ops if op.tensors]
    assert [op.kind for op in ops] == ["pad", "pad", "relu", "add"]
    assert [op.args["x"] for op in ops[:2]] == list(after.inputs)
    assert max(Counter(axis.number for tensor in tensors(after) for axis in tensor.axes).values()) == 1
    assert [any(axis.rf for axis in op.out.axes) for op in ops] == [True, True, False, False]
    assert not any(op.assumed for op in after.ops)
    assert not after.segments and not after.domains


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_stage_of_a_real_dump(path):
    for before in read_text(path.read_text()):
        result = hoist_pads(before)
        if result.changed:
            assert [found for found in check(result.fusion) if found.severity != "note"] == []
            assert verify(before, result.fusion).difference is None
            assert not hoist_pads(result.fusion).changed
        else:
            assert result.fusion is before


def test_an_axis_that_may_be_broadcast_stops_the_pad():
    """The slice has one element if x has three, and then it is broadcast over y."""
    result = hoist_pads(
        fusion_of(
            "x = fd.define_tensor([-1], True)",
            "y = fd.define_tensor([-1], True)",
            "fd.add_output(fd.ops.pad(fd.ops.add(fd.ops.slice(x, [2], [99]), y), [1, 1]))",
        )
    )
    assert not result.changed
    assert "may be broadcast" in result.steps[0].message


def test_widths_of_unknown_sign_pass_an_op_but_do_not_merge():
    before = fusion_of(
        "x = fd.define_tensor([6], True)",
        "n = fd.define_scalar(None, dtype=DataType.Int)",
        "fd.add_output(fd.ops.pad(fd.ops.tanh(fd.ops.pad(x, [n, 0])), [2, 0]))",
    )
    after = hoist_pads(before).fusion
    assert [op.kind for op in after.ops if op.tensors] == ["pad", "pad", "tanh"]
    assert [verify(before, after, [torch.randn(6), n]).difference for n in (-3, 0, 2)] == [None] * 3


def test_a_fill_that_is_an_input_only_merges():
    before = fusion_of(
        "x = fd.define_tensor([6], True)",
        "s = fd.define_scalar(None)",
        "fd.add_output(fd.ops.pad(fd.ops.pad(fd.ops.neg(x), [1, 0], s), [2, 3], s))",
    )
    after = hoist_pads(before).fusion
    assert [op.kind for op in after.ops] == ["neg", "pad"]
    assert verify(before, after).difference is None


def test_a_select_follows_the_new_axes(fuseir):
    text = (ROOT / "tests/rewrite/golden/pad-hoist/casts.before.txt").read_text().replace("fd.add_output(", "y = (")
    printed = fuseir(
        "parse", "--format", "ir", stdin=text + "    fd.add_output(fd.ops.select(y, fd.define_scalar(2), 1))\n"
    ).out
    hoisted = fuseir("rewrite", "--pad-hoist", "--format", "ir", stdin=printed).out
    assert "= cat(" not in hoisted
    assert [op.args["dim"] for op in read_text(hoisted)[0].ops if op.kind == "select"] == [1]


def _deep_chain(call, inputs):
    x = inputs()
    for _ in range(3000):
        x = call("tanh", x)
    return call("cat", [x, inputs()], 0)


def _deep_cats(call, inputs):
    x = inputs()
    for _ in range(600):
        x = call("cat", [call("neg", x), inputs()], 0)
    return x


def _diamonds(call, inputs):
    x = inputs()
    for _ in range(1000):
        x = call("mul", call("sigmoid", x), call("neg", x))
    return call("cat", [x, x], 0)


@pytest.mark.parametrize("shape", [_deep_chain, _deep_cats, _diamonds])
def test_large_graphs_grow_by_a_small_factor(shape):
    fd = Definition()
    fd.add_output(shape(lambda name, *args: CALLS[name](fd, *args), lambda: fd.define_tensor([-1], True)))
    before = fd.finish()
    after = hoist_pads(before).fusion
    inputs = {value.name for value in after.inputs}
    assert all(op.args["x"].name in inputs for op in after.ops if op.kind == "pad")
    assert len(after.ops) <= 2 * len(before.ops)
