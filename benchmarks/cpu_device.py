"""The CPU device's speed: its kernels beside eager torch on the same cores, and a probe beside a compile-only one.

    python -m benchmarks.cpu_device [kernels] [probes]

Runs alternate, and each figure is a ratio of medians of wall times, so the machine should be idle.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.probe_cost import ROOT, seconds
from fuseir.probe.devices import choose_device
from fuseir.probe.devices.device import environment
from fuseir.probe.job import Limits
from fuseir.probe.service import Probes
from fuseir.releases.release import Release
from fuseir.workflows.loading import load
from fuseir.workflows.options import Listener, Selection, open_release


def kernels(release: Release, repeats: int) -> None:
    """All of `execute` is timed, with the allocation of the output, as it is for torch."""
    program = [str(release.python), str(Path(__file__).with_name("cpu_kernels.py")), str(repeats)]
    for device in (choose_device("cpu"), choose_device("cpu", sanitize=True)):
        done = subprocess.run(program, env=environment(release, device), stdout=subprocess.PIPE, check=True)
        for name, (own, eager) in json.loads(done.stdout).items():
            print(
                f"{name}, {device}: {own / eager:.2f}x ({1000 * own:.0f} ms, torch {1000 * eager:.0f} ms)", flush=True
            )


def _ratio(what: str, work: Callable[[str], object], repeats: int) -> None:
    rounds = [[seconds(partial(work, on)) for on in ("cpu", "compile")] for _ in range(repeats + 1)]
    own, baseline = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
    print(f"{what}: {own / baseline:.2f}x ({own:.2f} s, compile-only {baseline:.2f} s)", flush=True)


def probes(release: Release, repeats: int, file: Path) -> None:
    """A probe on the CPU device includes the comparison with torch."""
    trial = load(Selection(str(file)), Listener()).trial(None, Listener())
    with Probes() as warm, tempfile.TemporaryDirectory() as scratch:

        def forked(on: str, is_cached: bool) -> None:
            job = trial.job(warm.job(release, choose_device(on), Limits()), release, compare=on == "cpu")
            empty = Path(scratch, os.urandom(6).hex())
            assert warm.run(job if is_cached else job.with_env(FUSEIR_KERNELS=str(empty))).kind == "ok"

        _ratio("a forked probe, new kernels", partial(forked, is_cached=False), repeats)
        _ratio("a forked probe, cached kernels", partial(forked, is_cached=True), repeats)

    def whole_command(on: str) -> None:
        command = [sys.executable, "-m", "fuseir", "run", str(file), "--on", on, "--nvfuser", release.name]
        subprocess.run(command, cwd=ROOT, capture_output=True, check=True)

    _ratio("all of `fuseir run`", whole_command, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["kernels", "probes"])
    parser.add_argument("--nvfuser", default="latest")
    parser.add_argument("--file", type=Path, default=ROOT / "corpora" / "cat_relu.py")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    release = open_release(options.nvfuser, Listener())
    if "kernels" in options.parts:
        kernels(release, options.repeats)
    if "probes" in options.parts:
        probes(release, options.repeats, options.file.absolute())


if __name__ == "__main__":
    main()
