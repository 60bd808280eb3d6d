"""nvFuser moves a repeat forward and loses its order. What fuseir predicts, against what real releases do."""

import pytest
import real
import torch
from samples import one

import fuseir
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.read import read_text

INTERLEAVED = "o.reshape(o.broadcast_in_dim(x, [2, 3, 4], [0, 2]), [6, 4])"
TILED = "o.reshape(o.broadcast_in_dim(x, [3, 2, 4], [1, 2]), [6, 4])"
CASES = {
    "a unary op": (INTERLEAVED, "[o.neg(r)]", True),
    "a broadcast operand": (INTERLEAVED, "[o.mul(r, o.broadcast_in_dim(row, [6, 4], [1]))]", True),
    "branches that meet": (INTERLEAVED, "[o.add(o.neg(r), o.exp(r))]", True),
    "a slice of another axis": (INTERLEAVED, "[o.slice(r, [0, 1], [6, 3])]", True),
    "a move that stops before a sum": (INTERLEAVED, "[o.sum(o.exp(r), [1])]", True),
    "the last axis": ("o.reshape(o.broadcast_in_dim(x, [2, 4, 3], [0, 1]), [2, 12])", "[o.neg(r)]", True),
    "tiled": (TILED, "[o.neg(r)]", False),
    "the next axis tiled": ("o.reshape(o.broadcast_in_dim(x, [2, 3, 4], [0, 2]), [2, 12])", "[o.neg(r)]", False),
    "nothing after it": (INTERLEAVED, "[r]", False),
    "a set after it": (INTERLEAVED, "[o.neg(o.set(r))]", False),
    "a full operand": (INTERLEAVED, "[o.mul(r, full)]", False),
    "branches that stay apart": (INTERLEAVED, "[o.neg(r), o.exp(r)]", False),
    "a slice of that axis": (INTERLEAVED, "[o.slice(r, [1, 0], [5, 4])]", False),
    "a sum at once": (INTERLEAVED, "[o.sum(r, [1])]", False),
}
INTERLEAVED_BY_SIZE = "o.broadcast_in_dim(x, [x.size(0), 3, x.size(1)], [0, 2])"
# Cases over an input whose sizes are not fixed.
SYMBOLIC = {
    "to fixed sizes": (f"o.reshape({INTERLEAVED_BY_SIZE}, [6, 4])", "[o.neg(r)]", True),
    "to a product": (f"o.reshape({INTERLEAVED_BY_SIZE}, [o.mul(x.size(0), 3), x.size(1)])", "[o.neg(r)]", True),
    "with an axis of 1 dropped": (
        "o.reshape(o.broadcast_in_dim(x, [1, x.size(0), 3, x.size(1)], [1, 3]), [6, 4])",
        "[o.neg(r)]",
        True,
    ),
    "with an axis of 1 added": (f"o.reshape({INTERLEAVED_BY_SIZE}, [6, 4, 1])", "[o.neg(r)]", False),
    "tiled to fixed sizes": (f"o.reshape({INTERLEAVED_BY_SIZE}, [2, 12])", "[o.neg(r)]", False),
    "tiled to a product": (f"o.reshape({INTERLEAVED_BY_SIZE}, [x.size(0), o.mul(x.size(1), 3)])", "[o.neg(r)]", False),
}
CASES |= SYMBOLIC
each_case = pytest.mark.parametrize("name", CASES)


def fusion_of(name, has_inputs=False):
    repeat, outputs, _ = CASES[name]
    shapes = [[2, 4], [4], [6, 4]]
    declared = [[-1, -1], *shapes[1:]] if name in SYMBOLIC else shapes
    return one(
        f"o = fd.ops\nx, row, full = (fd.define_tensor(shape, True) for shape in {declared})\n"
        f"r = {repeat}\nfor value in {outputs}:\n    fd.add_output(value)\n"
        + f"fd.execute([torch.randn(shape, device='cuda') for shape in {shapes}])"
        * has_inputs
    )


@pytest.mark.parametrize("has_inputs", [True, False])
@each_case
def test_check_names_the_repeats_that_move(name, has_inputs):
    codes = [found.code for found in fuseir.check(fusion_of(name, has_inputs), nvfuser="0.2.36")]
    assert codes == ["version-repeat-order"] * CASES[name][2]


@pytest.mark.parametrize(
    ("release", "said"),
    [
        ("0.2.26", None),
        ("2025-04-15", None),
        ("0.2.27", "some builds"),
        ("2025-07-01", "in nvFuser"),
        ("0.2.40", "some"),
    ],
)
def test_the_releases_that_have_it(release, said):
    found = fuseir.check(fusion_of("a unary op"), nvfuser=release)
    assert [said in one.message for one in found] == [True] * bool(said)


@pytest.fixture(scope="module")
def newest():
    return real.runner(real.release(), CompileOnly(nvrtc=False))


@pytest.mark.release
@each_case
def test_the_newest_release_changes_just_those(newest, name):
    fusion = fusion_of(name, has_inputs=True)
    script = fuseir.emit(fusion)
    assert ("would give a wrong result" in (newest.run(script).message or "")) == CASES[name][2]
    outcome = newest.run(script.replace("raise RuntimeError", "str"), env={"NVFUSER_DUMP": "fusion_ir_preseg"})
    inputs = [torch.randn(shape) for shape in ([2, 4], [4], [6, 4])]
    before, after = (fuseir.evaluate(one, inputs).outputs[0] for one in (fusion, read_text(outcome.dump)[-1]))
    assert torch.allclose(before, after) != CASES[name][2]


@pytest.mark.gpu
@each_case
def test_nvfuser_gets_just_those_wrong(name):
    fusion = fusion_of(name, has_inputs=True)
    outcome = real.attempt(real.value_runner(), fusion, compare=True)
    assert outcome.kind == ("mismatch" if CASES[name][2] else "ok")
