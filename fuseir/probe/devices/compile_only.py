"""The compile-only device: it stands in for a GPU, so that nvFuser compiles its kernels and runs none of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fuseir.probe.devices.device import DRIVER, Device
from fuseir.probe.devices.library import build_device, compiler
from fuseir.probe.devices.modelled import DRIVER_ERRORS, Modelled, chosen_model
from fuseir.probe.signature import is_nvfuser_check
from fuseir.releases.cache import cache_root
from fuseir.releases.release import Release

_VALUES = "values"


@dataclass(frozen=True)
class CompileOnly(Modelled):
    nvrtc: bool = True
    """False skips NVRTC, which takes most of a probe's time."""

    def __str__(self) -> str:
        return f"compile-only {self.model}" + ("" if self.nvrtc else " without NVRTC")

    def require(self) -> None:
        if not any((cache_root() / "devices").glob(f"*/{DRIVER}")):
            compiler()

    def driver(self, release: Release) -> Path:
        return build_device(release, self.nvrtc)

    def excuse(self, message: str, unmodelled: Sequence[str]) -> str | None:
        if refused := [call for call in unmodelled if call != _VALUES]:
            return f"the compile-only device does not model {refused[0]}"
        if driver := DRIVER_ERRORS.search(message):
            return f"the compile-only device does not model a call that gave: {driver[0].rstrip()[:300]}"
        if _VALUES in unmodelled and not is_nvfuser_check(message):
            return "it failed after reading values, which the compile-only device never computes"
        return None

    def quick(self) -> Device:
        return replace(self, nvrtc=False)


def choose(model: str | None) -> CompileOnly:
    return CompileOnly(chosen_model(model))
