"""Runs PTX text on the CPU device's runtime or on a real GPU. It needs no release.

Each launch has its own process, since a fault or an instruction that is not modelled ends it.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.cpu.build import build_runtime, runtime_variables
from fuseir.probe.devices.device import DRIVER
from fuseir.probe.devices.gpu import has_gpu
from fuseir.probe.devices.library import compiler, run_compiler

HEADER = ".version 8.7\n.target sm_90\n.address_size 64\n"
MOST_SHARED_BYTES = 227 * 1024
_LAUNCHER = Path(__file__).with_name("launcher.py")


class Stopped(Exception):
    """The launch ended its process."""

    def __init__(self, code: int, said: str) -> None:
        super().__init__(said)
        self.code, self.said = code, said


@cache
def _runtime() -> Path:
    try:
        compiler()
    except FuseirError as failure:
        pytest.skip(str(failure))
    built = build_runtime()
    library = built.with_name(f"{built.stem}-for-tests.so")
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
            stub, partial = Path(scratch, "stub.c"), Path(scratch, library.name)
            stub.write_text(f"int fuseir_most_shared_bytes(void) {{ return {MOST_SHARED_BYTES}; }}")
            linking = ["-shared", "-o", str(partial)]
            run_compiler([*linking, str(stub), str(built), "-ldl", "-lm", "-pthread"], Path(scratch))
            partial.replace(library)
    return library


def require_gpu() -> None:
    if not has_gpu():
        pytest.skip("needs a GPU to compare with")


def _three(sizes) -> tuple[int, int, int]:
    return (*((sizes,) if isinstance(sizes, int) else sizes), 1, 1)[:3]


def launch(ptx, *arguments, on="cpu", grid=1, block=1, cluster=None, shared=0, sanitize=False, variables=None):
    """Run the first `.entry` of a module, and give its arrays as they are afterwards. Raises Stopped.

    An argument is a numpy array, which the kernel gets a pointer to, or a numpy scalar. HEADER is put in front of
    PTX that has no `.version`.
    """
    if on == "gpu":
        require_gpu()
    ptx = ptx if ".version" in ptx else HEADER + ptx
    name = re.search(r"\.entry\s+([\w$]+)", ptx)[1]
    raw = [bytearray(one.tobytes()) if isinstance(one, np.ndarray) else one.tobytes() for one in arguments]
    library = DRIVER if on == "gpu" else str(_runtime())
    request = (library, on == "gpu", ptx, name, raw, _three(grid), _three(block), cluster and _three(cluster), shared)
    variables = {**os.environ, **runtime_variables(), "FUSEIR_SANITIZE": str(int(sanitize)), **(variables or {})}
    done = subprocess.run(
        [sys.executable, "-I", "-S", _LAUNCHER],
        input=pickle.dumps(request),
        capture_output=True,
        env=variables,
        timeout=300,
    )
    if done.returncode:
        raise Stopped(done.returncode, done.stderr.decode(errors="replace").strip())
    return [
        np.frombuffer(after, before.dtype).reshape(before.shape)
        for before, after in zip(arguments, pickle.loads(done.stdout), strict=True)
        if isinstance(before, np.ndarray)
    ]
