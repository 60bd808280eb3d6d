"""Builds the CPU device's runtime for this machine, and tells it where its translator and its cache are."""

import contextlib
import functools
import hashlib
import platform
import re
import shlex
import sys
import tempfile
from pathlib import Path

import lark

from fuseir import ptx
from fuseir.probe.devices.library import build_driver, run_compiler
from fuseir.releases.cache import cache_root, changing_cache, locked
from fuseir.releases.release import Release

_RUNTIME = Path(__file__).with_name("runtime")
_TRANSLATOR = Path(__file__).with_name("translator.py")
# PTX wraps round, puns types, and says where a product is fused with a sum.
_MEANING = ("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off")
_SPEED = ("-O2", "-ftree-vectorize", "-march=native", "-fno-math-errno", "-fno-trapping-math")


@functools.cache
def runtime_digest() -> str:
    """Changes whenever the runtime or the translator does."""
    sources = [path for folder in (_RUNTIME, Path(ptx.__file__).parent) for path in sorted(folder.glob("*.*"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


@functools.cache
def _processor() -> str:
    """Stands for the instructions that this machine has, since machines that differ may share a cache."""
    features = re.search(r"^(flags|Features)\b.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return hashlib.sha256(f"{platform.machine()} {features and features[0]}".encode()).hexdigest()[:8]


def _folder() -> Path:
    return cache_root() / "devices" / f"{runtime_digest()}-cpu"


def build_runtime() -> Path:
    """The runtime as one object file, which is the same for every release. It is built on first use."""
    built = _folder() / f"runtime-{_processor()}.o"
    with contextlib.nullcontext() if built.exists() else locked("cpu-runtime"), changing_cache():
        if not built.exists():
            built.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
                _compile(partial := Path(scratch, built.name))
                partial.replace(built)
    return built


def _compile(output: Path) -> None:
    from fuseir.ptx.operations import c_source

    (operations := output.with_name("operations.c")).write_text(c_source())
    sources = map(str, [*sorted(_RUNTIME.glob("*.c")), operations])
    linking = ["-r", "-nostdlib", "-fvisibility=hidden", "-o", str(output)]
    run_compiler([*_MEANING, *_SPEED, f"-I{_RUNTIME}", *linking, *sources], output.parent)


def build_cpu_driver(release: Release) -> Path:
    """The folder with the CPU device's library for this release's CUDA."""
    return build_driver(release, build_runtime())


def runtime_variables() -> dict[str, str]:
    # Isolated, and without `site`, so that it starts fast and the same in any environment.
    command = shlex.join([sys.executable, "-I", "-S", str(_TRANSLATOR), str(Path(lark.__file__).parents[1])])
    return {"FUSEIR_TRANSLATOR": f'exec {command} "$@"', "FUSEIR_KERNELS": str(_folder() / "kernels")}
