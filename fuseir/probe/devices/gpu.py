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
            message = "this machine has no NVIDIA driver. `--on cpu` and `--on compile` need none."
            raise FuseirError("no-gpu", message) from None


def choose(model: str | None) -> Gpu:
    if model:
        message = "--gpu chooses what `--on compile` and `--on cpu` model; `--on gpu` uses the real one"
        raise FuseirError("bad-usage", message)
    return Gpu()
