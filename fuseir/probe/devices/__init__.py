"""The table of the devices that nvFuser runs on. A new device is one module here, and one row."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from fuseir.diagnostics import FuseirError

if TYPE_CHECKING:
    from fuseir.probe.devices.device import Device

DEVICES = {"compile": "compile_only", "cpu": "cpu", "gpu": "gpu"}
"""For each value of `--on`, the module whose `choose` gives the device. It is imported only when it is used."""


def choose_device(on: str, model: str | None = None, sanitize: bool = False) -> Device:
    """The device for `--on`, `--gpu` and `--sanitize`."""
    if on not in DEVICES:
        raise FuseirError("bad-usage", f"nvFuser runs on {' or '.join(f'`{name}`' for name in DEVICES)}, not on {on!r}")
    device: Device = importlib.import_module(f"{__name__}.{DEVICES[on]}").choose(model)
    return device.sanitized() if sanitize else device
