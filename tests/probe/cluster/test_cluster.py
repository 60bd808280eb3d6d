"""Probes on real Dask clusters. Most releases are stand-in wheels, and a GPU is a driver that only knows its name."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import real
from clusters import Loopback, has_ended, needs_dask, until
from indexes import PACKAGE, certificates, deaf_port, isolate, needs_uv, publish_nvfuser, publish_torch
from samples import CORPORA

import fuseir as api
from fuseir.probe.cluster import dispatch
from fuseir.probe.devices.gpu import Gpu
from fuseir.probe.devices.library import compiler
from fuseir.probe.job import Limits
from fuseir.probe.pool import shell_release
from fuseir.probe.service import Probes
from fuseir.releases.spec import choose
from fuseir.workflows.options import Listener, Probing
from fuseir.workflows.placement import scheduled, with_values

pytestmark = needs_dask
CAT = CORPORA / "cat_relu.py"
BUILDS = FIRST, SECOND, TORN, LAST = [f"0.2.23.dev2024120{day}" for day in (2, 3, 4, 5)]
DRIVER = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Paper GPU"); return 0; }
"""
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


class Heard(Listener):
    def __init__(self):
        self.said = []

    def say(self, diagnostics, source=None):
        self.said += diagnostics

    def of(self, code):
        return [one.message for one in self.said if one.code == code]


@contextlib.contextmanager
def probes_on(cluster, heard=None):
    with scheduled(Probing(), cluster.address, 1, heard or Heard()) as (probing, _), Probes(probing.executor) as probes:
        yield probes


def shell(probes, line, release=None):
    job = probes.job(release or shell_release(), Gpu(), Limits())
    return probes.run(job._replace(command=line, keep=("output",)))


def started(*arguments, **settings):
    command = [sys.executable, "-m", "fuseir", *map(str, arguments)]
    variables = {**os.environ, "PYTHONPATH": str(CORPORA.parent)}
    return subprocess.Popen(command, env=variables, stdout=-1, stderr=-1, text=True, **settings)


def lines_in(path, least):
    def enough():
        lines = path.read_text().splitlines() if path.exists() else []
        return lines if len(lines) >= least else None

    return until(enough, f"{least} lines in {path.name}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def shared(folder):
    """Two workers with GPUs and one with none. Each has an empty cache, and an index to fill it from."""
    publish_torch(folder / "index")
    for build in BUILDS:
        publish_nvfuser(folder / "index", build)
    next((folder / "index" / PACKAGE).glob(f"*{TORN}*")).write_text("not a zip file")
    (folder / "driver.c").write_text(DRIVER)
    subprocess.run([*compiler(), "-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c"], cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, folder)
        cluster = Loopback(folder)
        cluster.worker("a", LD_LIBRARY_PATH=str(folder))
        cluster.worker("b", LD_LIBRARY_PATH=str(folder))
        cluster.worker("plain", **NO_GPU)
    with cluster:
        cluster.wait_for("a", "b", "plain")
        yield cluster


@pytest.fixture
def cluster(shared, folder, tmp_path, monkeypatch):
    isolate(monkeypatch, folder)
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path / "cache"))
    return shared


@pytest.fixture
def own(tmp_path):
    """A scheduler for a test that harms its cluster."""
    with Loopback(tmp_path) as cluster:
        yield cluster


def holders(cluster, build):
    return [name for name in ("a", "b", "plain") if (cluster.cache(name) / "releases" / build).exists()]


@needs_uv
def test_workers_install_releases_and_the_client_installs_none(cluster, tmp_path):
    (tmp_path / "check.py").write_text("from nvfuser.version import _version_str\nassert _version_str.endswith('2')")
    options = ("--versions", f"{FIRST},{SECOND},{TORN}", "--all", "--on", "gpu", "--scheduler", cluster.address)
    client = started("bisect", "--command", "python check.py", *options, "--json", cwd=tmp_path)
    out, err = client.communicate()
    found = {probe["release"]: probe for probe in json.loads(out)["probes"]}
    assert [found[build]["outcome"] for build in (FIRST, SECOND, TORN)] == ["ok", "error", "unavailable"]
    assert f"cannot install {TORN}" in found[TORN]["message"] and "on the worker at" in found[TORN]["message"]
    assert holders(cluster, FIRST) and not (tmp_path / "cache" / "releases").exists()
    assert "[worker-installs]" in err and "[shared-files]" in err
    assert "distributed" not in err and "Traceback" not in err and cluster.address not in out


@needs_uv
def test_jobs_go_where_their_release_is_and_spread_when_they_wait(cluster, monkeypatch, tmp_path):
    with probes_on(cluster) as probes:
        probes.require(Gpu())
        release = probes.obtain(choose(LAST, print))
    for _ in range(2):
        with probes_on(cluster) as probes:
            assert len({shell(probes, "echo $FUSEIR_CACHE", release).dump for _ in range(3)}) == 1
    assert len(holders(cluster, LAST)) == 1
    monkeypatch.setattr("fuseir.probe.cluster.roster.PATIENCE_SECONDS", 0.2)
    meet = f"echo >> {tmp_path}/here; until [ $(wc -l < {tmp_path}/here) = 2 ]; do sleep 0.05; done"
    with probes_on(cluster) as probes, probes.threads(2) as threads:
        assert [one.kind for one in threads.map(lambda _: shell(probes, meet, release), range(2))] == ["ok", "ok"]
    assert holders(cluster, LAST) == ["a", "b"]


def test_the_cluster_sets_the_jobs_the_device_the_cores_and_the_keys(cluster):
    with scheduled(Probing(), cluster.address, None, Heard()) as (probing, jobs), Probes(probing.executor) as probes:
        assert (jobs, with_values(probing, "", Heard()).on) == (3, "gpu")
        assert shell(probes, "echo $FUSEIR_THREADS").dump == "1\n"
        here, there = (one.job(shell_release(), Gpu(), Limits()) for one in (Probes(), probes))
    assert here.key() != there.key() and "Paper GPU" in there.context


def test_the_api_takes_a_client_or_its_executor_and_repeats_a_run(cluster, tmp_path):
    from distributed import Client

    with Client(cluster.address, set_as_default=False) as client:
        for name, executor in {"client": client, "executor": client.get_executor()}.items():
            with Probes(executor) as probes, probes.threads(2) as threads:
                list(threads.map(lambda line: shell(probes, line), [f"echo >> {tmp_path / name}"] * 4))
            assert (tmp_path / name).read_text() == "\n" * 4
        with Probes(client.get_executor(workers="plain")) as probes:
            assert shell(probes, "echo $FUSEIR_CACHE").dump == f"{cluster.cache('plain')}\n"
        heard = []
        found = api.reduce(CAT, command="grep -q ops.cat", executor=client, progress=heard.append)
        assert "ops.cat" in found.script and "relu" not in found.script
        assert any("[shared-files]" in one.message for one in heard)
    with pytest.raises(api.FuseirError, match="takes no jobs"):
        api.reduce(CAT, command="true", executor=client)


@needs_uv
def test_files_that_the_workers_lack_are_refused(cluster, fuseir, tmp_path, monkeypatch):
    from fuseir.releases.install import obtain
    from fuseir.releases.release import own_release

    monkeypatch.chdir(tmp_path)
    (tmp_path / "check.sh").write_text("true")
    # This path leads elsewhere in each process.
    ran = fuseir("reduce", CAT, "--command", "sh /proc/self/cwd/check.sh", "--scheduler", cluster.address)
    assert ran.code == 2 and "check.sh, which is missing or different there [worker-files]" in ran.err
    build = own_release(python := obtain(choose(FIRST, print)).python)
    with probes_on(cluster) as probes:
        assert shell(probes, "python -c 'import nvfuser'", build).kind == "ok"
        (build.paths[0] / "nvfuser" / "rebuilt.so").touch()
        assert shell(probes, "true", own_release(python)).kind == "ok"
        with pytest.raises(api.FuseirError, match="has another build of nvFuser there"):
            shell(probes, "true", build)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda one: one.name)
def test_the_end_of_the_client_ends_its_probes(cluster, tmp_path, ending):
    line = f"echo $$ >> {tmp_path}/pids; sleep 600 #"
    client = started("reduce", CAT, "--command", line, "--scheduler", cluster.address)
    probe = int(lines_in(tmp_path / "pids", 1)[0])
    client.send_signal(ending)
    _, err = client.communicate(timeout=60)
    assert client.returncode == (130 if ending == signal.SIGINT else -ending) and "Traceback" not in err
    until(lambda: has_ended(probe), "the probe's end")
    with probes_on(cluster) as probes:
        assert shell(probes, "true").kind == "ok"


def test_a_probe_that_a_signal_from_outside_ends_runs_again(cluster, tmp_path):
    with probes_on(cluster) as probes:
        assert shell(probes, f"mkdir {tmp_path}/once && kill -TERM $$; true").kind == "ok"
        assert shell(probes, "kill -SEGV $$").signature == "SIGSEGV"


def test_a_job_outlives_its_workers(own, tmp_path):
    """The first has no nanny, and leaves the cluster empty. The second is killed twice, and its nanny starts it."""
    heard, runs, first = Heard(), tmp_path / "runs", own.worker("first")
    line = f"echo $$ $PPID >> {runs}; [ $(wc -l < {runs}) = 4 ] || sleep 600"
    with probes_on(own, heard) as probes, probes.threads(1) as threads:
        outcome = threads.submit(shell, probes, line)
        for run in range(3):
            probe, server = map(int, lines_in(runs, run + 1)[run].split())
            heard.said.clear()
            psutil.Process(server).parent().kill()
            until(lambda pids=(probe, server): all(map(has_ended, pids)), "the probe's end")
            if run == 0:
                until(lambda: heard.of("no-workers"), "a word on the lack of workers")
                assert heard.of("worker-lost") and first.wait() == -signal.SIGKILL
                own.worker("second", nanny=True)
        assert outcome.result().kind == "ok"


def test_a_job_that_kills_its_workers_is_an_error_and_no_outcome(own, monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_LOSSES", 2)
    own.worker("a"), own.worker("b")
    ending = pytest.raises(api.FuseirError, match="2 workers died under one probe")
    # It ends even a search that gets by without the probe.
    with ending, probes_on(own) as probes, contextlib.suppress(api.FuseirError):
        shell(probes, "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); sleep 600")


def test_a_worker_or_a_scheduler_that_falls_silent_is_given_up(own, tmp_path, monkeypatch):
    frozen = own.worker("frozen")
    line = f"mkdir {tmp_path}/once && kill -STOP {frozen.pid}; echo $FUSEIR_CACHE"
    ending = pytest.raises(api.FuseirError, match="has not answered for 1 s")
    with ending, probes_on(own) as probes, probes.threads(1) as threads:
        outcome = threads.submit(shell, probes, line)
        until((tmp_path / "once").exists, "the first run")
        monkeypatch.setattr(dispatch, "SILENT_WORKER_SECONDS", 2)
        own.worker("other")
        assert outcome.result().dump == f"{own.cache('other')}\n"
        monkeypatch.setattr(dispatch, "SILENT_SCHEDULER_SECONDS", 1)
        own.scheduler.send_signal(signal.SIGSTOP)
        shell(probes, "true")


def test_workers_that_will_not_do(own, fuseir, tmp_path):
    own.worker("other", PYTHONPATH=own.other_fuseir())
    ran = fuseir("reduce", CAT, "--command", "true", "--scheduler", own.address)
    assert ran.code == 2 and "it has another fuseir" in ran.err and "[worker-version]" in ran.err
    own.worker("right", **NO_GPU)
    own.wait_for("right")
    heard = Heard()
    with probes_on(own, heard) as probes:
        assert shell(probes, "true").kind == "ok" and "another fuseir" in heard.of("worker-unused")[0]
        assert with_values(Probing(executor=probes.executor), "", heard).on == "cpu"
        with pytest.raises(api.FuseirError, match="no worker has a GPU"):
            probes.require(Gpu())
    with pytest.MonkeyPatch.context() as patch, probes_on(own) as probes:
        patch.setattr(dispatch, "own_code", lambda: "9.9")
        with pytest.raises(api.FuseirError, match=r"same as here, 9\.9|and this is 9\.9"):
            shell(probes, "true")


def test_a_scheduler_that_dies_is_an_error_and_the_journal_is_kept(own, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path / "cache"))
    own.worker("a")
    runs = tmp_path / "runs"
    line = f"echo >> {runs}; [ $(wc -l < {runs}) = 4 ] && sleep 600; grep -q ops.cat"
    client = started("reduce", CAT, "--command", line, "--scheduler", own.address)
    lines_in(runs, 4)
    own.end(own.scheduler)
    _, err = client.communicate(timeout=60)
    assert client.returncode == 2 and err.endswith("[scheduler-lost]\n") and "distributed" not in err
    assert len(next(tmp_path.glob("cache/journals/*.jsonl")).read_text().split("\n\n")) == 3


def test_tls(tmp_path, fuseir):
    # Dask's defaults must be there before the configuration is changed and put back.
    pytest.importorskip("distributed")
    import dask

    keys = certificates(tmp_path)
    settings = {"ca-file": keys / "ca.pem"}
    for role, name in {"scheduler": "server", "worker": "server", "client": "client"}.items():
        settings |= {f"{role}.cert": keys / f"{name}.pem", f"{role}.key": keys / f"{name}.key"}
    settings = {f"distributed.comm.tls.{name}": str(path) for name, path in settings.items()}
    settings["distributed.comm.require-encryption"] = True
    variables = {"DASK_" + name.upper().replace(".", "__").replace("-", "_"): str(settings[name]) for name in settings}
    stranger = {name: path.replace("/client.", "/other.") for name, path in settings.items() if ".client." in name}
    with Loopback(tmp_path, "--protocol", "tls", **variables) as cluster:
        cluster.worker("a")
        assert cluster.address.startswith("tls://")
        with dask.config.set(settings), probes_on(cluster) as probes:
            assert shell(probes, "true").kind == "ok"
        for given, why in (({}, "ca-file"), (settings | stranger, "TLS")):
            with dask.config.set(given):
                ran = fuseir("explain", CAT, "--scheduler", cluster.address)
            assert ran.code == 2 and why in ran.err and "[no-scheduler]" in ran.err


@pytest.mark.parametrize(
    "command",
    [
        "reduce",
        "explain",
        "view -o page.html",
        "rewrite --tune",
        "bisect --versions 0.2.22,0.2.36",
        "sweep --versions 0.2.22",
    ],
)
def test_each_command_names_the_extra_that_it_lacks(command, fuseir, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "distributed", None)
    ran = fuseir(*command.split(), CAT, "--scheduler", "127.0.0.1:1")
    assert ran.code == 2 and "fuseir[dask]" in ran.err


def test_every_command_with_jobs_has_a_scheduler(fuseir):
    from fuseir.cli import COMMANDS

    helps = [fuseir(name, "--help").out for name in COMMANDS]
    assert ["--scheduler" in text for text in helps] == ["--jobs" in text for text in helps]


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tcp://", "127.0.0.1:x", "127.0.0.1:99999", "http://127.0.0.1:1"])
def test_a_malformed_address(address, fuseir):
    ran = fuseir("explain", CAT, "--scheduler", address)
    assert ran.code == 2 and "as in tcp://" in ran.err


def test_a_scheduler_that_is_not_there():
    with deaf_port() as address:
        out, err = (client := started("explain", CAT, "--json", "--scheduler", address)).communicate()
    assert (client.returncode, out) == (2, "")
    assert err == f"error: cannot reach a scheduler at {address}: nothing listens there [no-scheduler]\n"


def test_a_port_that_accepts_and_says_nothing(fuseir, monkeypatch):
    monkeypatch.setattr("fuseir.probe.cluster.connection._CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ran = fuseir("explain", CAT, "--scheduler", f"127.0.0.1:{mute.getsockname()[1]}")
    assert ran.code == 2 and "it does not answer [no-scheduler]" in ran.err


def test_dask_is_not_imported_without_a_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    _, err = (client := started("reduce", CAT, "--command", "grep -q ops.cat", "-j", "2")).communicate()
    assert client.returncode == 0 and "fuseir.probe.service" in err and " dask" not in err and "distributed" not in err


@pytest.mark.release
def test_a_sweep_loses_nothing_with_a_worker_and_needs_no_release_on_the_client(own, tmp_path, monkeypatch):
    for name in "ab":
        own.lend(name, real.release(real.OLD))
    victim, _ = psutil.Process(own.worker("a").pid), own.worker("b")
    own.wait_for("a", "b")
    isolate(monkeypatch, tmp_path)
    files = CAT, CORPORA / "failing/scaled_cat.py", CORPORA / "cat_exp.py"
    client = started("sweep", *files, "--versions", real.OLD, "--json", "--scheduler", own.address)
    # It is sure to have a job while it loads torch for its first.
    until(lambda: list(tmp_path.glob("a/tmp/fuseir-*/*/script.py")), "a probe on the victim")
    left = victim.children(recursive=True)
    victim.kill()
    out, err = client.communicate()
    outcomes = {Path(row["file"]).stem: row["outcomes"][real.OLD] for row in json.loads(out)["rows"]}
    assert outcomes == {"cat_relu": "ok", "scaled_cat": "crash", "cat_exp": "ok"} and "[worker-lost]" in err
    assert not (tmp_path / "a cache" / "releases").exists()
    until(lambda: all(has_ended(one.pid) for one in left), "the end of the victim's processes")
