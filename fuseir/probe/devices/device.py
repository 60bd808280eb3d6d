"""What the probe service asks of a device."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.releases.cache import Notify, quiet
from fuseir.releases.catalog import Build
from fuseir.releases.release import Release

DRIVER = "libcuda.so.1"


class Variation(NamedTuple):
    """Another way in which chance may have it on a GPU."""

    variables: dict[str, str]
    remark: str
    """For a failure that shows only in this way."""


class Device(ABC):
    """Where a probe runs. A device is a frozen dataclass, and its `str` names it in reports and in cache keys."""

    has_values: ClassVar[bool] = False
    """Its kernels really run, so their results can be compared and saved."""
    is_hardware: ClassVar[bool] = False
    """It has times and a name of its own, and what it does depends on the machine and can change unseen."""

    @abstractmethod
    def require(self) -> None:
        """Raise FuseirError if it plainly can't work here, before gigabytes are downloaded for it."""

    def sanitized(self) -> Device:
        """The device with its checks of memory and races turned on."""
        raise FuseirError("bad-usage", "--sanitize goes with `--on cpu`")

    def suited(self, release: Release, notify: Notify = quiet) -> Release:
        """The form of a release that runs on this device, installed if need be."""
        return release

    @property
    def has_own_wheels(self) -> bool:
        """Whether `suited` and `detail` have anything to do."""
        return False

    def refusal(self, release: Release | Build) -> str | None:
        """Why a release can't run on this device at all. A build need not be installed to tell."""
        return None

    def detail(self, release: Release) -> str:
        """What its name leaves out that this release's results depend on. Reports put it after the name."""
        return ""

    def set_up(self, release: Release, variables: dict[str, str]) -> None:
        """Change a program's environment so that it sees this device."""
        return

    def variations(self) -> Iterator[Variation]:
        """The further ways in which a script must pass before it counts as `ok`."""
        return iter(())

    def other_addresses(self, number: int) -> dict[str, str]:
        """Variables that move nvFuser's objects, in another way for each number from 1. Empty where chance does."""
        return {}

    def revision(self) -> tuple[str, ...]:
        """Marks that change with the code which computes its results. They are part of a job's key."""
        return ()

    def checked_as(self, release: Release) -> tuple[object, ...] | None:
        """What its self-check with a release depends on, besides that release. None if it needs no self-check."""
        return None

    def doubt(self, unmodelled: Sequence[str]) -> str | None:
        """Why nothing counts of a probe in which it refused these calls, not even a success."""
        return None

    def without_tensors(self) -> Device | None:
        """Its likeness whose tensors take no memory, if its own take the host's. That tells who passed a limit."""
        return None

    def excuse(self, message: str, unmodelled: Sequence[str]) -> str | None:
        """Why a failure may be the device's own and not nvFuser's. `unmodelled` are the calls that it refused."""
        return None

    def quick(self) -> Device | None:
        """A faster likeness to search with. What that finds counts only if this device agrees."""
        return None


def environment(release: Release, device: Device) -> dict[str, str]:
    """The variables under which any program sees this release, as `python`, and this device."""
    variables = dict(os.environ)
    # A wheel finds few of CUDA's libraries by itself, and none if it is installed apart from them.
    is_wheel = any(any(site.glob("nvfuser_cu*.dist-info")) for site in release.paths)
    libraries = [lib for site in release.paths if is_wheel for lib in sorted(site.glob("nvidia/*/lib"))]
    if not release.stamp:
        variables["VIRTUAL_ENV"] = str(release.python.parent.parent)
        variables.pop("PYTHONHOME", None)
        # The user's own torch or nvFuser may be on these paths, and must not stand in for the release's.
        if variables.get("PYTHONPATH"):
            prepend(variables, "PYTHONPATH", list(release.paths))
        libraries += [
            lib for site in release.paths for glob in ("torch/lib", "nvfuser*/lib") for lib in site.glob(glob)
        ]
    prepend(variables, "PATH", [release.python.parent])
    prepend(variables, "LD_LIBRARY_PATH", libraries)
    device.set_up(release, variables)
    return variables


def prepend(variables: dict[str, str], name: str, paths: list[Path]) -> None:
    if joined := os.pathsep.join([*map(str, paths), *filter(None, [variables.get(name)])]):
        variables[name] = joined
