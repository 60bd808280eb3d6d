"""Jobs as values, and the service that runs each of them once."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import real
from samples import CORPORA

import fuseir
from fuseir.analysis.sizes import sized
from fuseir.probe.devices import DEVICES, choose_device
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.devices.gpu import Gpu
from fuseir.probe.job import Heat, Job, Limits
from fuseir.probe.journal import Journal
from fuseir.probe.pool import shell_release
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial

EXECUTORS = {
    "threads": lambda: ThreadPoolExecutor(2),
    "processes": lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
}


def shell_job(probes, line):
    return probes.job(shell_release(), Gpu(), Limits())._replace(command=line)


@pytest.mark.parametrize("on", DEVICES)
def test_a_job_is_a_value(on):
    job = Job(
        "0.2.22.dev20241030", choose_device(on), (("legacy", "T0 = 1"),), reference=fuseir.read(CORPORA / "cat_relu.py")
    )
    again = pickle.loads(pickle.dumps(job))
    assert (again, hash(again), again.key()) == (job, hash(job), job.key())


def test_the_key_depends_on_every_field_and_not_on_the_names_of_variables():
    job = Job("a", CompileOnly(), (("legacy", "T0 = f(T1)"),))
    others = {
        "release": "b",
        "device": CompileOnly("A100"),
        "scripts": (("legacy", "T0 = f(T0)"),),
        "command": "true",
        "env": (("NVFUSER_DISABLE", "fma"),),
        "limits": Limits(1),
        "inputs": b"values",
        "reference": fuseir.read(CORPORA / "cat_relu.py"),
        "timed_runs": 1,
        "keep": ("output",),
        "repeat": 1,
        "context": "another build",
        "heat": Heat(("T0 = f(T1)",)),
    }
    # The types follow from the scripts, and every outcome is judged by them, whether it is run or resumed.
    assert {*others, "types"} == set(Job._fields)
    assert len({job.key(), *(job._replace(**{name: value}).key() for name, value in others.items())}) == len(others) + 1
    assert job._replace(scripts=(("legacy", "# A note.\nT7 = f(T3)"),)).key() == job.key()


def test_a_job_runs_once_across_the_cache_and_the_journal(tmp_path):
    line = f"echo >> {tmp_path}/runs; exit 3"
    for how in ("run", "resumed"):
        with Probes(journal=Journal(tmp_path / "journal")) as probes:
            assert [probes.outcome(shell_job(probes, line)).exit_code for _ in range(2)] == [3, 3]
        assert +probes.counts == {how: 1}
    assert (tmp_path / "runs").read_text() == "\n"


def test_an_obstacle_is_not_journalled(tmp_path):
    for _ in range(2):
        with Probes(journal=Journal(tmp_path / "journal")) as probes:
            outcome = probes.outcome(shell_job(probes, "no-such-program"))
        assert (outcome.kind, outcome.resumed) == ("unavailable", False)


def test_a_worker_takes_nvfusers_options_from_the_job_alone(monkeypatch):
    monkeypatch.setenv("NVFUSER_ENABLE", "the_workers_own")
    with EXECUTORS["processes"]() as executor, Probes(executor) as probes:
        job = shell_job(probes, 'echo "$NVFUSER_ENABLE/$NVFUSER_DISABLE"')._replace(keep=("output",), env=())
        assert probes.outcome(job.with_env(NVFUSER_DISABLE="fma")).dump == "/fma\n"


def test_an_executor_that_has_shut_down_is_a_clear_error():
    with ThreadPoolExecutor(1) as executor:
        probes = Probes(executor)
    with pytest.raises(fuseir.FuseirError, match="takes no jobs"):
        probes.outcome(shell_job(probes, "true"))


@pytest.mark.release
@pytest.mark.parametrize("make", EXECUTORS.values(), ids=EXECUTORS)
def test_any_executor_runs_real_nvfuser(make):
    release, trial = real.release(real.OLD), Trial(sized(fuseir.read(CORPORA / "cat_relu.py")))
    with make() as executor, Probes(executor) as probes:
        outcome = probes.outcome(trial.job(probes.job(release, CompileOnly(nvrtc=False), Limits()), release))
    assert (outcome.kind, outcome.api, outcome.outputs) == ("ok", "legacy", (((2, 5, 13), "float32"),))
