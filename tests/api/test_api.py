import collections
import inspect
import re
import subprocess
import sys

import pytest
import torch
from samples import CORPORA

import fuseir

NEW = CORPORA / "dumps/0.2.36"


def test_the_main_job():
    fusion = fuseir.read(NEW / "cat_relu.log", shapes={"T0": (2, 5, 10), "T1": [2, 5, 3]})
    hoisted = fuseir.rewrite(fusion, pad_hoist=True)
    inputs = [torch.randn(2, 5, 10), torch.randn(2, 5, 3)]
    assert "cat" not in [op.kind for op in hoisted.ops]
    assert fuseir.check(hoisted) == []
    for format in ("script", "json"):
        again = fuseir.read(fuseir.emit(hoisted, format=format))
        assert torch.equal(fuseir.evaluate(again, inputs).outputs[0], torch.cat([inputs[0], inputs[1].relu()], -1))
    assert fuseir.evaluate(hoisted).outputs[0].shape == (2, 5, 13)


def test_an_assumption_is_a_warning_until_the_fact_is_given(recwarn):
    with pytest.warns(fuseir.FuseirWarning, match="assumed-fill") as caught:
        fuseir.evaluate(fuseir.read(NEW / "pad_fill.log"))
    assert caught[0].filename == __file__
    pad = next(op for op in fuseir.read(NEW / "pad_fill.log").ops if op.kind == "pad")
    given = fuseir.read(NEW / "pad_fill.log", fills={pad.outputs[0].name: -1.25})
    assert fuseir.evaluate(given).outputs[0][0, 0] == -1.25
    assert not recwarn


def test_stages_segments_guards_and_errors():
    assert [fusion.stage for fusion in fuseir.read_all(NEW / "two_reductions.log")][-1] == "segmented"
    segment = fuseir.read(NEW / "two_reductions.log", segment=0)
    assert [found.severity for found in fuseir.guard(segment, [])] == ["error"]
    with pytest.raises(fuseir.FuseirError) as raised:
        fuseir.read("no dump\nhere\n")
    assert raised.value.diagnostic.code == "no-dump"


def test_the_functions_outlive_the_import_of_their_namesakes():
    program = "import fuseir.cli, fuseir.check.guard, fuseir.emit.script, fuseir.rewrite.driver, fuseir as f\n"
    program += "assert all(map(callable, (f.read, f.check, f.emit, f.rewrite)))"
    assert subprocess.run([sys.executable, "-c", program], cwd=CORPORA.parent).returncode == 0


def test_the_manual_names_each_public_name_and_argument():
    manual = (CORPORA.parent / "docs/python.md").read_text()
    for name in fuseir.__all__:
        function = getattr(fuseir, name)
        words = [name, *(inspect.signature(function).parameters if inspect.isfunction(function) else ())]
        assert [word for word in words if not re.search(rf"\b{word}\b", manual)] == []


def test_inputs_may_come_in_any_container():
    fusion, inputs = fuseir.read(NEW / "cat_relu.log"), [torch.randn(2, 5, 10), torch.randn(2, 5, 3)]
    expected = fuseir.evaluate(fusion, inputs).outputs[0]
    for several in (collections.deque(inputs), dict(enumerate(inputs)).values(), iter(inputs)):
        assert torch.equal(fuseir.evaluate(fusion, several).outputs[0], expected)
    assert fuseir.guard("Float(2, 5, 10)", inputs[0]) == []
    assert [found.code for found in fuseir.guard("Float(2, 5, 10)", torch.tensor(1.0))] == ["guard-rank"]
