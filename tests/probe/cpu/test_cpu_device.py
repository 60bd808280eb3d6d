"""How the CPU device tells nvFuser's faults from its own gaps, and how it keeps to its limits."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import real

import fuseir
from fuseir.analysis.sizes import sized
from fuseir.probe import pool, self_check
from fuseir.probe.capture.program import run_watched
from fuseir.probe.classify import Remains, command_outcome, script_outcome
from fuseir.probe.devices import choose_device
from fuseir.probe.devices.cpu import device as cpu_device
from fuseir.probe.devices.cpu.device import Cpu
from fuseir.probe.devices.device import environment
from fuseir.probe.job import Job, Limits
from fuseir.probe.journal import digest
from fuseir.probe.outcome import Outcome
from fuseir.probe.pool import shell_release
from fuseir.probe.runner import Runner
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.read import read_text

RACES = Path(__file__).with_name("races")
FAULT = "fuseir-cpu: fault: misaligned address: T0 in thread (1, 0, 0): CUDA error\n"


def script(body="out = fd.ops.neg(x)", given="torch.ones(8, 8, device='cuda')", before="", after=""):
    return f"""
import contextlib, ctypes, os, time, torch
from nvfuser import DataType, FusionDefinition
{before}
given = {given}
with FusionDefinition() as fd:
    x = fd.from_pytorch(given)
    {body}
    fd.add_output(out)
results = fd.execute([given])
{after}
"""


SWALLOWED = "with contextlib.suppress(RuntimeError): torch.batch_norm_stats(given, 1e-5)"


@pytest.fixture(scope="module")
def runner():
    with closing(Runner(real.release(real.OLD), Cpu())) as runner:
        yield runner


@pytest.fixture(scope="module")
def sanitizer():
    with closing(Runner(real.release(real.OLD), Cpu(sanitize=True))) as runner:
        yield runner


def test_its_name_has_the_model_and_only_it_sanitizes():
    assert str(choose_device("cpu")) == "CPU as H100"
    assert str(choose_device("cpu", "a100", sanitize=True)) == "CPU as A100, sanitized"
    for on in ("compile", "gpu"):
        with pytest.raises(fuseir.FuseirError, match="--sanitize goes with `--on cpu`"):
            choose_device(on, sanitize=True)


def test_no_compiler_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(fuseir.FuseirError, match="Install gcc or clang"):
        Cpu().require()


def test_only_its_own_keys_follow_the_runtime(monkeypatch):
    job, other = Job("a", Cpu()), Job("a", choose_device("compile"))
    before = job.key()
    monkeypatch.setattr(cpu_device, "runtime_digest", lambda: "another")
    assert job.key() != before
    fields = {name: value for name, value in other._asdict().items() if name not in ("types", "heat")}
    assert other.key() == digest(fields, None, False, None)


def remains(code, stderr="", **more):
    return Remains(code, None, None, 1.0, {"stage": "execute"}, "", stderr, ())._replace(**more)


@pytest.mark.parametrize("classify", [script_outcome, command_outcome])
def test_a_fault_is_a_crash_unless_a_gap_came_before_it(classify):
    for left in (remains(-6, f"{FAULT}Fatal Python error: Aborted\n"), remains(1, faults=FAULT)):
        outcome = classify(left, Cpu())
        assert (outcome.kind, outcome.signature) == ("crash", "misaligned address")
        assert outcome.message == "T0 in thread (1, 0, 0): CUDA error"
    for left in (remains(-6, FAULT), remains(125), remains(0, report={"stage": "after", "finished": True})):
        outcome = classify(left._replace(unmodelled=("the instruction x",)), Cpu())
        assert (outcome.kind, outcome.message) == ("unavailable", "the CPU device does not model the instruction x")


@pytest.mark.release
class TestGapsAndFaults:
    @pytest.mark.parametrize(
        ("after", "named"),
        [
            (SWALLOWED, "torch's batch_norm_stats"),
            ("torch.cuda._sleep(1)", "cudaLaunchKernel"),
            ("e = torch.cuda.Event(enable_timing=True); e.record(); e.elapsed_time(e)", "ElapsedTime"),
        ],
        ids=["swallowed op", "torch's own kernel", "time"],
    )
    def test_a_gap_is_unavailable_and_named(self, runner, after, named):
        outcome = runner.run(script(after=after))
        assert (outcome.kind, outcome.signature) == ("unavailable", None) and named in outcome.message

    def test_a_run_is_never_timed(self, runner):
        with pytest.raises(ValueError, match="has no times"):
            runner.run(script(), timed=True)

    def test_a_wrong_value_that_a_script_finds_stays_its_error(self, runner):
        outcome = runner.run(script(after="assert results[0].sum().item() == 64"))
        assert (outcome.kind, outcome.signature) == ("error", "AssertionError")

    def test_a_command_has_the_device_beside_its_own_sitecustomize(self, tmp_path, monkeypatch):
        (tmp_path / "sitecustomize.py").write_text("import os; os.environ['SEEN'] = 'yes'")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        after = f"print(os.environ['SEEN'], results[0].sum().item())\n{SWALLOWED}"
        with closing(Runner(real.release(real.OLD), Cpu())) as runner:
            outcome = runner.run_command(["python", "-c", script(after=after)])
        assert (outcome.dump, outcome.exit_code) == ("yes -64.0\n", 0)
        assert outcome.kind == "unavailable" and "batch_norm_stats" in outcome.message

    def test_a_fault_is_found_when_the_program_hides_its_output(self, runner):
        # nvFuser trusts a tensor's sizes, and this one has no memory behind them.
        hollow = "os.dup2(os.open(os.devnull, os.O_WRONLY), 2); hollow = torch.ones(8, 8, device='cuda')"
        outcome = runner.run(script(before=hollow, given="hollow; given.untyped_storage().resize_(0)"))
        assert (outcome.kind, outcome.signature, outcome.stage) == ("crash", "illegal address", "execute")
        assert "thread" in outcome.message and "Fatal Python error" not in outcome.message


@pytest.mark.release
class TestSanitize:
    def test_expanded_strided_and_borrowed_outputs_are_no_finding(self, sanitizer):
        body = "\n    ".join(
            [
                "fd.add_output(fd.ops.broadcast_in_dim(fd.ops.sum(x, [1]), [8, 5], [0]))",
                "fd.add_output(fd.ops.slice(fd.ops.segment_set(fd.ops.exp(x)), [1, 2], [7, 5], [1, 1]))",
                "fd.add_output(fd.ops.permute(x, [1, 0]))",
                "out = fd.ops.matmul(x, x)",
            ]
        )
        outcome = sanitizer.run(script(body, given="torch.empty(8, 8, device='cuda')"))
        assert (outcome.kind, outcome.message) == ("ok", "")

    def test_an_unwritten_output_is_a_crash(self, sanitizer):
        # No known fusion leaves one in this release, so a stand-in for nvFuser writes all but two elements.
        program = """
import types, torch
from fuseir_cpu import unwritten

class FusionDefinition:
    def execute(self, inputs):
        holed = torch.empty(3, 4, device="cuda")
        ctypes.CDLL(None).cudaMemset(ctypes.c_void_p(holed.data_ptr()), 0, ctypes.c_size_t(10 * 4 + 1))
        return [torch.ones(2, device="cuda"), holed.t()[:, None].expand(4, 5, 3)]

unwritten.install(types.SimpleNamespace(FusionDefinition=FusionDefinition))
FusionDefinition().execute([])
"""
        outcome = sanitizer.run(f"import ctypes\n{program}")
        assert (outcome.kind, outcome.signature) == ("crash", "unwritten output")
        assert outcome.message == (
            "output 1 (float32 [4, 5, 3]): 10 of its 60 elements were never written, the first at [2, 0, 2]"
        )

    def test_a_race_that_gives_right_values_in_one_order_needs_it(self):
        fusion, release = fuseir.read(RACES / "shift.py"), real.release()
        with Probes() as probes:
            plain, sanitized = (
                probes.outcome(Trial(sized(fusion)).job(probes.job(release, device, Limits()), release, compare=True))
                for device in (Cpu(), Cpu(sanitize=True))
            )
        assert (plain.kind, sanitized.kind, sanitized.signature) == ("ok", "crash", "race")
        assert "of block (0, 0, 0)" in sanitized.message and "T0" in sanitized.message

    def test_a_swap_is_wrong_in_any_order_until_it_is_cut(self, sanitizer):
        text = (RACES / "swap.py").read_text()
        cut = re.sub(r"set\((.)\)", r"set(fd.ops.segment_set(fd.ops.mul(\1, fd.define_scalar(1.0))))", text)
        outcomes = [real.attempt(sanitizer, read_text(one)[0], compare=True) for one in (text, cut)]
        assert [outcome.kind for outcome in outcomes] == ["mismatch", "ok"]

    def test_further_layouts_are_tried(self, sanitizer, monkeypatch):
        monkeypatch.setattr(pool, "Runner", lambda *_: sanitizer)
        text = script(after="assert os.environ.get('FUSEIR_HEAP_LAYOUT') != '2', 'wrong'")
        outcome = pool.Pool().run(Job(real.OLD, sanitizer.device, (("legacy", text),)))
        assert outcome.kind == "error" and "on a GPU it shows in some runs" in outcome.message

    def test_further_layouts_share_the_time_limit(self, sanitizer, monkeypatch):
        monkeypatch.setattr(pool, "Runner", lambda *_: sanitizer)
        monkeypatch.setattr("fuseir.probe.perform.perform", lambda *_: Outcome("ok", seconds=10))
        outcome = pool.Pool().run(Job(real.OLD, sanitizer.device, (("legacy", script()),), limits=Limits(25)))
        assert (outcome.kind, outcome.message) == ("ok", "2 of 3 further runs were left out, to keep to --timeout")

    def test_an_update_that_races_with_a_broadcast_is_found_until_it_was_fixed(self, sanitizer):
        text = (RACES / "count_and_scale.py").read_text()
        with closing(Runner(real.release("0.2.7.dev20240722"), sanitizer.device)) as before:
            outcome = before.run(text)
        assert (outcome.kind, outcome.signature) == ("crash", "race")
        assert sanitizer.run(text).kind == "ok"


@pytest.mark.release
class TestSelfCheck:
    @pytest.fixture(autouse=True)
    def passes(self, tmp_path, monkeypatch):
        monkeypatch.setattr(self_check, "cache_root", lambda: tmp_path)
        return lambda: list(tmp_path.glob("self-checks/*"))

    def test_it_runs_once_for_any_number_of_threads(self, runner, passes, monkeypatch):
        runs, run = [], runner.run
        monkeypatch.setattr(runner, "run", lambda *args, **more: runs.append(1) or run(*args, **more))
        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(self_check.failed_self_check, [runner] * 3)) == [None] * 3
        assert len(runs) == len(passes()) == 1
        monkeypatch.setattr(runner, "run", lambda *_, **__: Outcome("timeout", message="too slow"))
        assert self_check.failed_self_check(runner) is None
        for name, other in (("release", replace(runner.release, stamp="rebuilt")), ("device", Cpu("A100"))):
            with monkeypatch.context() as patch:
                patch.setattr(runner, name, other)
                assert self_check.failed_self_check(runner).endswith(": too slow")
        assert len(passes()) == 1

    def test_kernels_that_do_not_run_fail_it(self, runner, passes, monkeypatch):
        idle = "import nvfuser; nvfuser.FusionDefinition.execute = lambda self, inputs: inputs\n"
        run = runner.run
        monkeypatch.setattr(runner, "run", lambda text, **more: run(idle + text, **more))
        why = f"{real.OLD} fails the self-check of the CPU as H100: its pointwise kernel never reached the device"
        assert (self_check.failed_self_check(runner), passes()) == (why, [])

    def test_no_command_runs_without_it(self, tmp_path, monkeypatch):
        monkeypatch.setattr(self_check, "_SCRIPT", broken := tmp_path / "broken.py")
        broken.write_text("raise RuntimeError('wrong values')")
        with Probes() as probes:
            job = probes.job(real.release(real.OLD), Cpu(), Limits())._replace(command=f"touch {tmp_path}/ran")
            outcome = probes.outcome(job)
        assert outcome.kind == "unavailable" and outcome.message.endswith("wrong values")
        assert not (tmp_path / "ran").exists()


@pytest.mark.release
class TestLimits:
    def test_tensors_that_pass_the_memory_limit_are_not_nvfusers_crash(self):
        hoard = script(before="hoard = [torch.empty(1 << 26, device='cuda') for _ in range(12)]; time.sleep(0.3)")
        with Probes() as probes:
            job = probes.job(real.release(real.OLD), Cpu(), Limits(gigabytes=1.5))
            outcome = probes.outcome(job._replace(scripts=(("legacy", hoard),)))
            leak = probes.outcome(
                job._replace(scripts=(("legacy", "x = b'x' * (2 << 30); import time; time.sleep(9)"),))
            )
        assert outcome.kind == "unavailable" and "1.5 GB, which the tensors took" in outcome.message
        assert (leak.kind, leak.signature) == ("crash", "over the memory limit")

    def test_progress_is_passed_on_and_explains_a_timeout(self):
        heard = []
        with closing(Runner(real.release(real.OLD), Cpu(), progress=heard.append)) as runner:
            outcome = runner.run_command(["sh", "-c", 'echo k0 1200 4096 > "$FUSEIR_PROGRESS"; sleep 60'], seconds=2.5)
        assert heard == ["block 1,200 of 4,096 in the kernel k0"]
        assert outcome.kind == "timeout" and heard[0] in outcome.message


def test_probes_that_run_together_share_the_cores(tmp_path, monkeypatch):
    monkeypatch.delenv("FUSEIR_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    both_start = f"touch {tmp_path}/$$; until [ $(ls {tmp_path} | wc -l) = 2 ]; do sleep 0.05; done"
    command = ["sh", "-c", f"{both_start}; echo $FUSEIR_THREADS"]
    with closing(Runner(shell_release(), choose_device("gpu"))) as runner, ThreadPoolExecutor(2) as threads:
        outcomes = list(threads.map(runner.run_command, [command] * 2))
    assert min(int(outcome.dump) for outcome in outcomes) == 4


@pytest.mark.release
def test_the_hooks_of_the_capture_the_sanitizer_and_the_user_all_run(tmp_path, capfd):
    (tmp_path / "sitecustomize.py").write_text("import os; os.environ['SEEN'] = os.environ.get('SEEN', '') + 'once'")
    variables = environment(real.release(real.OLD), Cpu(sanitize=True))
    variables["PYTHONPATH"] += f"{os.pathsep}{tmp_path}"
    body = "out = fd.ops.mul(x, fd.define_scalar(0.123456789))"
    after = "print(os.environ['SEEN'], round(results[0].sum().item(), 3), 'fuseir_cpu.unwritten' in sys.modules)"
    command = ["python", "-c", script(body, before="import sys", after=after)]
    assert run_watched(command, tmp_path, variables | {"TMPDIR": str(tmp_path)}, segments=False) == 0
    assert capfd.readouterr().out == "once 7.901 True\n"
    (journal,) = tmp_path.glob("*.jsonl")
    assert json.loads(journal.read_text().splitlines()[0])["constants"] == ["0.123456789"]
