"""What the devices share that stand in for a model of a GPU, by a library in place of the CUDA driver."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.device import DRIVER, Device, prepend
from fuseir.probe.devices.library import BRIDGE, build_bridge, cuda_of
from fuseir.probe.devices.models import BLACKWELL, DEFAULT_MODEL, MODELS, model_of
from fuseir.releases.blackwell import for_blackwell, newer_nvrtc, newest_cuda
from fuseir.releases.cache import Notify, quiet
from fuseir.releases.catalog import Build
from fuseir.releases.release import Release

DRIVER_ERRORS = re.compile(r"(CUDA error|CUDA driver error|CUDA_ERROR_|CU[A-Z]+_STATUS_|CUFFT_|CUPTI_ERROR_).*")
"""Libraries with a CUDA runtime of their own get past these devices, and fail in these ways."""
_REAL_GPU_SETTINGS = (
    "CUDA_VISIBLE_DEVICES",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_NVML_BASED_CUDA_CHECK",
)
_FIRST_CUDA_FOR_BLACKWELL = (12, 8)


@dataclass(frozen=True)
class Modelled(Device):
    model: str = DEFAULT_MODEL
    """A key of MODELS."""

    @abstractmethod
    def driver(self, release: Release) -> Path:
        """The folder with the library that stands in for the driver, built if need be."""

    @property
    def _is_blackwell(self) -> bool:
        return MODELS[self.model].major >= BLACKWELL

    @property
    def has_own_wheels(self) -> bool:
        return self._is_blackwell

    def suited(self, release: Release, notify: Notify = quiet) -> Release:
        return for_blackwell(release, notify) if self._is_blackwell else release

    def refusal(self, release: Release | Build) -> str | None:
        if not self._is_blackwell:
            return None
        cuda = newest_cuda(release) if isinstance(release, Build) else cuda_of(release)
        # It would crash or fail in NVRTC, whatever the fusion.
        if cuda and cuda < _FIRST_CUDA_FOR_BLACKWELL:
            return (
                f"{release.name} is built for CUDA {cuda[0]}.{cuda[1]}, and the {self.model} needs 12.8 or later: "
                "use 0.2.29 or later, or `--gpu H100`"
            )
        return None

    def detail(self, release: Release) -> str:
        return " (CUDA {}.{})".format(*cuda_of(release)) if self._is_blackwell else ""

    def set_up(self, release: Release, variables: dict[str, str]) -> None:
        libraries = [bridge / BRIDGE] if (bridge := build_bridge(release)) else []
        libraries += [self.driver(release) / DRIVER, *newer_nvrtc(release)]
        prepend(variables, "LD_LIBRARY_PATH", [library.parent for library in libraries])
        # By name, since LD_PRELOAD can't hold a path with a space.
        prepend(variables, "LD_PRELOAD", [Path(library.name) for library in libraries])
        for name in _REAL_GPU_SETTINGS:
            variables.pop(name, None)
        variables["FUSEIR_GPU_MODEL"] = " ".join(map(str, MODELS[self.model]))
        variables["USE_PYTORCH_KERNEL_CACHE"] = "0"


def modelled_gpu(device: Device) -> str | None:
    """The GPU that a device stands in for, as a repro's header names it."""
    return MODELS[device.model].name if isinstance(device, Modelled) else None


def chosen_model(model: str | None) -> str:
    """The key in MODELS for `--gpu`."""
    name = model_of(model or DEFAULT_MODEL)
    if name is None:
        raise FuseirError("bad-usage", f"there is no model of {model!r}: choose one of {', '.join(MODELS)}")
    return name
