"""Where a probe runs: a real GPU, or the compile-only device that stands in for one."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.releases.cache import cache_root, changing_cache
from fuseir.releases.release import Release


class Model(NamedTuple):
    """In the order in which compile_only.c reads it."""

    major: int
    minor: int
    sms: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    l2: int
    khz: int
    memory_khz: int
    bus_bits: int
    gib: int
    name: str


MODELS = {
    "A100": Model(8, 0, 108, 2048, 32, 164 << 10, 40 << 20, 1410000, 1593000, 5120, 80, "NVIDIA A100-SXM4-80GB"),
    "L40S": Model(8, 9, 142, 1536, 24, 100 << 10, 96 << 20, 2520000, 9001000, 384, 45, "NVIDIA L40S"),
    "H100": Model(9, 0, 132, 2048, 32, 228 << 10, 50 << 20, 1980000, 2619000, 5120, 80, "NVIDIA H100 80GB HBM3"),
}
DEFAULT_MODEL = "H100"


@dataclass(frozen=True)
class Device:
    kind: Literal["compile", "gpu"] = "compile"
    model: str = DEFAULT_MODEL
    """The GPU that the compile-only device describes."""
    nvrtc: bool = True
    """False makes the compile-only device skip NVRTC, which takes most of a probe's time."""

    def __str__(self) -> str:
        if self.kind == "gpu":
            return "GPU"
        return f"compile-only {self.model}" + ("" if self.nvrtc else " without NVRTC")


def choose_device(on: str, model: str | None = None) -> Device:
    """The device for `--on` and `--gpu`."""
    if on == "gpu":
        if model:
            raise FuseirError("bad-usage", "--gpu chooses what `--on compile` models; `--on gpu` uses the real one")
        return Device("gpu")
    if on != "compile":
        raise FuseirError("bad-usage", f"nvFuser runs on `compile` or `gpu`, not on {on!r}")
    name = (model or DEFAULT_MODEL).upper()
    if name not in MODELS:
        raise FuseirError("bad-usage", f"there is no model of {model!r}: choose one of {', '.join(MODELS)}")
    return Device("compile", name)


def require_device(device: Device) -> None:
    """Refuses what plainly can't work, before gigabytes are downloaded for it."""
    if device.kind == "compile":
        if not any((cache_root() / "devices").glob(f"*/{_LIBRARY}")):
            _compiler()
        return
    import ctypes

    try:
        ctypes.CDLL(_LIBRARY)
    except OSError:
        message = "this machine has no NVIDIA driver. `--on compile` finds compiler failures without one."
        raise FuseirError("no-gpu", message) from None


def environment(release: Release, device: Device) -> dict[str, str]:
    """The variables under which any program sees this release, as `python`, and this device."""
    variables = dict(os.environ)
    # A wheel finds few of CUDA's libraries by itself, and none if it is installed apart from them.
    is_wheel = any(any(site.glob("nvfuser_cu*.dist-info")) for site in release.paths)
    libraries = [lib for site in release.paths if is_wheel for lib in sorted(site.glob("nvidia/*/lib"))]
    if not release.stamp:
        variables["VIRTUAL_ENV"] = str(release.python.parent.parent)
        variables.pop("PYTHONHOME", None)
        # The user's own torch or nvFuser may be on these paths, and must not stand in for the release's.
        if variables.get("PYTHONPATH"):
            _prepend(variables, "PYTHONPATH", list(release.paths))
        libraries += [
            lib for site in release.paths for glob in ("torch/lib", "nvfuser*/lib") for lib in site.glob(glob)
        ]
    _prepend(variables, "PATH", [release.python.parent])
    if device.kind == "compile":
        libraries.insert(0, build_device(release, device.nvrtc))
        # By name, since LD_PRELOAD can't hold a path with a space.
        _prepend(variables, "LD_PRELOAD", [Path(_LIBRARY)])
        for name in _REAL_GPU_SETTINGS:
            variables.pop(name, None)
        variables["FUSEIR_GPU_MODEL"] = " ".join(map(str, MODELS[device.model]))
        variables["USE_PYTORCH_KERNEL_CACHE"] = "0"
    _prepend(variables, "LD_LIBRARY_PATH", libraries)
    return variables


_LIBRARY = "libcuda.so.1"
_REAL_GPU_SETTINGS = (
    "CUDA_VISIBLE_DEVICES",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_NVML_BASED_CUDA_CHECK",
)
_DECLARATIONS = {
    "cuda.h": r"\bCUDAAPI (cu\w+) ?\(",
    "cuda_runtime_api.h": r"\bCUDARTAPI (cuda(?!GetError)\w+) ?\(",
    "cublas_api.h": r"\bcublasStatus_t CUBLASWINAPI\s+(cublas\w+) ?\(",
}
_STUB_HEADER = "int fuseir_refuse(const char *, void *);\n#define CALLER __builtin_return_address(0)\n"
# torch's wheels hold CUDA's headers without the compiler's own, of which this much is needed.
_HOST_DEFINES = """
#define __host__
#define __device__
#define __device_builtin__
#define __cudart_builtin__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__ __align__
"""


def build_device(release: Release, nvrtc: bool = True) -> Path:
    """The folder with the device's library for this release's CUDA, built on first use."""
    headers = {name: _find_header(release, name) for name in ("driver_types.h", *_DECLARATIONS)}
    types = headers["driver_types.h"]
    if types is None or not (types.parent / "cuda.h").exists():
        raise FuseirError(
            "no-cuda-headers",
            f"the compile-only device needs a CUDA build of torch and CUDA's headers, and {release.python} "
            "has no driver_types.h. If the headers are elsewhere, set CUDA_HOME.",
        )
    source = Path(__file__).with_name("compile_only.c")
    digest = hashlib.sha256(source.read_bytes() + types.read_bytes()).hexdigest()[:16]
    folder = cache_root() / "devices" / (digest if nvrtc else f"{digest}-without-nvrtc")
    if not (folder / _LIBRARY).exists():
        with changing_cache():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                built = _compile(source, Path(scratch), types.parent, headers, nvrtc)
                # Some libraries open the driver by its unversioned name.
                (Path(scratch) / "link").symlink_to(_LIBRARY)
                (Path(scratch) / "link").replace(folder / "libcuda.so")
                built.replace(folder / _LIBRARY)
    return folder


def _compile(source: Path, scratch: Path, include: Path, headers: dict[str, Path | None], nvrtc: bool) -> Path:
    (scratch / "crt").mkdir()
    (scratch / "crt" / "host_defines.h").write_text(_HOST_DEFINES)
    stubs = "".join(
        f'__attribute__((weak)) int {name}(void) {{ return fuseir_refuse("{name}", CALLER); }}\n'
        for name in sorted(set(_declared_functions(headers)))
    )
    (scratch / "stubs.c").write_text(_STUB_HEADER + stubs)
    version = re.search(r"#define CUDA_VERSION (\d+)", (include / "cuda.h").read_text(errors="replace"))
    command = [*_compiler(), "-std=gnu11", "-w", "-shared", "-fPIC", f"-Wl,-soname,{_LIBRARY}"]
    command += [f"-DFUSEIR_CUDA_VERSION={version[1] if version else 12000}", f"-I{scratch}", f"-I{include}"]
    command += [] if nvrtc else ["-DFUSEIR_SKIP_NVRTC"]
    command += ["-o", str(scratch / _LIBRARY), str(source), str(scratch / "stubs.c"), "-ldl"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        reason = next((line for line in said if "error" in line), said[-1])
        raise FuseirError("device-build-failed", f"{command[0]} cannot build the compile-only device: {reason}")
    return scratch / _LIBRARY


def _declared_functions(headers: dict[str, Path | None]) -> Iterator[str]:
    for name, pattern in _DECLARATIONS.items():
        if path := headers[name]:
            text = path.read_text(errors="replace")
            yield from re.findall(pattern, text)
            yield from re.findall(r"#define +cu\w+ +(?:\w+\()?(cu\w+_v\d)\b", text)


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    raise FuseirError(
        "no-compiler",
        "the compile-only device is built on first use, and "
        f"{f'CC={chosen[0]} was not found' if chosen else 'no C compiler was found'}. "
        "Install gcc or clang, or set CC.",
    )


def _find_header(release: Release, name: str) -> Path | None:
    bundled = [path for site in release.paths for path in sorted(site.glob(f"nvidia/*/include/{name}"))]
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/usr"]
    system = [Path(home, "include", name) for home in homes if home]
    return next((path for path in bundled + system if path.exists()), None)


def _prepend(variables: dict[str, str], name: str, paths: list[Path]) -> None:
    if joined := os.pathsep.join([*map(str, paths), *filter(None, [variables.get(name)])]):
        variables[name] = joined
