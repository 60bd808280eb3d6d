"""Times real fusions as written, after `rewrite --tune`, after a blind search, and under torch.compile.

    python -m benchmarks.tuning ROWS.jsonl --tests Fuser/tests/python/direct/test_repro.py

Each fusion's row is added to ROWS.jsonl when it is done, and a rerun measures only those that are not there.
"""

import argparse
import json
import math
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from pathlib import Path

from benchmarks.tuning.cases import Case, boundary_bytes, of_block, of_test_module
from benchmarks.tuning.measure import Row, Settings, measure, with_torch
from benchmarks.tuning.table import WAYS, ratio, read_rows, table
from fuseir import FuseirError
from fuseir.releases.catalog import bundled_builds

_CONTEXT_BYTES = 1.2e9
_COPIES = 5
"""A process holds the inputs, the reference's results and temporaries, and a candidate's."""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("rows", type=Path, metavar="ROWS.jsonl")
    parser.add_argument("--tests", type=Path, help="a test module of nvFuser's; without it, only the block is measured")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the fusions to measure, by their names in the table")
    parser.add_argument("--seconds", type=float, default=45, help="of `--tune`, for each fusion")
    parser.add_argument("--jobs", type=int, default=min(3, cores), help="probes at once, for each fusion")
    parser.add_argument("--at-once", type=int, default=max(1, cores // 2), help="fusions under way at once")
    parser.add_argument("--nvfuser", default=bundled_builds()[-1].name, help="a release, or a Python that has nvFuser")
    parser.add_argument("--on", choices=("gpu", "cpu"), default="gpu", help="`cpu` tries every step, and times nothing")
    options = parser.parse_args()
    if min(options.jobs, options.at_once) < 1:
        parser.error("--jobs and --at-once must be 1 or more")
    return options


def measured(cases: Sequence[Case], settings: Settings, at_once: int, memory: float) -> Iterator[tuple[Case, Row]]:
    """Keep as many fusions under way as the GPU has room for. The largest go first, so that none is left to the end."""
    each = {case.name: _CONTEXT_BYTES + _COPIES * boundary_bytes(case.fusion) for case in cases}
    # One process more than the probes runs torch.compile.
    jobs = {name: max(1, int(min(settings.jobs, memory / 3 / size - 1))) for name, size in each.items()}
    needs = {name: (jobs[name] + 1) * size for name, size in each.items()}
    waiting = sorted(cases, key=lambda case: (jobs[case.name], -len(case.fusion.ops)))
    running: dict[Future[Row], Case] = {}
    with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn")) as pool:
        while waiting or running:
            for case in list(waiting):
                used = sum(needs[other.name] for other in running.values())
                if not running or (len(running) < at_once and used + needs[case.name] <= memory):
                    running[pool.submit(measure, case, settings._replace(jobs=jobs[case.name]))] = case
                    waiting.remove(case)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                case, failure = running.pop(future), future.exception()
                row = {"failure": type(failure).__name__, "message": str(failure)} if failure else future.result()
                yield case, row | {"settings": settings._replace(jobs=jobs[case.name])._asdict()}


def main() -> int:
    options, started = parse(), time.monotonic()
    cases = [*(of_test_module(options.tests) if options.tests else ()), *of_block()]
    names = [case.name for case in cases]
    if unknown := set(options.only or ()) - set(names):
        sys.exit(f"there is no fusion {min(unknown)}: choose from {', '.join(names)}")
    settings = Settings(options.on, options.nvfuser, options.seconds, options.jobs)
    machine = with_torch(settings) if options.on == "gpu" else {}
    if "failure" in machine:
        sys.exit(f"it needs a GPU, and torch could not use one:\n{machine['message']}")
    with options.rows.open("a") as rows:
        done = {row["name"] for row in read_rows([options.rows])}
        todo = [case for case in cases if case.name in (options.only or names) and case.name not in done]
        for case, row in measured(todo, settings, options.at_once, machine.get("memory", math.inf)):
            row |= {"group": case.group, "name": case.name, "position": names.index(case.name), "machine": machine}
            print(json.dumps(row), file=rows, flush=True)
            gains = [f"{way} {found:.2f}" for way in WAYS if (found := ratio(row, way))]
            print(
                f"{time.monotonic() - started:4.0f} s  {case.name}: {', '.join(gains) or 'no times'}", file=sys.stderr
            )
    print(*table(read_rows([options.rows])), sep="\n")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FuseirError as error:
        sys.exit(str(error))
