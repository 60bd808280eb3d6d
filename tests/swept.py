"""Small inputs for sweeps, and an executor that answers for nvFuser where a test is about the sweep's own logic."""

import re
import threading
from concurrent.futures import Executor, Future

import pytest
import real

from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.records import Segment

THREE = (real.OLD, "0.2.23.dev20241201", real.NEWEST)


def script(size=8, op="neg", name="x"):
    return f"""import torch
from nvfuser import DataType, FusionDefinition

with FusionDefinition() as fd:
    {name} = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
    fd.add_output(fd.ops.{op}({name}))
fd.execute([torch.randn({size}, device="cuda")])
"""


def write(folder, **files):
    """Each keyword is a script's name, with the size of its input."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, size in files.items():
        (folder / f"{name}.py").write_text(script(size))
    return folder


def ok(segments=1, **fields):
    return Outcome("ok", segments=(Segment("pointwise"),) * segments, **{"device": "a stand-in", **fields})


def error(signature="a.cpp: it went wrong here", kind="error"):
    return Outcome(kind, signature, f"{signature}, at length", (signature,), device="a stand-in")


LACKS = Outcome("unavailable", message="this release's Python API lacks something: AttributeError")


class Scripted(Executor):
    """`answer` gets the size of the script's input and the job, and gives the outcome."""

    def __init__(self, answer):
        for name in THREE:
            real.release(name)
        self.answer, self.jobs, self.most_at_once, self._now, self._lock = answer, [], 0, 0, threading.Lock()

    def submit(self, function, *arguments):
        job, future = next(one for one in arguments if isinstance(one, Job)), Future()
        with self._lock:
            self.jobs.append(job)
            self._now += 1
            self.most_at_once = max(self.most_at_once, self._now)
        try:
            future.set_result(self.answer(int(re.search(r"\(\(?(\d+),", job.scripts[0][1])[1]), job))
        finally:
            with self._lock:
                self._now -= 1
        return future


def by_table(table):
    """An executor for which `table[size]` lists the outcome in each of THREE."""
    return Scripted(lambda size, job: table[size][THREE.index(job.release)])


@pytest.fixture(autouse=True)
def own_journals(tmp_path_factory, monkeypatch):
    """All sweeps share their journals, and a test must neither use nor spoil the user's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: folder)
    return folder / "journals"
