"""The real GPU of the machine that a probe runs on."""

import ctypes
import functools
import subprocess
import sys
from dataclasses import dataclass

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.device import DRIVER, Device

_NAME_GPU = f"""
import ctypes
driver, count, name = ctypes.CDLL({DRIVER!r}), ctypes.c_int(), ctypes.create_string_buffer(256)
if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
    raise SystemExit(1)
driver.cuDeviceGetName(name, len(name), 0)
print(name.value.decode(errors="replace"))
"""


@dataclass(frozen=True)
class Gpu(Device):
    has_values = is_hardware = True

    def __str__(self) -> str:
        return "GPU"

    def require(self) -> None:
        try:
            ctypes.CDLL(DRIVER)
        except OSError:
            message = "this machine has no NVIDIA driver. `--on cpu` runs the kernels without one."
            raise FuseirError("no-gpu", message) from None


def has_gpu() -> bool:
    """Whether a probe would find a real GPU here."""
    return gpu_model() is not None


@functools.cache
def gpu_model() -> str | None:
    """The name of the GPU that a probe would find here."""
    try:
        ctypes.CDLL(DRIVER)
        # In a process of its own, since one that has started CUDA can't use it after a fork.
        asked = subprocess.run([sys.executable, "-I", "-S", "-c", _NAME_GPU], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if asked.returncode else asked.stdout.decode(errors="replace").strip() or "GPU"


def choose(model: str | None) -> Gpu:
    if model:
        message = "--gpu chooses what `--on compile` and `--on cpu` model; `--on gpu` uses the real one"
        raise FuseirError("bad-usage", message)
    return Gpu()
