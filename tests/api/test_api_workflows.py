"""`run`, `diff`, `bisect`, `reduce` and verification, called from Python."""

import inspect
import json
import pickle
import re
import typing
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
import real
import torch
from samples import CORPORA

import fuseir as api
from benchmarks.reducers import SQUARE_LINEAR, buried
from fuseir.editor import Editor
from fuseir.rewrite import driver
from fuseir.rewrite.rule import Candidate, Rule, Step

NEW = CORPORA / "dumps/0.2.36"
CAT = CORPORA / "cat_relu.py"
ONE_EXP = buried("r = fd.ops.exp(fd.ops.add(fd.ops.add(a, b), c))", 10)


@pytest.fixture(autouse=True)
def journals(tmp_path, monkeypatch):
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: tmp_path)


def test_run_on_torch_gives_the_values_and_says_what_it_picked(capsys):
    a, b = torch.randn(2, 5, 10), torch.randn(2, 5, 3)
    found = api.run(api.read(CAT), [a, b])
    assert (found.outcome, found.device, found.outputs) == ("ok", "torch", (((2, 5, 13), "float32"),))
    assert torch.equal(found.results.outputs[0], torch.cat([a, b.relu()], -1))
    events = []
    codes = [said.code for said in api.run(NEW / "cat_relu.log", progress=events.append).diagnostics]
    assert {"picked-sizes", "random-inputs"} <= set(codes)
    assert any("picked T0=" in str(event) for event in events)
    assert capsys.readouterr() == ("", "")


def test_diff_of_two_fusions_and_of_two_stages():
    fusion = api.read(CAT)
    assert api.diff(fusion, CAT).same
    hoisted = api.diff(fusion, api.rewrite(fusion, pad_hoist=True))
    assert not hoisted.same and {change.kind for change in hoisted.changes} >= {"added", "removed"}
    assert api.diff(NEW / "cat_relu.log").after.endswith("(fusion 3, segmented)")


def test_reduce_with_a_command_in_another_process(capsys):
    events = []
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        found = api.reduce(ONE_EXP, command="grep -q ops.exp", jobs=2, executor=executor, progress=events.append)
    assert (found.ops, [op.kind for op in found.fusion.ops]) == (1, ["exp"])
    assert found.files.script.read_text() == found.script
    assert (events[-1].ops, pickle.loads(pickle.dumps(found))) == (1, found)
    assert capsys.readouterr() == ("", "")


def test_an_exception_in_the_callback_stops_a_search_that_then_resumes():
    def stop(event):
        if (event.probes or 0) > 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.reduce(ONE_EXP, command="grep -q ops.exp", progress=stop)
    assert api.reduce(ONE_EXP, command="grep -q ops.exp").resumed > 3


def test_a_rewrite_that_changes_a_value_raises(monkeypatch):
    def drop_relu(fusion):
        for op in (op for op in fusion.ops if op.kind == "relu"):
            editor = Editor(fusion)
            editor.add("abs", x=op.tensors[0])
            editor.replace(op)
            yield Candidate(editor, [Step("wrong", "made a relu an abs")])

    assert api.rewrite(api.read(CAT), pad_hoist=True, verify=True) == api.rewrite(api.read(CAT), pad_hoist=True)
    monkeypatch.setitem(driver.RULES, "pad-hoist", Rule(drop_relu))
    with pytest.raises(api.FuseirError, match="the rewrite changed a result"):
        api.rewrite(api.read(CAT), pad_hoist=True, verify=True)


@pytest.mark.parametrize("path", sorted(CORPORA.glob("dumps/*/pad_fill.log")), ids=lambda path: path.parent.name)
@pytest.mark.parametrize(
    ("words", "call"),
    [
        (["run"], api.run),
        (["emit", "--api", "direct"], lambda path: api.emit(api.read(path))),
        (["diff"], api.diff),
        (["rewrite", "--pad-hoist", "--verify"], lambda path: api.rewrite(api.read(path), pad_hoist=True, verify=True)),
        (["reduce", "--command", "grep -q ops.exp"], lambda path: api.reduce(path, command="grep -q ops.exp")),
    ],
)
def test_the_warnings_are_those_of_the_command_line(fuseir, path, words, call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(path)
    assert {(one.category, one.filename) for one in caught} == {(api.FuseirWarning, __file__)}
    assert {str(one.message) for one in caught} == set(re.findall(r"warning: (.*)", fuseir(*words, path).err))


FUNCTIONS = [function for name in api.__all__ if inspect.isfunction(function := getattr(api, name))]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_an_argument_of_the_wrong_kind_is_a_fuseir_error(function):
    parameters = inspect.signature(function).parameters
    good = {"source": CAT, "a": CAT, "fusion": api.read(CAT), "expected": api.read(CAT), "inputs": []}
    good |= {"paths": CAT, "versions": "latest", "folder": "bugs"}
    required = {name: good[name] for name, one in parameters.items() if one.default is one.empty}
    for name in (name for name, one in parameters.items() if "bool" not in str(one.annotation)):
        for bad in (object(), b"bytes", "a\0b"):
            with pytest.raises(api.FuseirError, match=f"`{name}` must be"):
                function(**{**required, name: bad})
    assert typing.get_type_hints(function)["return"]


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda: api.run("no-such-file.log"), "cannot-read"),
        (lambda: api.run(CORPORA), "cannot-read"),
        (lambda: api.run(CAT, [torch.ones(2)]), "input-mismatch"),
        (lambda: api.run(CAT, ["a", None]), "bad-inputs"),
        (lambda: api.run(CAT, "no-such-file.pt"), "cannot-read"),
        (lambda: api.run(CAT, nvfuser="0.x"), "bad-release"),
        (lambda: api.evaluate(api.read(CAT), []), "input-mismatch"),
        (lambda: api.diff(api.read(CAT)), "bad-usage"),
        (lambda: api.diff(CAT, nvfuser="latest"), "bad-usage"),
        (lambda: api.bisect(CAT, "0.2.22"), "bad-release"),
        (lambda: api.bisect(CAT, []), "bad-release"),
        (lambda: api.bisect(versions="0.2.22..0.2.23"), "bad-usage"),
        (lambda: api.reduce(CAT, match="("), "bad-usage"),
        (lambda: api.reduce(CAT, command="true"), "no-failure"),
    ],
)
def test_bad_input_is_a_fuseir_error(call, code):
    with pytest.raises(api.FuseirError) as raised:
        call()
    assert raised.value.diagnostic.code == code


@pytest.mark.release
def test_a_real_failure_is_run_reduced_and_bisected(fuseir):
    old, fixed = real.release(real.OLD).name, real.release("0.2.23.dev20241201").name
    script = buried(SQUARE_LINEAR, 4)
    ran = api.run(script, nvfuser=old)
    assert (ran.outcome, ran.nvfuser, ran.results) == ("error", old, None)
    printed = json.loads(fuseir("run", "--nvfuser", old, "--json", stdin=script).out)
    assert {**json.loads(json.dumps(ran.details)), "seconds": 0} == {**printed, "seconds": 0}
    small = api.reduce(script, nvfuser=old)
    assert (small.ops, small.signature) == (1, ran.signature)
    events = []
    (change,) = api.bisect(small.fusion, [old, fixed], progress=events.append).changes
    assert (change.before.release, change.before.result, change.after.result) == (old, "error", "ok")
    assert f"{fixed}: ok" in map(str, events)


@pytest.mark.release
def test_two_real_releases_are_compared_and_a_rewrite_is_verified_in_one():
    releases = [real.release(name).name for name in (real.OLD, real.NEWEST)]
    difference = api.diff(CORPORA / "rotate_half.py", nvfuser=releases)
    assert not difference.same and difference.before == f"{real.OLD} (segmented)"
    events = []
    api.rewrite(api.read(CORPORA / "cat_sum.py"), pad_hoist=True, nvfuser=real.NEWEST, progress=events.append)
    assert "before, 1 segment (reduction) after" in str(events[-2])
    assert "3 kernels before and 1 after" in str(events[-1])


@pytest.mark.gpu
def test_the_main_job_gives_the_right_values():
    a, b = torch.randn(2, 5, 10), torch.randn(2, 5, 3)
    hoisted = api.rewrite(api.read(NEW / "cat_relu.log"), pad_hoist=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        found = api.run(hoisted, [a, b], on=real.on(), nvfuser=real.value_releases()[-1].python, executor=executor)
    assert (found.outcome, found.compared) == ("ok", True)
    assert torch.equal(found.results.outputs[0], torch.cat([a, b.relu()], -1))
