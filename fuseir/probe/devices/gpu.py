"""The real GPU of the machine that a probe runs on."""

import ctypes
from dataclasses import dataclass

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.device import DRIVER, Device


@dataclass(frozen=True)
class Gpu(Device):
    has_values = is_hardware = True

    def __str__(self) -> str:
        return "GPU"

    def require(self) -> None:
        try:
            ctypes.CDLL(DRIVER)
        except OSError:
            message = "this machine has no NVIDIA driver. `--on compile` finds compiler failures without one."
            raise FuseirError("no-gpu", message) from None


def choose(model: str | None) -> Gpu:
    if model:
        raise FuseirError("bad-usage", "--gpu chooses what `--on compile` models; `--on gpu` uses the real one")
    return Gpu()
