"""`reduce` keeps the calls that a failure needs, and reports only a script that fails again as it is written."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import real
from repros import LOST_EXPANSION, NEG, PRODUCT, TWELVE, call, repro

from benchmarks.reducers import buried
from fuseir.analysis.reference.compare import first_difference
from fuseir.analysis.reference.interpreter import evaluate, random_inputs
from fuseir.analysis.sizes import sized
from fuseir.ops.target import Target
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.job import Job
from fuseir.probe.outcome import Failure, Outcome
from fuseir.read import read_text
from fuseir.workflows.reduce.calls import with_calls_of
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.confirm import Confirmed, suspect_segments
from fuseir.workflows.reduce.cuts import without_ops
from fuseir.workflows.reduce.moves import minimise
from fuseir.workflows.reduce.probes import Prober
from fuseir.workflows.reduce.search import Search

SPLIT_CAT = """
x = fd.define_tensor(shape=[8, 6], contiguity=[True, True], dtype=DataType.Float)
y = fd.define_tensor(shape=[8, 18], contiguity=[True, True], dtype=DataType.Float)
both = fd.ops.cat([fd.ops.reshape(fd.ops.broadcast_in_dim(x, [8, 6, 3], [0, 1]), [8, 18]), y], 0)
fd.add_output(fd.ops.sub(both, fd.ops.max(both, [0], keepdim=True)))
"""
"""nvFuser 0.2.36 puts one of the cat's pads in another segment, and gets the repeat wrong."""


def case_of(script):
    return Case(read_text(script)[0], Target())


def smallest(script, fails):
    with ThreadPoolExecutor(1) as executor:
        minimise(search := Search(case_of(script), lambda case: fails(case.as_written().fusion), executor))
    return search.best.as_written().fusion


def test_only_the_call_and_the_option_that_matter_are_kept():
    options = '_disable_options=["nvtx", "fma"], _enable_options=["kernel_lineinfo"]'
    script = repro(NEG, call(2, 3), call(2, 3), call(5, 3, more=options), call(4, 3, more=options))

    def fails(fusion):
        return any(one.examples[0].shape[:1] == (5,) and "fma" in repr(one.options) for one in fusion.calls)

    (kept,) = smallest(script, fails).calls
    assert (kept.examples[0].shape, kept.options) == ((5,), (("_disable_options", ("fma",)),))


def test_ops_are_cut_from_a_failure_that_needs_two_calls():
    body = NEG.replace("fd.ops.neg(x)", "fd.ops.neg(fd.ops.exp(fd.ops.permute(fd.ops.abs(x), [1, 0])))")

    def fails(fusion):
        shapes = {one.examples[0].shape for one in fusion.calls}
        return len(shapes) > 1 and any(op.kind == "exp" for op in fusion.ops)

    found = smallest(repro(body, call(4, 9), call(4, 9), call(4, 7), call(4, 5)), fails)
    assert ([op.kind for op in found.ops], len(found.calls)) == (["exp"], 2)


def test_the_reference_is_that_of_the_script_and_not_of_the_case():
    whole = case_of(repro(SPLIT_CAT))
    editor_cut = next(op.out.name for op in whole.fusion.ops if op.kind == "pad")
    whole.steps[editor_cut] = next((op, op.tensors) for op in whole.fusion.ops if op.out.name == editor_cut)
    case, jobs = with_calls_of(whole, without_ops({editor_cut}, whole)), []
    probes = SimpleNamespace(outcome=lambda job, former_key: jobs.append(job) or Outcome("ok"))
    Prober(probes, None, Job("a", CompileOnly()), compare=True).outcome(case)
    # A cat that has lost a pad is written as a sum.
    assert "cat" in {op.kind for op in case.fusion.ops}
    assert {"add", "cat"} & {op.kind for op in jobs[0].reference.ops} == {"add"}


@pytest.mark.release
def test_a_segment_that_cuts_a_cat_from_its_pad_means_what_its_script_does():
    whole = case_of(repro(SPLIT_CAT))
    runner = real.runner(real.release(), CompileOnly(nvrtc=False))
    found = Confirmed(whole, Prober(None, None, None), Failure("wrong values"), runner.run(whole.script), 0)
    (case,) = (with_calls_of(whole, part) for part in suspect_segments(found) if "cat" in {op.kind for op in part.ops})
    assert "fd.ops.cat" not in case.script
    inputs = random_inputs(sized(case.fusion))
    results = evaluate(case.fusion, inputs), evaluate(case.as_written().fusion, inputs)
    assert first_difference(case.fusion, *results) is None


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_result_that_does_not_fail_again_gives_way_to_one_that_does(fuseir, folder):
    Path("big.py").write_text(buried("r = fd.ops.exp(fd.ops.add(a, b))", 6))
    # A script of one op fails only the first time that it is seen.
    once = 'sum=$(cksum < {}); grep -qs "$sum" seen && test $(grep -c fd.ops {}) = 1 && exit 0; echo "$sum" >> seen'
    found = json.loads(fuseir("reduce", "big.py", "--command", f"{once}; ! grep -q ops.exp {{}}", "--json").out)
    assert found["ops"] > 1 and found["failed_runs"] > 0
    assert Path(found["files"]["script"]).read_text() == found["script"]


def test_a_failure_that_never_comes_back_is_not_reported_as_reduced(fuseir, folder):
    ran = fuseir("reduce", "--command", "test -e once || { touch once; exit 1; }", stdin=repro(NEG, call(2, 3)))
    assert (ran.code, ran.out, "[no-failure]" in ran.err) == (2, "", True)


def reduced_and_replayed(fuseir, script, *flags, on="compile"):
    found = json.loads(fuseir("reduce", *flags, "--on", on, "-o", "small.py", "--json", stdin=script).out)
    again = fuseir("run", "small.py", "--on", on, *(flags if on != "compile" else ()), "--json")
    assert again.code == 1, again.err
    return found, json.loads(again.out)


@pytest.mark.release
def test_a_wrong_shape_shrinks_with_no_gpu_and_replays_by_its_header(fuseir, folder):
    script = repro(LOST_EXPANSION, call(5, 4), release=real.release().label, gpu="NVIDIA L40S")
    found, again = reduced_and_replayed(fuseir, script)
    assert (found["outcome"], found["ops"] < found["ops_before"]) == ("mismatch", True)
    assert (again["outcome"], again["nvfuser"], again["device"]) == ("mismatch", real.NEWEST, "compile-only L40S")
    assert "`fuseir run small.py --on compile`" in Path("small.report.md").read_text()


@pytest.mark.release
def test_a_failure_of_a_later_call_shrinks(fuseir, folder):
    script = repro(TWELVE, call(3, 4), call(6, 2), call(7, 2))
    found, again = reduced_and_replayed(fuseir, script, "--nvfuser", real.release().name)
    assert (found["ops"] <= 2, found["script"].count("fd.execute")) == (True, 2)
    assert again["signature"] == found["signature"]


@pytest.mark.release
def test_an_option_that_an_old_release_takes_as_a_variable_is_in_the_report(fuseir, folder):
    options = 'device=1, _disable_options=["nvtx", "matmul_expr_eval"]'
    script = repro(PRODUCT, call(8, 8, dtype="float16", device="cuda:1", more=options))
    ran = fuseir("reduce", "--nvfuser", real.release(real.OLD).name, "-o", "small.py", "--json", stdin=script)
    found = json.loads(ran.out)
    assert (found["ops"], found["environment"]) == (1, {"NVFUSER_DISABLE": "matmul_expr_eval"})
    assert "cuda:1" not in found["script"]
    assert "Environment: `NVFUSER_DISABLE=matmul_expr_eval`" in Path("small.report.md").read_text()


@pytest.mark.gpu
def test_wrong_values_beside_a_split_cat_shrink_to_a_script_that_is_wrong(fuseir, folder):
    python = real.value_releases()[-1].python
    found, again = reduced_and_replayed(fuseir, repro(SPLIT_CAT), "--nvfuser", python, on=real.on())
    assert (found["outcome"], again["outcome"]) == ("mismatch", "mismatch")
