"""Measures fuseir against baselines in the same run, and prints each ratio beside its target.

    python -m benchmarks [parsing] [startup] [log] [scaling]

Times are CPU times, the least of several runs, so that other work on the machine matters little.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import texts

ROOT = Path(__file__).parents[1]
FUSEIR = (sys.executable, "-m", "fuseir")


class Result(NamedTuple):
    what: str
    figure: float
    target: float
    higher_is_better: bool = False
    detail: str = ""

    @property
    def holds(self) -> bool:
        return self.figure >= self.target if self.higher_is_better else self.figure <= self.target


class Cost(NamedTuple):
    seconds: float
    megabytes: float


# A child counts the memory of the process that forked it, so start it from a small one.
_MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def costs(*commands: tuple[str | Path, ...], runs: int) -> list[Cost]:
    """The commands take turns, so that a slow spell hits them all."""
    measured: list[list[Cost]] = [[] for _ in commands]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(runs):
        for command, own in zip(commands, measured, strict=True):
            said = subprocess.check_output([sys.executable, "-c", _MEASURE, *command], cwd=ROOT, env=environment)
            status, seconds, megabytes = map(float, said.split())
            if status:
                raise SystemExit(f"exit status {status:g} from {' '.join(map(str, command))}")
            own.append(Cost(seconds, megabytes))
    return [min(own) for own in measured]


def parsing(folder: Path) -> Iterator[Result]:
    from lark import Lark
    from xdsl.context import Context
    from xdsl.dialects import arith, builtin, func
    from xdsl.parser import Parser

    from fuseir.read import read_text

    plain = Lark((ROOT / "benchmarks/plain.lark").read_text(), parser="lalr")
    context = Context()
    for dialect in (arith.Arith, builtin.Builtin, func.Func):
        context.load_dialect(dialect)

    def seconds(parse: Callable[[str], object], text: str) -> float:
        start = time.process_time()
        parse(text)
        return time.process_time() - start

    rates: dict[str, list[float]] = {"fuseir": [], "Lark": [], "xDSL": []}
    for run in range(6):
        # Each run has text of its own, so nothing that fuseir remembers is met again.
        seeds = range(100 * run, 100 * run + 40)
        dumps = "".join(texts.model_dump(seed, 150) for seed in seeds)
        mlir = "".join(texts.mlir_function(seed, 150) for seed in seeds)
        ops = dumps.count("\n   = ") + dumps.count("] = ")
        rates["fuseir"].append(ops / seconds(read_text, dumps))
        rates["Lark"].append(ops / seconds(plain.parse, dumps))
        rates["xDSL"].append(40 * 150 / seconds(lambda text: Parser(context, text).parse_module(), mlir))
    own = max(rates["fuseir"])
    for peer in ("Lark", "xDSL"):
        detail = f"{own:,.0f} against {max(rates[peer]):,.0f} ops/s"
        yield Result(f"parsing, times as fast as {peer}", own / max(rates[peer]), 5, True, detail)


def startup(folder: Path) -> Iterator[Result]:
    imports = (sys.executable, "-c", "import typer, rich.console, lark")
    own, base = costs((*FUSEIR, "parse", "corpora/dumps/0.2.36/cat_relu.log"), imports, runs=15)
    detail = f"{own.seconds * 1e3:.0f} against {base.seconds * 1e3:.0f} ms"
    yield Result("start-up, times the bare imports", own.seconds / base.seconds, 1.5, detail=detail)


def log(folder: Path) -> Iterator[Result]:
    path = folder / "training.log"
    dumps = [dump.read_text() for dump in sorted(ROOT.glob("corpora/dumps/0.2.36/*.log"))]
    with path.open("w") as stream:
        # A twentieth of the text is dumps.
        noise = texts.training_output(0, 20 * sum(map(len, dumps)) // len(dumps) // 96)
        while stream.tell() < 500e6:
            stream.writelines(noise + dump for dump in dumps)
    loop = (sys.executable, "-c", "import sys\nfor line in open(sys.argv[1]): pass", path)
    own, base = costs((*FUSEIR, "parse", path), loop, runs=3)
    detail = f"{own.seconds:.2f} against {base.seconds:.2f} s"
    yield Result("500 MB log, times a loop over its lines", own.seconds / base.seconds, 5, detail=detail)
    yield Result("500 MB log, MB of memory", own.megabytes, 200)
    path.unlink()


def scaling(folder: Path) -> Iterator[Result]:
    for shape in (texts.deep_chain, texts.wide_graph):
        paths = [folder / f"{ops}.txt" for ops in (10_000, 100_000)]
        for path in paths:
            path.write_text(shape(int(path.stem)))
        for name, *options in (["parse"], ["check"], ["rewrite", "--pad-hoist"], ["emit"], ["diff"]):
            commands = [(*FUSEIR, name, *options, path, *[path] * (name == "diff")) for path in paths]
            small, large = costs(*commands, runs=2)
            what = f"{name}, {shape.__name__.replace('_', ' ')} of 10 times the ops"
            yield Result(f"{what}, time", large.seconds / small.seconds, 12, detail=f"{large.seconds:.1f} s")
            yield Result(f"{what}, memory", large.megabytes / small.megabytes, 12, detail=f"{large.megabytes:.0f} MB")


def main(names: list[str]) -> int:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (parsing, startup, log, scaling)}
    if not set(names) <= set(benchmarks):
        raise SystemExit(__doc__)
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in names or benchmarks:
            for result in benchmarks[name](Path(folder)):
                target = f"{'at least' if result.higher_is_better else 'at most'} {result.target:g}"
                print(
                    f"{result.what:52}{result.figure:7.2f}  "
                    f"{target:12}{'' if result.holds else 'MISSED':8}{result.detail}",
                    flush=True,
                )
                missed += not result.holds
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
