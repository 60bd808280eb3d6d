"""Real nvFuser for tests: each helper gives the real thing, or skips the test and says what is missing.

Tests never download. `fuseir releases install` provides releases, and FUSEIR_TEST_PYTHONS lists Pythons,
separated by colons, that have an nvFuser of their own. With FUSEIR_TEST_STRICT=1 a missing release fails.
Values come from a real GPU where there is one, and from the CPU device otherwise.
"""

import os
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from fuseir.analysis.reference.inputs import restored
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.probe.devices import choose_device
from fuseir.probe.devices.device import Device, environment
from fuseir.probe.devices.gpu import Gpu
from fuseir.probe.devices.library import build_device
from fuseir.probe.job import Job
from fuseir.probe.perform import perform
from fuseir.probe.runner import Runner
from fuseir.probe.trial import Trial
from fuseir.records import Evaluation
from fuseir.releases.cache import RECORD
from fuseir.releases.catalog import bundled_builds
from fuseir.releases.release import Release, installed_names, installed_release, own_release, release_folder

OLD = "0.2.22.dev20241030"
LAST_WITH_LEGACY_API = "0.2.35.dev20260215"
NEWEST = bundled_builds()[-1].name
NEEDED = ("0.2.6.dev20240709", "0.2.7.dev20240722", OLD, "0.2.23.dev20241201", LAST_WITH_LEGACY_API, NEWEST)
"""What CI installs. `python tests/real.py` prints them."""
RUNNERS = ExitStack()
"""Closes the shared runners, when conftest.py ends the session."""


def missing(reason: str):
    (pytest.fail if os.environ.get("FUSEIR_TEST_STRICT") else pytest.skip)(reason)


def release(name: str = NEWEST) -> Release:
    """An installed release, with its compile-only device built."""
    assert name in NEEDED, "CI would not have this release"
    found = installed_release(name)
    if found is None:
        missing(f"needs nvFuser {name}: run `fuseir releases install {name}`")
    try:
        build_device(found)
    except FuseirError as failure:
        missing(str(failure))
    return found


def for_blackwell() -> Release:
    """The newest release, if its wheel for CUDA 13 is installed too."""
    found = release()
    if not (release_folder(NEWEST) / "blackwell" / RECORD).exists():
        missing(f"needs the wheel for CUDA 13: run `fuseir releases install --blackwell {NEWEST}`")
    return found


@cache
def _gpu_releases() -> tuple[Release, ...]:
    if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        return ()
    pythons = [path for path in os.environ.get("FUSEIR_TEST_PYTHONS", "").split(os.pathsep) if path]
    if not pythons and (find_spec("nvfuser") or find_spec("nvfuser_direct")):
        pythons = [sys.executable]
    found = [own_release(Path(python)) for python in pythons]
    found = found or [r for r in map(installed_release, installed_names()) if r]
    if not found:
        return ()
    asking = [found[-1].python, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    usable = subprocess.run(asking, env=environment(found[-1], Gpu())).returncode == 0
    return tuple(sorted(found, key=lambda r: r.date)) if usable else ()


def require_gpu(reason: str) -> None:
    if not _gpu_releases():
        pytest.skip(f"needs a GPU and a Python with nvFuser: {reason}")


def on() -> str:
    """The `--on` for a test of values."""
    return "gpu" if _gpu_releases() else "cpu"


def value_releases(at_least: int = 1) -> tuple[Release, ...]:
    """Releases for a test of values, oldest first."""
    found = _gpu_releases() or (release(LAST_WITH_LEGACY_API), release())
    if len(found) < at_least:
        pytest.skip(f"needs {at_least} Pythons with nvFuser, named in FUSEIR_TEST_PYTHONS")
    return found


def value_flags() -> tuple[str, ...]:
    """The options that make a command give values."""
    return "--on", on(), "--nvfuser", str(value_releases()[-1].python)


@cache
def runner(release: Release, device: Device) -> Runner:
    """One that all tests share, since its start takes as long as ten probes. A test must not close it."""
    return RUNNERS.enter_context(closing(Runner(release, device)))


def value_runner(api: str | None = None) -> Runner:
    """The shared runner that gives values, with the newest release that has an API."""
    releases = [one for one in value_releases() if api is None or api in one.apis]
    if not releases:
        pytest.skip(f"needs a release with the {api} API in FUSEIR_TEST_PYTHONS")
    return runner(releases[-1], choose_device(on()))


def attempt(runner, fusion, api=None, tensors=None, compare=False, keep=()):
    """The outcome of a fusion in a runner that the test holds."""
    job = Job(runner.release.name, runner.device, keep=keep)
    return perform(Trial(sized(fusion), api, tensors).job(job, runner.release, compare), runner)


def results_of(outcome):
    return Evaluation(**restored(outcome.results))


if __name__ == "__main__":
    print(*NEEDED)
