"""Each workflow on the CPU device, with real releases. The tutorial's test finds, shrinks and bisects a wrong value."""

import json

import pytest
import real
import torch
from repros import LOST_EXPANSION, NEG, call, repro
from samples import CORPORA

import fuseir as api
from fuseir.ir import Example
from fuseir.ops.target import Target
from fuseir.probe.devices import gpu
from fuseir.probe.outcome import Outcome
from fuseir.read import read_text
from fuseir.workflows import room
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.showing import _check_of_types, _known_inputs

WRONG = CORPORA / "failing/upsample_cat.py"
release = pytest.mark.release


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    monkeypatch.setattr(gpu, "has_gpu", lambda: False)


@release
def test_saving_needs_values_and_says_which_were_not_checked(fuseir, tmp_path):
    noise = "fd.ops.uniform(fd.define_scalar(0.0), fd.define_scalar(1.0), shape=[4], dtype=DataType.Float)"
    torch.save([x := torch.randn(3, 5)], tmp_path / "in.pt")
    options = ("--nvfuser", real.release().name, "--inputs", tmp_path / "in.pt", "--save", tmp_path / "out.pt")
    ran = fuseir("run", *options, stdin=repro(f"{NEG}fd.add_output({noise})", call(3, 5), gpu="NVIDIA A100-SXM4-80GB"))
    assert ran.code == 0 and ran.out.startswith("ok on CPU as A100,") and "[chosen-device]" in ran.err
    assert "agree with torch, apart from the values of T" in ran.out and "[random-outputs]" in ran.err
    assert torch.equal(torch.load(tmp_path / "out.pt")["outputs"][0], -x)


@release
def test_the_api_sanitizes_and_reports_no_time():
    found = api.run(repro(NEG, call(3, 5)), nvfuser=real.release().name, sanitize=True)
    assert (found.outcome, found.device, found.compared) == ("ok", "CPU as H100, sanitized", True)
    assert not found.details["milliseconds"]


@release
def test_verify_fails_where_only_nvfuser_gets_the_rewritten_fusion_wrong(fuseir, monkeypatch):
    from fuseir.rewrite import driver

    # The same values by another route, which nvFuser gets right.
    sound = WRONG.read_text().replace("[doubled,", "[fd.ops.segment_set(doubled),")
    rewritten = driver.rewrite(api.read(WRONG), [])
    monkeypatch.setattr(driver, "rewrite", lambda *_: rewritten)
    ran = fuseir("rewrite", "--remove-sets", "--verify", "--nvfuser", real.release().name, stdin=sound)
    assert (ran.code, ran.out) == (1, "")
    assert "on CPU as H100: " in ran.err and "mismatch (values differ from torch) after [segments]\n  output" in ran.err


@release
def test_verify_only_compiles_what_its_own_choice_of_device_cannot_hold(fuseir, monkeypatch):
    monkeypatch.setattr(room, "need_of", lambda *_: room.Need(10**12, 0))
    ran = fuseir("rewrite", CORPORA / "cat_relu.py", "--pad-hoist", "--verify", "--nvfuser", real.release().name)
    assert ran.code == 0 and "[not-compared]" in ran.err
    assert "on compile-only H100" in ran.err and "values were not checked" in ran.err


SWAP = """
x, y = (fd.define_tensor(shape=[], contiguity=[], dtype=DataType.Float) for _ in range(2))
fd.add_output(y, x)
fd.add_output(x, y)
"""


@release
def test_reduce_goes_on_to_values_and_its_script_checks_an_input(fuseir, tmp_path):
    swap = repro(SWAP, "fd.execute([torch.randn((), device='cuda'), torch.randn((), device='cuda')])")
    small = tmp_path / "small.py"
    ran = fuseir("reduce", "--nvfuser", real.release().name, "-o", small, "--json", "--fresh", stdin=swap)
    found = json.loads(ran.out)
    assert (found["on"], found["device"], found["checks_itself"]) == ("cpu", "CPU as H100", True)
    assert "[chosen-device]" in ran.err and "fuseir run small.py --on cpu" in (tmp_path / "small.report.md").read_text()
    assert small.read_text() == found["script"]
    check = found["script"].partition("fd.execute(inputs)")[2]
    exec(check, {"torch": torch, "outputs": [], "inputs": torch.tensor([2.0, 1.0])})
    with pytest.raises(AssertionError, match="not close"):
        exec(check, {"torch": torch, "outputs": [], "inputs": torch.tensor([1.0, 2.0])})


@pytest.mark.parametrize(
    "wrong", [[torch.ones(5, 4), torch.ones(10, 4)], [torch.ones(10, 4), torch.ones(10, 4).half()], [torch.ones(10, 4)]]
)
def test_the_check_of_a_wrong_kind_of_output_passes_once_that_is_right(wrong):
    case = Case(read_text(repro(LOST_EXPANSION, call(5, 4)))[0], Target())
    kinds = tuple((tuple(x.shape), str(x.dtype).removeprefix("torch.")) for x in wrong)
    check = "\n".join(_check_of_types(case, Outcome("mismatch", outputs=kinds)))
    exec(check, {"torch": torch, "outputs": [torch.ones(10, 4)] * 2})
    with pytest.raises(AssertionError, match=r"should be|not 2"):
        exec(check, {"torch": torch, "outputs": wrong})


@pytest.mark.parametrize("counting", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16", "int64", "bool", "complex64"])
@pytest.mark.parametrize(
    ("shape", "stride"),
    [((), ()), ((0, 2), (2, 1)), ((4, 9), (9, 1)), ((2, 3), (1, 2)), ((2, 3, 2), (3, 1, 0)), ((2, 2), (5, 1))],
)
def test_the_code_of_a_spelled_out_input_makes_the_value_that_was_checked(shape, stride, dtype, counting):
    [(code, value)] = _known_inputs([Example(shape, stride, dtype, "cpu")], counting)
    made = eval(code)
    assert made.dtype == value.dtype and torch.equal(made, value)
    assert made.stride() == stride or not made.numel()
