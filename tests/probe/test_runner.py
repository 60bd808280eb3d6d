"""The runner and the compile-only device, with real releases."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import real

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.devices.library import build_device
from fuseir.probe.job import SHARING_VARIABLE, Limits
from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Runner

pytestmark = pytest.mark.release
SHARING = {SHARING_VARIABLE: "1"}


def script(body="out = fd.ops.neg(x)", shape=(8, 8), module="nvfuser", before="", after=""):
    return f"""
import os, subprocess, time, torch
from {module} import DataType, FusionDefinition
{before}
with FusionDefinition() as fd:
    x = fd.define_tensor(shape={list(shape)}, contiguity={[True] * len(shape)}, dtype=DataType.Float)
    {body}
    fd.add_output(out)
results = fd.execute([torch.empty({shape}, device="cuda")])
{after}
"""


SQUARE_LINEAR = script(
    "w, b = fd.define_tensor([8, 8], [True, True]), fd.define_tensor([8], [True]); out = fd.ops.linear(x, w, b)"
).replace('device="cuda")]', "device='cuda'), torch.empty(8, 8).cuda(), torch.empty(8).cuda()]")


@pytest.fixture(scope="module")
def runner():
    with closing(Runner(real.release(real.OLD), CompileOnly())) as runner:
        yield runner


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_segments_shapes_and_cuda_are_reported(runner):
    outcome = runner.run(script("out = fd.ops.sum(fd.ops.segment_set(fd.ops.exp(x)), [1])"), kernels=True)
    assert (outcome.kind, outcome.device) == ("ok", "compile-only H100")
    assert sorted(segment.scheduler for segment in outcome.segments) == ["pointwise", "reduction"]
    assert outcome.outputs == (((8,), "float32"),) and not outcome.milliseconds
    assert sum("__global__" in source for _, source in outcome.kernels) == 2
    assert "Segmented_Fusion" in outcome.dump
    assert Outcome.from_json(outcome.to_json()) == outcome


def test_a_terabyte_of_input_is_not_allocated():
    with closing(Runner(real.release(), CompileOnly(), Limits(gigabytes=3))) as runner:
        assert runner.run(script(shape=(1 << 19, 1 << 19), module="nvfuser_direct")).kind == "ok"


def test_the_model_reaches_torch():
    with closing(Runner(real.release(real.OLD), CompileOnly(model="A100", nvrtc=False))) as runner:
        outcome = runner.run(script(after="print(torch.cuda.get_device_properties(0))"))
    assert outcome.kind == "ok" and "A100" in outcome.device
    assert "major=8" in outcome.dump and "multi_processor_count=108" in outcome.dump


def test_a_failure_of_the_compiler_is_an_error_with_a_signature(runner):
    outcome = runner.run(SQUARE_LINEAR)
    assert (outcome.kind, outcome.stage) == ("error", "execute")
    assert outcome.signature.startswith("mutator.cpp: Two-hop mutations") and "frame #" not in outcome.message


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (script("out = fd.ops.argsort(x, 0)"), "argsort"),
        (script("out = fd.ops.neg(x, surprise=1)"), "TypeError"),
        (script(module="nvfuser_direct"), "does not load"),
        (
            script(before="torch.empty(8, device='cuda').untyped_storage()._share_cuda_()"),
            "cudaIpcGetMemHandle",
        ),
        (script(before="torch.fft.fft(torch.empty(8, device='cuda'))"), "does not model"),
        (script(after="assert results[0].sum().item() == 3"), "values"),
        ("import nvfuser", "never executes"),
    ],
    ids=["op", "keyword", "module", "runtime call", "library", "values", "no fusion"],
)
def test_what_cannot_be_tried_is_unavailable(runner, text, reason):
    outcome = runner.run(text)
    assert (outcome.kind, outcome.signature) == ("unavailable", None) and reason in outcome.message


def test_probes_run_at_once_each_with_its_own_fate_and_variables(runner):
    texts = [
        script(before="import ctypes; ctypes.string_at(8)"),
        script(after="print('got', os.environ['WHO'])"),
    ] * 2
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda n: runner.run(texts[n], env={"WHO": str(n)}), range(4)))
    assert [(o.kind, o.signature) for o in outcomes] == [("crash", "SIGSEGV"), ("ok", None)] * 2
    assert "got 1" in outcomes[1].dump and "got 3" in outcomes[3].dump


def test_scripts_that_may_share_a_process_do_so_until_one_harms_it(runner):
    def run(text, seconds=None, **more):
        outcome = runner.run(f"import os; print('pid', os.getpid())\n{text}", env=SHARING | more, seconds=seconds)
        return outcome, outcome.dump.split()[1]

    (first, pid), (second, same) = run(script()), run(script(shape=(4, 2)))
    assert (first.outputs, second.outputs, same) == ((((8, 8), "float32"),), (((4, 2), "float32"),), pid)
    assert len(second.segments) == 1 and run(script(), WHO="other variables")[1] != pid
    assert [(outcome.kind, own) for outcome, own in (run(SQUARE_LINEAR), run(script()))] == [
        ("error", pid),
        ("ok", pid),
    ]
    assert run(script(before="import ctypes; ctypes.string_at(8)"))[0].kind == "crash"
    outcome, later = run(script())
    assert outcome.kind == "ok" and later != pid and run(script(after="time.sleep(60)"), 1)[0].kind == "timeout"
    assert not alive(later)


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ('kernel.cu(9): catastrophic error: could not open source file "cub/cub.cuh"', "unavailable"),
        ("/opt/cuda/include/cuda_fp4.hpp(9): error: this declaration has no type", "unavailable"),
        ("kernel.cu(9): error: no operator matches\n/opt/cuda/include/cuda_fp4.hpp(9): error: later", "error"),
    ],
)
def test_the_machines_cuda_headers_are_not_nvfusers_fault(runner, said, kind):
    assert runner.run(script(after=f"raise RuntimeError({'CUDA NVRTC compile error: ' + said!r})")).kind == kind


def test_a_failure_of_the_dump_alone_is_not_the_fusions():
    rest = "fd.ops.sub(fd.ops.maximum(3, fd.ops.minimum(fd.ops.size(x, 0), 6)), 3)"
    text = script(f"out = fd.ops.set(fd.ops.full([{rest}], 0.5, DataType.Float))", [4], "nvfuser_direct")
    outcome = real.runner(real.release(), CompileOnly()).run(text.replace("shape=[4]", "shape=[-1]"))
    assert (outcome.kind, outcome.outputs, outcome.segments) == ("ok", (((1,), "float32"),), ())
    assert "as it prints this fusion's segments" in outcome.message


def test_a_timeout_ends_the_probes_children_and_removes_its_folder(runner):
    hang = "print(subprocess.Popen(['sleep', '600']).pid, os.getcwd(), flush=True); time.sleep(600)"
    outcome = runner.run(script(before=hang), seconds=3)
    child, folder = outcome.dump.split()
    assert outcome.kind == "timeout" and not os.path.exists(folder)
    wait_until(lambda: not alive(child))


def test_the_memory_limit_stops_a_probe():
    with closing(Runner(real.release(real.OLD), CompileOnly(), Limits(gigabytes=1))) as runner:
        outcome = runner.run(script(before="hoard = b'x' * (1 << 30); time.sleep(60)"))
    assert (outcome.kind, outcome.signature) == ("crash", "over the memory limit")


def test_a_probe_ends_when_its_owner_is_killed(tmp_path):
    real.release(real.OLD)
    marker = tmp_path / "pid"
    program = f"""
from fuseir.releases.release import installed_release
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.runner import Runner
Runner(installed_release({real.OLD!r}), CompileOnly()).run_command(
    ["sh", "-c", 'echo $$ $TMPDIR > {marker}; sleep 600'])
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2]) as owner:
        wait_until(lambda: marker.exists() and marker.read_text())
        owner.send_signal(signal.SIGKILL)
    pid, folder = marker.read_text().split()
    wait_until(lambda: not alive(pid) and not os.path.exists(folder))


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("import nvfuser; assert nvfuser.version().startswith('0.2.22')", "ok"),
        ("raise SystemExit(3)", "error"),
        ("raise SystemExit(125)", "unavailable"),
        ("import nvfuser_direct", "unavailable"),
        ("import os; os.abort()", "crash"),
    ],
)
def test_commands_see_the_release_as_python(runner, code, kind):
    assert runner.run_command(["python", "-c", code]).kind == kind


def test_a_command_and_a_script_give_one_signature(runner):
    assert runner.run_command(["python", "-c", SQUARE_LINEAR]).signature == runner.run(SQUARE_LINEAR).signature


def test_the_users_own_nvfuser_does_not_shadow_the_release(tmp_path, monkeypatch):
    (tmp_path / "nvfuser.py").write_text("raise ImportError('the wrong one')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with closing(Runner(real.release(real.OLD), CompileOnly(nvrtc=False))) as runner:
        assert runner.run(script()).kind == "ok"


def test_no_compiler_is_a_clear_error(tmp_path, monkeypatch):
    release = real.release(real.OLD)
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(FuseirError, match="no C compiler was found"):
        build_device(release)
