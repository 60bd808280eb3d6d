"""The parent's side of a heat: several forms of one fusion, tried and timed in one process on a GPU."""

from __future__ import annotations

import pickle
from dataclasses import replace
from pathlib import Path

from fuseir.analysis.reference.leeway import coarseness_of
from fuseir.analysis.replay import replays
from fuseir.analysis.sizes import sized
from fuseir.probe.classify import Remains, script_outcome
from fuseir.probe.devices.device import Device
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Runner
from fuseir.probe.verdict import OTHER_KIND, OTHER_VALUES, mismatched
from fuseir.releases.cache import cache_root, changing_cache

_DIVIDER = "\nfuseir: the next script\n"


def timing_lock() -> Path:
    """The file through which all that fuseir times on this machine takes turns."""
    with changing_cache():
        (folder := cache_root() / "locks").mkdir(parents=True, exist_ok=True)
    return folder / "gpu-timing.lock"


def run_heat(job: Job, runner: Runner) -> Outcome:
    """An outcome with `entrants`, one for each script that was begun. With none begun, it says why itself."""
    assert job.heat is not None and job.reference is not None
    heat, calls = job.heat, [replay.reference for replay in replays(sized(job.reference))]
    if None in calls:
        return Outcome("unavailable", message="one of the script's calls does not fit the fusion")
    subject = calls, job.inputs, coarseness_of(job.reference.executions, dict(job.env))
    files: dict[str, str | bytes] = {f"script{at}.py": script for at, script in enumerate(heat.scripts)}
    options = {**heat._asdict(), "scripts": list(files), "lock": str(timing_lock()), "divider": _DIVIDER}
    files["subject.pickle"] = pickle.dumps(subject)
    remains = runner.run_heat(heat.scripts[0], files, options, dict(job.env), job.limits.seconds)
    dumps = remains.stdout.split(_DIVIDER)[1:]
    entrants = tuple(_entrant(remains._replace(stdout=dump), at, runner.device) for at, dump in enumerate(dumps))
    if not entrants:
        return script_outcome(remains, runner.device)
    return Outcome("ok", device=entrants[0].device, seconds=remains.seconds, entrants=entrants)


def _entrant(remains: Remains, at: int, device: Device) -> Outcome:
    finished = remains.report.get("entrants", [])
    if at >= len(finished):
        return script_outcome(remains, device)
    entry = finished[at]
    report = {"stage": "after", "finished": True, "gpu": remains.report["gpu"], "outputs": entry["outputs"]}
    outcome = script_outcome(remains._replace(report=report, stderr=""), device)
    if outcome.kind != "ok":
        return outcome
    outcome = replace(outcome, gpu_share=entry["gpu_share"])
    if "difference" in entry:
        signature = OTHER_KIND if entry["is_of_kind"] else OTHER_VALUES
        return mismatched(outcome, signature, entry["difference"], entry["call"])
    launches = tuple((name, took) for name, took in entry["kernels"])
    remarks = "\n".join(dict.fromkeys(entry["unchecked"]))
    return replace(outcome, message=remarks, microseconds=tuple(entry["rounds"]), launches=launches)
