"""The `run` and `bisect` commands, and the scripts that they emit, with real releases."""

import json
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import real

from fuseir import read
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.runner import Runner

ROOT = Path(__file__).parents[2]
CORPORA = ROOT / "corpora"
FUSIONS = sorted(CORPORA.glob("*.py"))
FUSIONS.remove(CORPORA / "record.py")
FIXED = "0.2.23.dev20241201"

HEADER = "import torch\nfrom nvfuser_direct import DataType, FusionDefinition\nwith FusionDefinition() as fd:\n"
SQUARE_LINEAR = f"""{HEADER}
    x = fd.define_tensor(shape=[6, 6], contiguity=[True, True], dtype=DataType.Float)
    w = fd.define_tensor(shape=[6, 6], contiguity=[True, True], dtype=DataType.Float)
    b = fd.define_tensor(shape=[6], contiguity=[True], dtype=DataType.Float)
    fd.add_output(fd.ops.linear(x, w, b))
fd.execute([torch.randn(6, 6, device="cuda"), torch.randn(6, 6, device="cuda"), torch.randn(6, device="cuda")])
"""
SWAP = f"""{HEADER}
    x = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    y = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    fd.add_output(fd.ops.set(y), x)
    fd.add_output(fd.ops.set(x), y)
fd.execute([torch.randn(4, device="cuda"), torch.randn(4, device="cuda")])
"""


@pytest.fixture(scope="module", params=[real.OLD, real.NEWEST])
def runner(request):
    with closing(Runner(real.release(request.param), CompileOnly())) as runner:
        yield runner


@pytest.fixture
def versions():
    return ",".join(real.release(name).name for name in (real.OLD, FIXED, real.NEWEST))


@pytest.fixture(autouse=True)
def journals(tmp_path, monkeypatch):
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: tmp_path)


@pytest.mark.release
@pytest.mark.parametrize("path", FUSIONS, ids=lambda path: path.stem)
def test_the_corpus_compiles_to_the_shapes_that_torch_gives(runner, path):
    outcome = real.attempt(runner, read(path))
    assert outcome.kind == "ok", outcome.message
    expected = evaluate(read(path)).outputs
    assert list(outcome.outputs) == [(tuple(x.shape), str(x.dtype).removeprefix("torch.")) for x in expected]
    assert outcome.segments


@pytest.mark.release
def test_run_reports_segments_and_saves_cuda(fuseir, tmp_path):
    options = ("--nvfuser", real.release(real.OLD).python, "--gpu", "a100", "--save-cuda", tmp_path / "cuda", "--json")
    ran = fuseir("run", CORPORA / "dumps/0.2.36/cat_relu.log", *options)
    report = json.loads(ran.out)
    assert (ran.code, report["outcome"], report["device"]) == (0, "ok", "compile-only A100")
    assert report["segments"] == [{"scheduler": "pointwise"}]
    assert ["__global__" in path.read_text() for path in (tmp_path / "cuda").iterdir()] == [True]


@pytest.mark.release
def test_run_exits_1_on_a_failure(fuseir):
    ran = fuseir("run", "--on", "compile", "--nvfuser", real.release(real.OLD).name, stdin=SQUARE_LINEAR)
    assert ran.code == 1 and "signature: mutator.cpp" in ran.out and "compile-only H100" in ran.out


@pytest.mark.release
def test_bisect_finds_a_fix_and_its_guard_works_in_the_real_releases(fuseir, versions, tmp_path):
    (path := tmp_path / "a repro.py").write_text(SQUARE_LINEAR)
    ran = fuseir("bisect", path, "--versions", versions, "--jobs", 2, "--json")
    report = json.loads(ran.out)
    (change,) = report["changes"]
    assert (ran.code, *map(change.get, ("before", "after", "from", "to"))) == (0, real.OLD, FIXED, "error", "ok")
    assert {probe["api"] for probe in report["probes"]} == {"legacy", "direct"}
    again = json.loads(fuseir(*shlex.split(report["command"])[1:], "--json").out)
    assert again["changes"] == report["changes"] and all(probe["resumed"] for probe in again["probes"])
    for name, kind in ((real.OLD, "error"), (FIXED, "ok")):
        with closing(Runner(real.release(name), CompileOnly())) as runner:
            outcome = runner.run_command(["python", "-c", report["guard"]])
        assert outcome.kind == kind and ("known regression" in outcome.message) == (kind == "error")


@pytest.mark.release
def test_the_report_shows_what_changed_in_the_segments(fuseir):
    versions = ",".join(real.release(name).name for name in (real.OLD, real.NEWEST))
    ran = fuseir("bisect", CORPORA / "rotate_half.py", "--versions", versions, "--regress", "segments", "--diff")
    assert ran.code == 0 and "Fewer segments" in ran.out and f"```diff\n--- {real.OLD}" in ran.out


@pytest.mark.release
@pytest.mark.parametrize(("options", "model"), [((), "A100"), (("--gpu", "L40S"), "L40S")])
def test_bisect_models_the_gpu_in_the_header_unless_another_is_named(fuseir, options, model):
    header = "# CUDA devices:\n#  0: NVIDIA A100-SXM4-80GB\n# nvfuser version: 0.2.7+git59a951f\n"
    versions = ",".join(real.release(name).name for name in (real.OLD, FIXED))
    report = json.loads(fuseir("bisect", "--versions", versions, *options, "--json", stdin=header + SQUARE_LINEAR).out)
    assert report["device"] == f"compile-only {model}"
    assert [(change["before"], change["after"]) for change in report["changes"]] == [(real.OLD, FIXED)]


@pytest.mark.release
def test_a_command_is_judged_by_its_exit_code(fuseir, versions):
    line = f"case $FUSEIR_RELEASE in {real.OLD}) exit 0;; {FIXED}) exit 125;; *) exit 7;; esac"
    report = json.loads(fuseir("bisect", "--versions", versions, "--command", line, "--json").out)
    assert [(c["before"], c["after"], c["to"]) for c in report["changes"]] == [(real.OLD, real.NEWEST, "error")]
    assert [entry["release"] for entry in report["skipped"]] == [FIXED]
    for line, message in (("exit 200", "means stop"), ("no-such-program", "neither end")):
        ran = fuseir("bisect", "--versions", versions, "--command", line)
        assert ran.code == 2 and message in ran.err


@pytest.mark.release
def test_an_interrupted_bisection_goes_on_where_it_stopped(versions, tmp_path):
    calls, wait = tmp_path / "calls", tmp_path / "wait"
    wait.touch()
    line = f"echo $FUSEIR_RELEASE >> {calls}; [ $FUSEIR_RELEASE = {FIXED} -a -e {wait} ] && sleep 600; true"
    command = [sys.executable, "-m", "fuseir", "bisect", "--versions", versions, "--command", line]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as first:
        while first.poll() is None and not (calls.exists() and FIXED in calls.read_text()):
            time.sleep(0.05)
        first.send_signal(signal.SIGINT)
        assert "[interrupted]" in first.communicate(timeout=60)[1] and first.returncode == 130
    wait.unlink()
    assert "No change found" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert calls.read_text().split() == [real.NEWEST, real.OLD, FIXED, FIXED]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("bisect", "--versions", "0.2.22"), "not a range"),
        (("bisect", "--versions", "a..b", "--match", "("), "not a regular expression"),
        (("bisect", "--versions", "a..b", "--regress", "slower", "--on", "compile"), "needs `--on gpu`"),
        (("bisect", "--versions", "0.2.22.dev20241030,0.2.22+gitc14d418"), "needs two releases"),
        (("run", "--on", "compile", "--save", "values.pt"), "no values to save"),
        (("run", "--on", "torch", "--nvfuser", "latest"), "go with `--on compile`"),
        (("run", "--gpu", "Z1"), "choose one of A100"),
        (("run", "--on", "compile", "--timeout", "0"), "above 0"),
    ],
)
def test_bad_usage(fuseir, options, message):
    ran = fuseir(*options, CORPORA / "cat_relu.py")
    assert ran.code == 2 and message in ran.err


@pytest.mark.gpu
def test_a_run_agrees_with_torch_and_saves_its_results(fuseir, tmp_path):
    import torch

    inputs = [torch.randn(32), torch.randn(8, 32)]
    torch.save(inputs, tmp_path / "in.pt")
    options = ("--inputs", tmp_path / "in.pt", "--save", tmp_path / "out.pt", *real.value_flags())
    ran = fuseir("run", CORPORA / "running_mean.py", *options)
    assert ran.code == 0 and "agree with torch" in ran.out and {"gpu": "NVIDIA", "cpu": "CPU as"}[real.on()] in ran.out
    saved = torch.load(tmp_path / "out.pt")
    torch.testing.assert_close(saved["outputs"][0], inputs[1].tanh())
    torch.testing.assert_close(saved["inputs_after"][0], inputs[0].lerp(inputs[1].sum(0), 0.1))


@pytest.mark.gpu
def test_a_swap_in_place_is_a_mismatch(fuseir):
    ran = fuseir("run", *real.value_flags(), "--json", stdin=SWAP)
    assert (ran.code, json.loads(ran.out)["outcome"]) == (1, "mismatch")


@pytest.mark.gpu
@pytest.mark.parametrize("regress", ["error", "mismatch", "slower"])
def test_bisect_with_values(fuseir, regress):
    if regress == "slower":
        real.require_gpu("only hardware has times")
    pythons = ",".join(str(release.python) for release in real.value_releases(2)[-2:])
    options = ("--versions", pythons, "--on", real.on(), "--regress", regress, "--json")
    ran = fuseir("bisect", CORPORA / "layer_norm.py", *options)
    report = json.loads(ran.out)
    assert ran.code == 0 and [probe["outcome"] for probe in report["probes"]] == ["ok", "ok"]
    assert [len(probe["milliseconds"]) for probe in report["probes"]] == [3 * (regress == "slower")] * 2
