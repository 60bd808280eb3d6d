"""`fuseir reduce` from the command line: with commands of the user's own, real releases, and a real GPU."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import real
from random_fusions import random_fusion

from benchmarks.reducers import SQUARE_LINEAR, buried
from fuseir.ops.target import Target
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.outcome import Failure, Outcome
from fuseir.probe.runner import Runner
from fuseir.read import read_text
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.confirm import Confirmed, suspect_segments
from fuseir.workflows.reduce.moves import minimise
from fuseir.workflows.reduce.probes import Prober
from fuseir.workflows.reduce.search import Search

ROOT = Path(__file__).parents[2]
SUM = "r = fd.ops.add(fd.ops.add(a, b), c)"


@pytest.fixture
def script(tmp_path, monkeypatch):
    """A script with one `exp` among 30 other ops, in the current folder, and an empty cache."""
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("big one.py").write_text(buried(f"{SUM}\nr = fd.ops.exp(r)", 30))
    return Path("big one.py")


def calls(text):
    return [part.partition("(")[0] for part in text.split("fd.ops.")[1:]]


@pytest.mark.parametrize(
    "command", ["grep -q ops.exp", "! grep -q ops.exp {}", 'grep -q ops.exp "$FUSEIR_SCRIPT" && exit 3; true']
)
def test_a_command_may_say_yes_either_way(fuseir, script, command):
    before = script.read_text()
    ran = fuseir("reduce", script, "--command", command, "-j", "2")
    assert (ran.code, calls(ran.out)) == (0, ["exp"])
    assert "1 op left" in ran.err
    assert script.read_text() == before


def test_it_does_not_slide_to_another_failure(fuseir, script):
    command = "grep -q ops.exp {} && echo 'KeyError: ours' >&2 || echo 'KeyError: another' >&2; exit 1"
    found = json.loads(fuseir("reduce", script, "--command", command, "--json").out)
    assert (calls(found["script"]), found["signature"], found["flaky"]) == (["exp"], "KeyError: ours", False)


def test_a_probe_that_crashes_does_not_end_the_search(fuseir, script):
    ran = fuseir("reduce", script, "--command", "grep -q ops.exp {} || kill -SEGV $$")
    assert (ran.code, calls(ran.out)) == (0, ["exp"])


@pytest.mark.parametrize("command", ["true", "false", "no-such-program-here"])
def test_a_command_that_tells_nothing_is_refused(fuseir, script, command):
    ran = fuseir("reduce", script, "--command", command, "-o", "small.py")
    assert ran.code == 2
    assert "does not see a failure" in ran.err or "cannot run the command" in ran.err
    assert not Path("small.py").exists()


def test_a_flaky_failure_is_reported_and_still_reduced(fuseir, script):
    command = "echo >> runs; grep -q ops.exp {} && test $(($(wc -l < runs) % 3)) = 1"
    ran = fuseir("reduce", script, "--command", command, "-o", "small.py")
    assert (ran.code, calls(Path("small.py").read_text())) == (0, ["exp"])
    assert "[flaky]" in ran.err
    assert "The failure is flaky" in Path("small.report.md").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_its_best_script_and_resumes(fuseir, script, stop):
    command = (
        "cksum < {} >> seen; if test $(wc -l < seen) = 9; then echo > waiting; exec sleep 60; fi; grep -q ops.exp {}"
    )
    arguments = ["reduce", str(script), "--command", command, "-o", "small.py"]
    os.mkfifo("waiting")
    first = subprocess.Popen([sys.executable, "-m", "fuseir", *arguments], env={**os.environ, "PYTHONPATH": str(ROOT)})
    Path("waiting").read_text()
    first.send_signal(stop)
    assert first.wait(30) == (130 if stop == signal.SIGINT else -stop)
    so_far = calls(Path("small.py").read_text())
    assert "exp" in so_far
    assert 1 < len(so_far) < 30

    found = json.loads(fuseir(*arguments, "--json").out)
    assert (found["resumed"], calls(Path("small.py").read_text())) == (8, ["exp"])
    seen = Path("seen").read_text().splitlines()
    assert len(seen) == found["probes"] + 1


def test_the_users_files_are_never_overwritten(fuseir, script):
    Path("small.report.md").write_text("my notes")
    before = script.read_text()
    for flags in (["-o", script], ["--report", script], ["-o", "small.py"]):
        ran = fuseir("reduce", script, "--command", "grep -q ops.exp", *flags)
        assert (ran.code, "[would-overwrite]" in ran.err) == (2, True)
    assert (script.read_text(), Path("small.report.md").read_text()) == (before, "my notes")


@pytest.mark.parametrize(
    "flags",
    [["--match", "("], ["--command", " "], ["--command", "true", "--ablate"], ["--command", "true", "-o", "no/x.py"]],
)
def test_bad_usage(fuseir, script, flags):
    ran = fuseir("reduce", script, *flags)
    assert (ran.code, ran.out, ran.err.count("error:")) == (2, "", 1)


def test_a_failure_in_dead_code_is_found(fuseir, script):
    script.write_text(buried(f"{SUM}\nunused = fd.ops.exp(r)", 10))
    ran = fuseir("reduce", script, "--command", "grep -q ops.exp {} && exit 1; exit 125")
    assert calls(ran.out) == ["exp"]


def test_a_dump_with_segments_reduces_and_offers_the_segment_that_failed(fuseir, script):
    path, whole = next(
        (path, fusion)
        for path in sorted((ROOT / "corpora" / "dumps").rglob("two_reductions*"))
        for fusion in read_text(path.read_text())
        if len(fusion.segments) > 1
    )
    assert calls(fuseir("reduce", path, "--command", "grep -q ops.sum").out) == ["sum"]
    outcome = Outcome("error", message=f"Error from segmentation group {whole.segments[1].id}: it broke")
    found = Confirmed(Case(whole, Target()), Prober(None, None, None), Failure("it broke"), outcome, 0)
    (part,) = suspect_segments(found)
    assert {op.out.name for op in part.ops} == set(whole.segments[1].ops)


@pytest.mark.release
def test_a_real_error_in_one_connected_graph(fuseir, tmp_path):
    release = real.release(real.OLD)
    (tmp_path / "big.py").write_text(buried(SQUARE_LINEAR, 40))
    arguments = ("reduce", tmp_path / "big.py", "--nvfuser", release.name, "-o", tmp_path / "small.py", "--json")
    found = json.loads(fuseir(*arguments, "--fresh", "--ablate", "-j", "2").out)
    assert (calls(found["script"]), found["failed_runs"]) == (["linear"], found["runs"])
    assert found["signature"].startswith("mutator.cpp: Two-hop")
    effects = {(row["variable"], row["option"]): row["effect"] for row in found["ablation"]}
    assert effects["NVFUSER_DISABLE", "index_hoist"] == effects["NVFUSER_ENABLE", "kernel_lineinfo"] == "same"
    report = (tmp_path / "small.report.md").read_text()
    for part in (found["script"], release.name, "compile-only H100", "Two-hop mutations", "### Options"):
        assert part in report
    again = json.loads(fuseir(*arguments, "-j", "1").out)
    assert (again["script"], again["resumed"]) == (found["script"], again["probes"])


@pytest.mark.release
def test_ablation_names_the_option_that_helps_and_keeps_the_users_own(fuseir, tmp_path, monkeypatch):
    monkeypatch.setenv("NVFUSER_DISABLE", "nvtx")
    (tmp_path / "big.py").write_text(buried(f"{SUM}\nr = fd.ops.exp(r)", 0))
    command = 'test "$NVFUSER_DISABLE" != nvtx,fma && grep -q ops.exp {}'
    flags = ("--nvfuser", real.release(real.OLD).name, "--command", command, "--report", tmp_path / "report.md")
    ran = fuseir("reduce", tmp_path / "big.py", *flags, "--ablate")
    assert "options that make the failure go away: NVFUSER_DISABLE=fma\n" in ran.err
    assert "go away:\n\n- `NVFUSER_DISABLE=fma`\n" in (tmp_path / "report.md").read_text()


@pytest.mark.release
def test_a_real_crash(fuseir):
    release = real.release(real.OLD)
    ran = fuseir("reduce", ROOT / "corpora/failing/scaled_cat.py", "--nvfuser", release.name, "--json", "--fresh")
    found = json.loads(ran.out)
    assert found["outcome"] == "crash"
    assert found["ops"] < found["ops_before"]
    with closing(Runner(release, CompileOnly())) as runner:
        assert runner.run(found["script"]).fails_like(found["signature"])


@pytest.mark.release
def test_a_fusion_that_passes_has_nothing_to_reduce(fuseir, tmp_path):
    (tmp_path / "fine.py").write_text(buried(SUM, 0))
    ran = fuseir("reduce", tmp_path / "fine.py", "--nvfuser", real.release(real.OLD).name)
    assert (ran.code, ran.out) == (2, "")
    assert "[no-failure]" in ran.err


@pytest.mark.release
def test_real_nvfuser_accepts_the_definition_of_every_candidate():
    release = real.release()
    definitions = []

    def oracle(case):
        definitions.append(case.script.partition("torch.manual_seed")[0])
        return len(definitions) % 5 == 0

    with ThreadPoolExecutor(1) as executor:
        for seed in range(10):
            minimise(Search(Case(random_fusion(seed), Target(release.api(), release.date)), oracle, executor))
    with closing(Runner(release, CompileOnly(nvrtc=False))) as runner:
        outcome = runner.run("\n".join(definitions))
    assert len(definitions) > 100
    assert outcome.message == "the script never executes a fusion"


LOST_UPDATES = {
    "swap": "fd.add_output(fd.ops.set(x1), x0)\nfd.add_output(fd.ops.set(x0), x1)",
    "one value into two inputs": "t = fd.ops.neg(x2)\nfd.add_output(t, x0)\nfd.add_output(t, x1)",
}


@pytest.mark.gpu
@pytest.mark.parametrize("updates", LOST_UPDATES.values(), ids=LOST_UPDATES)
def test_a_wrong_result(fuseir, tmp_path, updates):
    big, small = tmp_path / "big.py", tmp_path / "small.py"
    big.write_text(buried(SUM, 60, outputs=updates))
    ran = fuseir("reduce", big, *real.value_flags(), "-j", "4", "-o", small, "--json", "--fresh")
    print(ran.err, small.with_suffix(".report.md").read_text() if ran.code == 0 else "")
    found = json.loads(ran.out)
    assert (found["outcome"], found["failed_runs"]) == ("mismatch", found["runs"])
    assert found["ops"] <= 2
    checked = fuseir("run", small, *real.value_flags(), "--json")
    assert (checked.code, json.loads(checked.out)["outcome"]) == (1, "mismatch")
