"""Compares `fuseir reduce` with shrinkray, a general reducer, on the same scripts and with the same oracle.

    python -m benchmarks.reducers [--cap SECONDS] [--shrinkray PROGRAM] [SCRIPT RELEASE]...

With no script, it buries a failure of nvFuser 0.2.22 in one connected graph of 500 ops. Both reducers run one probe
at a time, forked from a warm process on the compile-only device without NVRTC, and keep the same signature.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.job import Limits
from fuseir.probe.runner import Runner
from fuseir.workflows.options import Listener, open_release

DEFAULT_RELEASE = "0.2.22.dev20241030"
_UNARY, _BINARY = ("neg", "abs", "tanh", "sin", "relu", "sigmoid"), ("add", "sub", "mul")

# shrinkray's test: hands the candidate to this benchmark, and exits with its answer.
_CLIENT = """#!{python} -IS
import socket, sys
with socket.socket(socket.AF_UNIX) as link:
    link.connect({address!r})
    link.sendall(sys.stdin.buffer.read())
    link.shutdown(socket.SHUT_WR)
    sys.exit(link.recv(1) != b"y")
"""


class Measured(NamedTuple):
    probes: int
    seconds: float
    cpu_seconds: float
    ops: int
    finished: bool = True


def buried(core: str, ops: int, seed: int = 0, outputs: str = "") -> str:
    """A script in which `core` reads a, b and c from `ops` random ops on 8 by 8 floats, and makes r for more.

    `outputs` are statements that come last, and may name the inputs x0 to x2.
    """
    chance, lines = random.Random(seed), []

    def noise(names: list[str], count: int) -> str:
        for _ in range(count):
            kind = chance.choice(_UNARY + _BINARY)
            operands = [names[-1], *[chance.choice(names[-6:])] * (kind in _BINARY)]
            names.append(f"t{len(lines)}")
            lines.append(f"{names[-1]} = fd.ops.{kind}({', '.join(operands)})")
        return names[-1]

    for name, source in zip("abc", ("x0", "x1", "x2"), strict=True):
        lines.append(f"{source} = fd.define_tensor(shape=[8, 8], contiguity=[True, True], dtype=DataType.Float)")
        lines.append(f"{name} = {noise([source], ops // 5)}")
    lines += core.strip().splitlines()
    lines += [f"fd.add_output({noise(['r'], ops - 3 * (ops // 5))})", *outputs.strip().splitlines()]
    body = "".join(f"    {line.strip()}\n" for line in lines)
    return (
        f"import torch\nfrom nvfuser import DataType, FusionDefinition\n\nwith FusionDefinition() as fd:\n{body}\n"
        'inputs = [torch.randn((8, 8), device="cuda") for _ in range(3)]\nfd.execute(inputs)\n'
    )


SQUARE_LINEAR = "r = fd.ops.linear(a, b, fd.ops.sum(c, [0]))"


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _ops(script: str) -> int:
    return len(re.findall(r"\.\s*ops\s*\.", script))


def with_fuseir(script: Path, release: str, folder: Path) -> tuple[Measured, str]:
    """The whole command counts: its start, and its last runs with NVRTC."""
    command = [sys.executable, "-m", "fuseir", "reduce", script, "--nvfuser", release, "--fresh", "--json"]
    started, cpu = time.monotonic(), _cpu_seconds()
    done = subprocess.run([*command, "-o", folder / "small.py"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    found = json.loads(done.stdout)
    cost = time.monotonic() - started, _cpu_seconds() - cpu
    return Measured(found["probes"], *cost, _ops(found["script"])), found["signature"]


def with_shrinkray(program: str, script: Path, release: str, signature: str, folder: Path, cap: float) -> Measured:
    """Its result is the fewest ops of any candidate that failed, whether or not it kept that one."""
    address, test, copy = str(folder / "oracle"), folder / "test", folder / "case.py"
    test.write_text(_CLIENT.format(python=sys.executable, address=address))
    test.chmod(0o700)
    shutil.copyfile(script, copy)
    options = "--parallelism 1 --ui basic --volume quiet --no-history --input-type stdin --timeout 120"
    started, cpu, probes, ops = time.monotonic(), _cpu_seconds(), 0, _ops(script.read_text())
    with (
        closing(Runner(open_release(release, Listener()), CompileOnly(nvrtc=False), Limits(seconds=60))) as runner,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        runner.run(script.read_text())
        listener.bind(address)
        listener.listen()
        listener.settimeout(1)
        command = [program, *options.split(), str(test), str(copy)]
        peer = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, start_new_session=True)
        try:
            while peer.poll() is None and time.monotonic() - started < cap:
                try:
                    link = listener.accept()[0]
                    with link, link.makefile("rb") as stream:
                        candidate = stream.read().decode(errors="replace")
                        fails = runner.run(candidate).fails_like(signature)
                        probes, ops = probes + 1, min(ops, _ops(candidate)) if fails else ops
                        link.sendall(b"y" if fails else b"n")
                except OSError:
                    continue
        finally:
            finished = peer.poll() is not None
            if not finished:
                os.killpg(peer.pid, signal.SIGKILL)
                peer.wait()
    if finished and peer.returncode:
        raise SystemExit(f"{program} exited with {peer.returncode}")
    return Measured(probes, time.monotonic() - started, _cpu_seconds() - cpu, ops, finished)


def _rows(name: str, ours: Measured, theirs: Measured) -> str:
    def cells(one: Measured) -> str:
        return f"{one.probes} | {one.seconds:.0f} s | {one.cpu_seconds:.0f} s | {one.ops}"

    bound = "" if theirs.finished else "over "
    ratios = " | ".join(f"{bound}{their / our:.1f}" for our, their in zip(ours[:3], theirs[:3], strict=True))
    return (
        f"| {name} | fuseir | {cells(ours)} |\n"
        f"| | shrinkray{'' if theirs.finished else ', stopped at the cap'} | {cells(theirs)} |\n"
        f"| | ratio (the target is 10) | {ratios} | |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="SCRIPT RELEASE")
    parser.add_argument("--cap", type=float, default=300, help="seconds after which shrinkray is stopped")
    parser.add_argument("--shrinkray", default="shrinkray", metavar="PROGRAM")
    options = parser.parse_args()
    if len(options.cases) % 2:
        parser.error("give a release after each script")
    if (program := shutil.which(options.shrinkray)) is None:
        parser.error(f"{options.shrinkray} is not installed: pip install shrinkray")
    print("| case | reducer | probes | time | CPU time | ops left |\n|---|---|---|---|---|---|")
    for path, release in list(zip(options.cases[::2], options.cases[1::2], strict=True)) or [(None, DEFAULT_RELEASE)]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            script = Path(path or folder / "connected_linear.py").absolute()
            if path is None:
                script.write_text(buried(SQUARE_LINEAR, 500))
            ours, signature = with_fuseir(script, release, folder)
            theirs = with_shrinkray(os.path.abspath(program), script, release, signature, folder, options.cap)
            print(_rows(f"{script.name}, {_ops(script.read_text())} ops", ours, theirs), flush=True)


if __name__ == "__main__":
    main()
