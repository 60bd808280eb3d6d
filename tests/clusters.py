"""Real Dask clusters on the loopback address, whose processes share no folder with the test or with each other."""

import contextlib
import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

import fuseir
from fuseir.releases.cache import cache_root
from fuseir.releases.release import release_folder

needs_dask = pytest.mark.skipif(sys.platform != "linux" or not find_spec("distributed"), reason="needs Linux and Dask")
_PATIENCE = 120
_LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def until(condition, what):
    """The first true value of a function."""
    deadline = time.monotonic() + _PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


def has_ended(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


class Loopback:
    """A scheduler that can't import fuseir's probes, and the workers that a test adds."""

    def __init__(self, folder, *options, **variables):
        self.folder, self._variables, self._processes = folder, variables, []
        file = folder / "scheduler" / "address.json"
        where = ("--port", "0", "--scheduler-file", file)
        self.scheduler = self._start("scheduler", "dask_scheduler", *where, *options, PYTHONPATH=self.other_fuseir())
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"), "the scheduler")
        self.address = json.loads(file.read_text())["address"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end(*self._processes)

    def other_fuseir(self):
        """A folder for PYTHONPATH, with a fuseir that knows of no cluster."""
        (package := self.folder / "earlier" / "fuseir").mkdir(parents=True, exist_ok=True)
        (package / "__init__.py").touch()
        return str(package.parent)

    def worker(self, name, *options, threads=1, nanny=False, **variables):
        """Starts one, and returns at once."""
        own = {"FUSEIR_CACHE": str(self.cache(name)), "PYTHONPATH": str(Path(fuseir.__file__).parents[1])}
        settings = ("--name", name, "--nthreads", threads, "--nanny" if nanny else "--no-nanny", "--memory-limit", "0")
        return self._start(name, "dask_worker", self.address, *settings, *options, **own | variables)

    def cache(self, name):
        return self.folder / name / "cache"

    def lend(self, name, *releases):
        """Fill a worker's cache with links to installed releases, since tests never download."""
        for source in [*(release_folder(one.name) for one in releases), *(cache_root() / "devices").iterdir()]:
            (link := self.cache(name) / source.relative_to(cache_root())).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)

    def wait_for(self, *names):
        for name in names:
            log = self.folder / name / "log"
            until(lambda log=log: "Registered to" in log.read_text(), f"the worker {name}")

    def end(self, *processes):
        for process in processes:
            if process.poll() is None:
                for one in [process, *psutil.Process(process.pid).children()]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        # The server of a worker's probes ends them, and then itself.
                        one.kill() if one is process else one.terminate()
            process.wait()

    def _start(self, name, program, *arguments, **variables):
        (temporary := self.folder / name / "tmp").mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", f"distributed.cli.{program}", *_LOCAL, *map(str, arguments)]
        variables = {**os.environ, "TMPDIR": str(temporary), **self._variables, **variables}
        with (temporary.parent / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=temporary.parent, env=variables, stdout=log, stderr=log)
        self._processes.append(process)
        return process
