"""What a probe costs, as a ratio to running the same script by hand in the same release.

    python benchmarks/probe_cost.py [RELEASE...]

By hand means the release's Python on the emitted script, with the compile-only device already in its
environment. Runs alternate, and each figure is a ratio of medians.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))


from fuseir.probe.devices.compile_only import CompileOnly  # noqa: E402
from fuseir.probe.devices.device import environment  # noqa: E402
from fuseir.probe.job import Job, Limits  # noqa: E402
from fuseir.probe.service import Probes  # noqa: E402
from fuseir.releases.release import Release  # noqa: E402
from fuseir.workflows.loading import load  # noqa: E402
from fuseir.workflows.options import Listener, Selection, open_release  # noqa: E402


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(release: Release, file: Path, repeats: int) -> dict[str, float]:
    trial, device = load(Selection(str(file)), Listener()).trial(None, Listener()), CompileOnly()

    def job_for(probes: Probes) -> Job:
        return trial.job(probes.job(release, device, Limits()), release)

    script, variables = job_for(Probes()).scripts[0][1], environment(release, device)

    def by_hand() -> None:
        # A folder of its own, or an older release would load the kernels of the run before.
        with tempfile.TemporaryDirectory() as folder:
            command = [release.python, "-c", script]
            subprocess.run(command, env={**variables, "TMPDIR": folder}, cwd=folder, capture_output=True, check=True)

    def probe() -> None:
        with Probes() as probes:
            assert probes.run(job_for(probes)).kind == "ok"

    def whole_command() -> None:
        command = [sys.executable, "-m", "fuseir", "run", str(file), "--on", "compile", "--nvfuser", release.name]
        subprocess.run(command, cwd=ROOT, capture_output=True, check=True)

    with Probes() as warm:
        ways = {
            "by hand": by_hand,
            "probe": probe,
            "fuseir run": whole_command,
            "forked probe": lambda: warm.run(job_for(warm)),
        }
        rounds = [{name: seconds(work) for name, work in ways.items()} for _ in range(repeats + 1)]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in ways}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("releases", nargs="*", default=["0.2.22.dev20241030", "latest"])
    parser.add_argument("--file", type=Path, default=ROOT / "corpora" / "cat_relu.py")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for release in (open_release(name, Listener()) for name in options.releases):
        times = measure(release, options.file.absolute(), options.repeats)
        baseline = times.pop("by hand")
        ratios = ", ".join(f"{name} {taken / baseline:.2f}x" for name, taken in times.items())
        print(f"{release.name}: by hand {baseline:.2f} s; {ratios}", flush=True)


if __name__ == "__main__":
    main()
