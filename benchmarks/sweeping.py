"""How a sweep scales, as ratios within one run, and what each fusion costs the client and a worker.

    python -m benchmarks.sweeping [--fusions 16] [--nvfuser RELEASE] [--no-dask]

It takes about 6 minutes on 2 idle cores, and `--fusions 2` about one. Each sweep is the command itself, on the
compile-only device, with journals of its own. It exits 1 if a ratio misses its target.
"""

import argparse
import contextlib
import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import fuseir
from fuseir.probe.outcome import Outcome
from fuseir.releases.cache import cache_root
from fuseir.workflows.options import Listener, open_release

ROOT = Path(__file__).parent.parent
OPS = 20
UNARY, BINARY = ("neg", "abs", "relu", "tanh", "sigmoid", "sin"), ("add", "sub", "mul", "maximum")
FUSIONS_FOR_THE_CLIENT = 100
"""Times `--fusions`: so many are needed to tell the client's costs from its start."""


def write_fusions(folder: Path, count: int) -> Path:
    """Distinct scripts of one kernel each: a chain of pointwise ops, and in every other one a sum at its end."""
    folder.mkdir()
    for number in range(count):
        chance, shape = random.Random(number), (8 + number, 256)
        lines = [f"{name} = fd.define_tensor([-1, -1], [True, True], DataType.Float)" for name in "xy"]
        for op in chance.choices(UNARY + BINARY, k=OPS):
            lines.append(f"x = fd.ops.{op}(x{', y' if op in BINARY else ''})")
        lines.append(f"fd.add_output({'fd.ops.sum(x, [1])' if number % 2 else 'x'})")
        head = "import torch\nfrom nvfuser import DataType, FusionDefinition\nwith FusionDefinition() as fd:\n"
        call = f"fd.execute([torch.randn({shape}, device='cuda') for _ in range(2)])\n"
        (folder / f"{number}.py").write_text(head + "".join(f"    {line}\n" for line in lines) + call)
    return folder


class Cost(NamedTuple):
    seconds: float
    cpu: float
    """Of the command and all that it started."""
    memory: int
    """The most that they held at once, with shared pages counted once."""


def sweep(folder: Path, release: str, *options: str) -> Cost:
    with tempfile.TemporaryFile() as report:
        command = [sys.executable, "-m", "fuseir", "sweep", str(folder), "--versions", release, "--json", *options]
        started, before, memory = time.perf_counter(), os.times(), 0
        process = psutil.Popen(command, cwd=ROOT, stdout=report, stderr=subprocess.DEVNULL)
        while not _has_ended(process):
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                memory = max(memory, sum(one.memory_full_info().pss for one in family))
        seconds, after = time.perf_counter() - started, os.times()
        report.seek(0)
        outcomes = [row["outcomes"][release] for row in json.load(report)["rows"]]
    assert outcomes == ["ok"] * len(list(folder.iterdir())), outcomes
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(seconds, cpu, memory)


def _has_ended(process: psutil.Popen) -> bool:
    with contextlib.suppress(psutil.TimeoutExpired):
        process.wait(1)
        return True
    return False


class Replaying(Executor):
    """Runs the first job, and answers all with its outcome, so that only the client's own work is left."""

    def __init__(self) -> None:
        self.answer = b""
        self.job_bytes = 0

    def submit(self, function: Any, /, *arguments: Any, **_: Any) -> Future[Outcome]:
        self.job_bytes = len(pickle.dumps(arguments))
        self.answer = self.answer or pickle.dumps(function(*arguments))
        future: Future[Outcome] = Future()
        future.set_result(pickle.loads(self.answer))
        return future


def client_costs(folder: Path, release: str) -> Iterator[str]:
    executor, count = Replaying(), len(list(folder.iterdir()))
    fuseir.sweep(folder / "0.py", [release], executor=executor, fresh=True)

    def cpu(**options: Any) -> float:
        started = time.process_time()
        fuseir.sweep(folder, [release], executor=executor, **options)
        return 1000 * (time.process_time() - started) / count

    variants = [f"NVFUSER_NUM_THREADS={number}" for number in (1, 2)]
    once, thrice, repeated = cpu(fresh=True), cpu(fresh=True, options=variants), cpu()
    planning = (thrice - once) / 2
    yield f"client, to read a fusion: {once - planning:.1f} CPU ms"
    yield f"client, to write a job and keep its outcome: {planning:.1f} CPU ms"
    yield f"client, for a fusion of a repeated sweep: {repeated:.2f} CPU ms"
    tracemalloc.start()
    found = fuseir.sweep(folder, [release], executor=executor)
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield f"client's memory for a row of one release: {held / count / 1000:.1f} kB"
    row_bytes = sum(map(len, found.json_pieces())) / count
    yield f"bytes of a job: {executor.job_bytes:,}; its outcome: {len(executor.answer):,}; a row: {row_bytes:,.0f}"


def on_dask(folder: Path, release: str, workers: int) -> Cost:
    from distributed import LocalCluster

    where = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=0, **where) as cluster:
        cluster.wait_for_workers(workers)
        return sweep(folder, release, "--fresh", "--scheduler", cluster.scheduler_address)


def use_own_journals(cache: Path) -> None:
    cache.mkdir()
    for name in ("releases", "environments", "devices"):
        (cache / name).symlink_to(cache_root() / name)
    os.environ["FUSEIR_CACHE"] = str(cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fusions", type=int, default=16, help="in the small sweep; the large has 10 times as many")
    parser.add_argument("--nvfuser", default="0.2.36.dev20260301")
    parser.add_argument("--no-dask", action="store_true")
    options = parser.parse_args()
    release, few, many = open_release(options.nvfuser, Listener()).name, options.fusions, 10 * options.fusions
    missed = []

    def judge(what: str, ratio: float, most: float = float("inf"), least: float = 0) -> None:
        missed.append(not least <= ratio <= most)
        target = f"at least {least:g}" if least else f"at most {most:g}"
        print(f"{what}: {ratio:.3g}x (target: {target}){' MISSED' * missed[-1]}", flush=True)

    with tempfile.TemporaryDirectory(prefix="fuseir-") as name:
        folder = Path(name)
        # This builds the device if need be, and brings the release's files into memory.
        fuseir.run(ROOT / "corpora" / "cat_relu.py", nvfuser=release)
        use_own_journals(folder / "cache")
        small_set, large_set = write_fusions(folder / "small", few), write_fusions(folder / "large", many)
        small, large = sweep(small_set, release, "--fresh"), sweep(large_set, release, "--fresh")
        print(f"{release}: {few} fusions take {small.seconds:.1f} s and {small.memory / 1e6:,.0f} MB")
        judge(f"time of {many} fusions", large.seconds / small.seconds, most=11)
        judge(f"memory of {many} fusions", large.memory / small.memory, most=2)
        judge("time of a repeated sweep", sweep(large_set, release).seconds / large.seconds, most=0.05)
        judge("speed with --jobs 2", large.seconds / sweep(large_set, release, "--fresh", "-j", "2").seconds, least=1.7)
        if options.no_dask or not find_spec("distributed"):
            print("speed with 2 Dask workers: not measured")
        else:
            one, two = (on_dask(large_set, release, workers) for workers in (1, 2))
            judge("speed with 2 Dask workers", one.seconds / two.seconds, least=1.7)
            each = 1000 * (two.cpu - on_dask(small_set, release, 2).cpu) / (many - few)
            print(f"client, for a fusion on Dask, with its reading and its job: {each:.1f} CPU ms")
        probe = (large.cpu - small.cpu) / (many - few)
        print(f"a probe: {probe:.2f} CPU s\nto start and load a release: {small.cpu - few * probe:.1f} CPU s")
        print(*client_costs(write_fusions(folder / "more", FUSIONS_FOR_THE_CLIENT * few), release), sep="\n")
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
