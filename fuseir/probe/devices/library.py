"""Builds the library that stands in for the CUDA driver, against the CUDA headers of a release."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.device import DRIVER
from fuseir.releases.cache import cache_root, changing_cache
from fuseir.releases.catalog import cuda_of_package
from fuseir.releases.release import Release

BRIDGE = "libfuseir_bridge.so"
_DRIVER_SOURCE, _HEADER, _COMPILE_ONLY = map(Path(__file__).with_name, ("driver.c", "driver.h", "compile_only.c"))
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
    """The folder with the compile-only device's library for this release's CUDA, built on first use."""
    if nvrtc:
        return build_driver(release, _COMPILE_ONLY)
    return _built(DRIVER, _include_folder(release), release, [_COMPILE_ONLY], "-without-nvrtc", "-DFUSEIR_SKIP_NVRTC")


def build_driver(release: Release, kernels: Path) -> Path:
    """The folder with a library whose memory and launches come from this source or object file."""
    return _built(DRIVER, _include_folder(release), release, [kernels], "")


def build_bridge(release: Release) -> Path | None:
    """The folder with the library that lets an nvFuser for CUDA 13 run on a torch for CUDA 12, if this one must."""
    own = cuda_of(release)[0]
    if own == _header_version(_include_folder(release)) // 1000:
        return None
    include = next((path for site in release.paths for path in site.glob(f"nvidia/cu{own}/include")), None)
    return include and _built(BRIDGE, include, release, [], "-bridge", "-DFUSEIR_BRIDGE", "-fvisibility=hidden")


def cuda_of(release: Release) -> tuple[int, int]:
    """The CUDA that a release's nvFuser was built for: the one that its wheel names, or else torch's."""
    wheels = (path.name for site in release.paths[:1] for path in site.glob("nvfuser_cu*.dist-info"))
    return cuda_of_package(next(wheels, "")) or divmod(_header_version(_include_folder(release)) // 10, 100)


def _include_folder(release: Release) -> Path:
    types = _find_header(release, "driver_types.h")
    if types is None or not (types.parent / "cuda.h").exists():
        raise FuseirError(
            "no-cuda-headers",
            f"a modelled GPU needs a CUDA build of torch and CUDA's headers, and {release.python} "
            "has no driver_types.h. If the headers are elsewhere, set CUDA_HOME.",
        )
    return types.parent


def _header_version(include: Path) -> int:
    version = re.search(r"#define CUDA_VERSION (\d+)", (include / "cuda.h").read_text(errors="replace"))
    return int(version[1]) if version else 12000


def _built(name: str, include: Path, release: Release, parts: list[Path], suffix: str, *flags: str) -> Path:
    sources = [_DRIVER_SOURCE, *parts]
    content = b"".join(path.read_bytes() for path in (*sources, _HEADER, include / "driver_types.h"))
    folder = cache_root() / "devices" / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
    if not (folder / name).exists():
        with changing_cache():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                _compile(built := Path(scratch, name), include, release, [*flags, *map(str, sources)])
                if name == DRIVER:
                    # Some libraries open the driver by its unversioned name.
                    Path(scratch, "link").symlink_to(DRIVER)
                    Path(scratch, "link").replace(folder / "libcuda.so")
                built.replace(folder / name)
    return folder


def _compile(library: Path, include: Path, release: Release, arguments: list[str]) -> None:
    scratch = library.parent
    (scratch / "crt").mkdir()
    (scratch / "crt" / "host_defines.h").write_text(_HOST_DEFINES)
    stubs = "".join(
        f'__attribute__((weak)) int {name}(void) {{ return fuseir_refuse("{name}", CALLER); }}\n'
        for name in sorted(set(_declared_functions(release)))
    )
    (scratch / "stubs.c").write_text(_STUB_HEADER + stubs)
    linking = ["-shared", f"-Wl,-soname,{library.name}", "-o", str(library)]
    headers = [f"-DFUSEIR_CUDA_VERSION={_header_version(include)}", f"-I{scratch}", f"-I{include}"]
    run_compiler([*linking, *headers, *arguments, str(scratch / "stubs.c"), "-ldl", "-lm", "-pthread"], scratch)


def run_compiler(arguments: list[str], scratch: Path) -> None:
    command = [*compiler(), "-std=gnu11", "-w", "-fPIC", *arguments]
    # A compiler that is interrupted may leave its own temporary files.
    variables = {**os.environ, "TMPDIR": str(scratch)}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=variables)
    if done.returncode:
        said = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        reason = next((line for line in said if "error" in line), said[-1])
        raise FuseirError("device-build-failed", f"{command[0]} cannot build the library that models a GPU: {reason}")


def _declared_functions(release: Release) -> Iterator[str]:
    for name, pattern in _DECLARATIONS.items():
        if path := _find_header(release, name):
            text = path.read_text(errors="replace")
            yield from re.findall(pattern, text)
            yield from re.findall(r"#define +cu\w+ +(?:\w+\()?(cu\w+_v\d)\b", text)


def compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    raise FuseirError(
        "no-compiler",
        "the library that models a GPU is built on first use, and "
        f"{f'CC={chosen[0]} was not found' if chosen else 'no C compiler was found'}. "
        "Install gcc or clang, as with `apt install gcc`, or set CC.",
    )


def _find_header(release: Release, name: str) -> Path | None:
    bundled = [path for site in release.paths for path in sorted(site.glob(f"nvidia/*/include/{name}"))]
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/usr"]
    system = [Path(home, "include", name) for home in homes if home]
    return next((path for path in bundled + system if path.exists()), None)
