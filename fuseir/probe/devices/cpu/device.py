"""The CPU device, as the probe service sees it."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.devices.cpu.build import build_cpu_driver, runtime_digest, runtime_variables
from fuseir.probe.devices.device import Device, Variation, prepend
from fuseir.probe.devices.library import compiler, cuda_of
from fuseir.probe.devices.modelled import DRIVER_ERRORS, Modelled
from fuseir.probe.devices.models import MODELS
from fuseir.releases.release import Release

_HOOK = Path(__file__).with_name("hook")
_LAYOUT = "FUSEIR_HEAP_LAYOUT"
_FURTHER_LAYOUTS = 3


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
        return build_cpu_driver(release)

    def sanitized(self) -> Device:
        return replace(self, sanitize=True)

    def set_up(self, release: Release, variables: dict[str, str]) -> None:
        super().set_up(release, variables)
        variables |= runtime_variables()
        prepend(variables, "PYTHONPATH", [_HOOK])
        # Each tensor is then one allocation: it has exact bounds, and never holds what another left.
        variables["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        # Which thread compiles a segment decides where its objects lie. See runtime/heap.c.
        variables.setdefault("NVFUSER_NUM_THREADS", "1")
        for name in ("FUSEIR_SANITIZE", _LAYOUT):
            variables.pop(name, None)
        if self.sanitize:
            variables["FUSEIR_SANITIZE"] = "1"

    def variations(self) -> Iterator[Variation]:
        remark = "It shows only with some addresses of nvFuser's own objects, so on a GPU it shows in some runs."
        for layout in range(1, _FURTHER_LAYOUTS + 1) if self.sanitize else ():
            yield Variation(self.other_addresses(layout), remark)

    def other_addresses(self, number: int) -> dict[str, str]:
        return {_LAYOUT: str(number)}

    def revision(self) -> tuple[str, ...]:
        return runtime_digest(), _hook_digest()

    def checked_as(self, release: Release) -> tuple[object, ...]:
        model = MODELS[self.model]
        return model.major, model.minor, cuda_of(release), *self.revision()

    def doubt(self, unmodelled: Sequence[str]) -> str | None:
        return f"the CPU device does not model {unmodelled[0]}" if unmodelled else None

    def excuse(self, message: str, unmodelled: Sequence[str]) -> str | None:
        driver = DRIVER_ERRORS.search(message)
        return driver and f"the CPU device does not model a call that gave: {driver[0].rstrip()[:300]}"

    def without_tensors(self) -> Device:
        return CompileOnly(self.model)


@functools.cache
def _hook_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_HOOK.rglob("*.py")))).hexdigest()[:16]
