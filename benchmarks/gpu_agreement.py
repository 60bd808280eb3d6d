"""How often the compile-only device and a real GPU agree on the outcome and the number of segments.

    python benchmarks/gpu_agreement.py --nvfuser RELEASE --jobs 14 FILE...

A file's inputs are taken from a .json file of the same name, if there is one. With --recorded no GPU is
needed: its side is read from a .log file of the same name, a `segmented_fusion` dump of a run that succeeded.
Each result is printed as it arrives.
"""

import argparse
import contextlib
import math
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))


from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.devices.device import Device
from fuseir.probe.devices.gpu import Gpu
from fuseir.probe.job import Limits
from fuseir.probe.outcome import Outcome, segments_in
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.workflows import loading
from fuseir.workflows.options import Listener, Selection, open_release

MOST_ELEMENTS = 1 << 22
"""Beyond this, torch's reference on the CPU would take most of the time on a GPU machine."""


def load(path: Path) -> Trial | None:
    described = path.with_suffix(".json")
    selection = Selection(str(path), inputs=described if described.exists() and described != path else None)
    try:
        return loading.load(selection, Listener()).trial(None, Listener())
    except FuseirError as failure:
        print(f"left out: {path}: {failure}")
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--nvfuser")
    parser.add_argument("--gpu", default="H100", help="the model of the GPU that this machine has")
    parser.add_argument("--recorded", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=600)
    options = parser.parse_args()
    release, limits = open_release(options.nvfuser, Listener()), Limits(options.timeout)
    trials = {path: trial for path in options.files if (trial := load(path))}
    counts: Counter[str] = Counter()
    modelled, real = CompileOnly(options.gpu), Gpu()
    with Probes() as probes, ThreadPoolExecutor(options.jobs) as pool:

        def attempt(trial: Trial, device: Device) -> Outcome:
            job, compare = probes.job(release, device, limits), False
            if device.has_values and sum(math.prod(x.shape or ()) for x in trial.fusion.examples) <= MOST_ELEMENTS:
                with contextlib.suppress(FuseirError):
                    trial.require_reference()
                    compare = True
            try:
                return probes.run(trial.job(job, release, compare))
            except FuseirError as failure:
                return Outcome("unavailable", message=str(failure))

        def both(path: Path) -> tuple[Path, Outcome, Outcome]:
            if options.recorded:
                theirs = Outcome("ok", segments=segments_in(path.with_suffix(".log").read_text()), device="record")
            else:
                theirs = attempt(trials[path], real)
            return path, attempt(trials[path], modelled), theirs

        for future in as_completed([pool.submit(both, path) for path in trials]):
            path, ours, theirs = future.result()
            # Two probes that both failed to start do not agree on anything.
            agree = (ours.kind, len(ours.segments)) == (
                theirs.kind,
                len(theirs.segments),
            ) and ours.kind != "unavailable"
            counts.update(
                {"agree": agree, "same schedulers": agree and sorted(ours.segments) == sorted(theirs.segments)}
            )
            counts[f"{theirs.kind} on {theirs.device}"] += 1
            sides = (
                f"{o.kind} {len(o.segments)} {o.signature or ''} {o.message[:150]}".strip() for o in (ours, theirs)
            )
            print(f"{'agree' if agree else 'DIFFER'} {path}: {' | '.join(map(repr, sides))}", flush=True)
    print(f"nvFuser {release.label}: {counts['agree']} of {len(trials)} agree. {dict(counts)}")


if __name__ == "__main__":
    main()
