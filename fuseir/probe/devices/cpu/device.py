"""The CPU device, as the probe service sees it."""

import importlib
from dataclasses import dataclass, replace
from pathlib import Path

from fuseir.probe.devices.device import Device
from fuseir.probe.devices.library import compiler
from fuseir.probe.devices.modelled import Modelled
from fuseir.releases.release import Release


@dataclass(frozen=True)
class Cpu(Modelled):
    sanitize: bool = False
    """Also look for accesses out of bounds, races and outputs left unwritten."""

    has_values = True

    def __str__(self) -> str:
        return f"CPU as {self.model}" + (", sanitized" if self.sanitize else "")

    def require(self) -> None:
        compiler()

    def driver(self, release: Release) -> Path:
        folder: Path = importlib.import_module("fuseir.probe.devices.cpu.build").build_cpu_driver(release)
        return folder

    def sanitized(self) -> Device:
        return replace(self, sanitize=True)
