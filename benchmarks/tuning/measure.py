"""Measures one fusion in each way, and gives its row."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import fuseir
from benchmarks.tuning import blind
from benchmarks.tuning.cases import Case, boundary_bytes
from fuseir.analysis.sizes import sized
from fuseir.probe.devices import choose_device
from fuseir.probe.devices.device import environment
from fuseir.probe.job import Heat, Limits
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.workflows.options import Listener, open_release
from fuseir.workflows.speed import ROUNDS, usual

ROOT = Path(__file__).parents[2]
_TIMEOUT = 150.0
_HEAT_SECONDS = 30.0
_GIGABYTES = 32.0
Row = dict[str, Any]


class Settings(NamedTuple):
    on: str
    nvfuser: str
    seconds: float
    jobs: int


def with_torch(settings: Settings, *arguments: str) -> Row:
    """Run with_torch.py: on a GPU in the release's Python, so that every time is taken with one torch."""
    python, variables = sys.executable, None
    if settings.on == "gpu":
        release = open_release(settings.nvfuser, Listener())
        # The other cores are busy with other fusions.
        variables = {**environment(release, choose_device("gpu")), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        python = str(release.python)
    command = [python, "-m", "benchmarks.tuning.with_torch", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=_TIMEOUT)
    if done.returncode:
        return {"failure": f"exit status {done.returncode}", "message": done.stderr[-2000:]}
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _compiled(fusion: fuseir.Fusion, settings: Settings) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "eager.py")).write_text(fuseir.emit(fusion, format="torch"))
        return with_torch(settings, str(path))


class Heats:
    """Checks forms of one fusion against the original's reference, and on a GPU times them."""

    def __init__(self, probes: Probes, fusion: fuseir.Fusion, settings: Settings) -> None:
        self.probes, self.release = probes, open_release(settings.nvfuser, Listener())
        self.blank = probes.job(self.release, choose_device(settings.on), Limits(_TIMEOUT, _GIGABYTES))
        self.job = Trial(sized(fusion), "direct").job(self.blank, self.release, compare=True)

    def run(self, fusions: Sequence[fuseir.Fusion], rounds: int) -> list[Row]:
        scripts = [Trial(sized(fusion), "direct").job(self.blank, self.release).scripts[0][1] for fusion in fusions]
        rounds, outcomes = rounds if self.job.device.is_hardware else 0, list[Outcome]()
        # A heat stops at the first form that fails.
        while left := tuple(scripts[len(outcomes) :]):
            outcome = self.probes.run(self.job._replace(heat=Heat(left, rounds, False, _HEAT_SECONDS)))
            outcomes += outcome.entrants or [outcome]
        return list(map(_measured, outcomes))


def _measured(outcome: Outcome) -> Row:
    if outcome.kind != "ok":
        return {"failure": outcome.kind, "message": outcome.message[:2000]}
    if not outcome.microseconds:
        return {}
    times = outcome.microseconds
    return {"microseconds": usual(times), "rounds": times, "launches": outcome.launches}


def _tune(fusion: fuseir.Fusion, settings: Settings, row: Row) -> fuseir.Fusion:
    limits = {"seconds": settings.seconds, "jobs": settings.jobs, "timeout": _TIMEOUT, "memory": _GIGABYTES}
    tuning = fuseir.tune(fusion, on=settings.on, nvfuser=settings.nvfuser, api="direct", fresh=True, **limits)
    fields = ("steps", "outcome", "microseconds", "signature", "hazard", "launches")
    row["tried"] = [{name: getattr(one, name) for name in fields} for one in tuning.candidates]
    row |= {"by": " ".join(tuning.candidates[tuning.chosen].steps), "exhausted": tuning.exhausted}
    return tuning.fusion


def search_blindly(heats: Heats, fusion: fuseir.Fusion, jobs: int, row: Row) -> fuseir.Fusion:
    forms = {"": fusion, **dict(blind.candidates(fusion))}
    shares = [list(forms)[job::jobs] for job in range(jobs)]
    with ThreadPoolExecutor(jobs) as threads:
        results = threads.map(lambda names: heats.run([forms[name] for name in names], 1), shares)
        row["tried"] = {
            name: one for pair in zip(shares, results, strict=True) for name, one in zip(*pair, strict=True)
        }
    times = {name: one["microseconds"] for name, one in row["tried"].items() if "microseconds" in one}
    row["by"] = min(times, key=times.__getitem__, default="")
    return forms[row["by"]]


@contextlib.contextmanager
def _part(row: Row) -> Iterator[Row]:
    """One way of measuring. Its failure goes into the row, and does not stop the others."""
    started = time.monotonic()
    try:
        yield row
    except Exception as failure:
        row |= {"failure": type(failure).__name__, "message": str(failure)[:2000]}
    row["seconds"] = round(row.get("seconds", 0) + time.monotonic() - started, 1)


def _compile_into(row: Row, fusion: fuseir.Fusion, settings: Settings) -> None:
    with _part(row):
        row |= _compiled(fusion, settings)


def measure(case: Case, settings: Settings) -> Row:
    """A search that keeps the original has no time of its own. The others are timed anew, beside it."""
    warnings.simplefilter("ignore", fuseir.FuseirWarning)
    fusion = sized(case.fusion).fusion
    row: Row = {"bytes": boundary_bytes(fusion), "written": {}, "tuned": {}, "blind": {}, "compiled": {}}
    finalists = {"written": fusion}
    with _part(row["tuned"]) as part:
        finalists["tuned"] = _tune(fusion, settings, part)
    with Probes() as probes, ThreadPoolExecutor(1) as beside:
        beside.submit(_compile_into, row["compiled"], fusion, settings)
        heats = Heats(probes, fusion, settings)
        with _part(row["blind"]) as part:
            finalists["blind"] = search_blindly(heats, fusion, settings.jobs, part)
        changed = {way: form for way, form in finalists.items() if way == "written" or row[way]["by"]}
        with _part(row["written"]):
            for way, result in zip(changed, heats.run(list(changed.values()), ROUNDS), strict=True):
                row[way] |= result
    return row
