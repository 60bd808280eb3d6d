"""The real GPU of the machine that a probe runs on."""

import ctypes
import functools
import subprocess
import sys
from dataclasses import dataclass

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.device import DRIVER, Device

_COUNT_GPUS = f"""
import ctypes
driver, count = ctypes.CDLL({DRIVER!r}), ctypes.c_int()
raise SystemExit(driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value)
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


@functools.cache
def has_gpu() -> bool:
    """Whether a probe would find a real GPU here."""
    try:
        ctypes.CDLL(DRIVER)
        # In a process of its own, since one that has started CUDA can't use it after a fork.
        asked = subprocess.run([sys.executable, "-I", "-S", "-c", _COUNT_GPUS], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return asked.returncode == 0


def choose(model: str | None) -> Gpu:
    if model:
        message = "--gpu chooses what `--on compile` and `--on cpu` model; `--on gpu` uses the real one"
        raise FuseirError("bad-usage", message)
    return Gpu()
