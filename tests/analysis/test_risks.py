"""The forms that make nvFuser fail: each smallest one, and a near miss, against the real release."""

import pytest
import real
from repros import repro

from fuseir.analysis.risks import risks
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.read import read_text

_WORDS = """
def tensor(*shape):
    return fd.define_tensor(list(shape), True)
ops = fd.ops
expand = ops.broadcast_in_dim
"""
FORMS = {
    "keeps an expanded axis": (
        "ops.reshape(ops.sum(expand(tensor(4, 6), [4, 6, 8], [0, 1]), [0]), [48])",
        "ops.reshape(ops.sum(expand(tensor(4, 6), [4, 6, 8], [0, 1]), [2]), [24])",
    ),
    "padded alike": (
        "ops.add(ops.pad(ops.reshape(expand(tensor(4), [4, 8], [0]), [2, 2, 8]), [1, 0]),"
        " ops.pad(tensor(2, 2, 8), [1, 0]))",
        "ops.add(ops.pad(ops.reshape(expand(tensor(4), [4, 8], [0]), [4, 2, 4]), [1, 0]),"
        " ops.pad(tensor(4, 2, 4), [1, 0]))",
    ),
    "broadcast over the result": (
        "ops.add(ops.pad(row, [0, 0, 2, 0]), row)",
        "ops.add(ops.pad(row, [0, 0, 2, 0]), tensor(1, 16))",
    ),
    "is also broadcast over": (
        "ops.add(ops.pad(ops.pad(row, [0, 0, 2, 0]), [0, 0, 0, 2]), row)",
        "ops.add(ops.pad(ops.pad(row, [0, 0, 2, 0]), [0, 0, 0, 2]), tensor(1, 16))",
    ),
    "or over what leads to it": (
        "ops.add(ops.pad(square, [8, 0]), ops.permute(ops.pad(square, [0, 0, 0, 8]), [1, 0]))",
        "ops.add(ops.pad(square, [8, 0]), ops.permute(ops.pad(expand(tensor(8), [8, 8], [0]), [0, 0, 0, 8]), [1, 0]))",
    ),
    "and is then broadcast": (
        "ops.add(ops.pad(tensor(1, 8, 1), [0, 1, 1, 0]), tensor(2, 9, 2))",
        "ops.add(ops.pad(tensor(1, 8, 3), [0, 1, 1, 0]), tensor(2, 9, 4))",
    ),
    "two like reductions": (
        "ops.max(cube, [1]), ops.pad(ops.max(ops.maximum(tail, tensor(16, 8, 11)), [1]), [0, 11])",
        "ops.max(cube, [0]), ops.pad(ops.max(ops.maximum(tail, tensor(16, 8, 11)), [1]), [0, 11])",
    ),
}


def fusion_of(outputs):
    shared = {"row": "tensor(1, 16)", "cube": "tensor(16, 8, 12)", "tail": "ops.slice(cube, [0, 0, 1], [16, 8, 12])"}
    shared["square"] = "expand(tensor(8), [8, 8], [0])"
    inputs = "".join(f"{name} = {value}\n" for name, value in shared.items() if name in outputs)
    return read_text(repro(f"{_WORDS}{inputs}for y in [{outputs}]:\n    fd.add_output(y)"))[0]


@pytest.mark.parametrize("words", FORMS)
def test_a_form_is_found_and_its_near_miss_is_not(words):
    failing, sound = map(fusion_of, FORMS[words])
    assert [(words in kind, found.code) for kind, found in risks(failing)] == [(True, "likely-failure")]
    assert list(risks(sound)) == []


@pytest.mark.release
@pytest.mark.parametrize("words", FORMS)
def test_nvfuser_fails_on_the_form_and_not_on_its_near_miss(words):
    runner = real.runner(real.release(), CompileOnly())
    assert [real.attempt(runner, fusion_of(form)).kind for form in FORMS[words]] == ["error", "ok"]
