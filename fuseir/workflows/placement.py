"""Settles which device a workflow runs on, where the user has named none."""

from __future__ import annotations

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import TYPE_CHECKING

from fuseir.diagnostics import FuseirError, note
from fuseir.probe.devices import choose_device
from fuseir.workflows.options import Listener, Probing

if TYPE_CHECKING:
    from fuseir.probe.devices.device import Device

TO_CHECK_VALUES = "`--on cpu` checks them, with no GPU"
"""Follows a sentence which says that values were not checked."""
OBSTACLES = ("unavailable", "too-large", "no-compiler", "device-build-failed")
"""The codes with which a device says that it can't do a job. They are no error if the user did not ask for it."""


def device_of(probing: Probing) -> Device:
    """The device for options whose `on` is settled."""
    assert probing.on is not None
    return choose_device(probing.on, probing.gpu, probing.sanitize)


def is_cpu(device: Device) -> bool:
    """Whether nvFuser's kernels run in the host's memory, on its cores."""
    return device.has_values and not device.is_hardware


def probes_run_here(probing: Probing) -> bool:
    """Whether the probes use this machine. The workers of another kind of executor may have what it lacks."""
    return probing.executor is None or isinstance(probing.executor, ThreadPoolExecutor | ProcessPoolExecutor)


def as_asked(probing: Probing) -> Probing:
    """The options, with the device that `--sanitize` implies. `on` stays None if the user has chosen none."""
    if probing.sanitize and probing.on not in (None, "cpu"):
        raise FuseirError("bad-usage", f"--sanitize goes with `--on cpu`, not with `--on {probing.on}`")
    return probing._replace(on="cpu") if probing.sanitize else probing


def with_values(probing: Probing, why: str, listener: Listener) -> Probing:
    """The options with the user's device, or else one that computes values: the GPU, or with none the CPU.

    `why` says what needs the values, as in `--save needs values`.
    """
    from fuseir.probe.devices.gpu import has_gpu

    if (probing := as_asked(probing)).on is not None:
        return probing
    if probing.gpu is not None:
        on, choice = "cpu", "since --gpu names a model, nvFuser's kernels run on the CPU"
    elif has_gpu() or not probes_run_here(probing):
        on, choice = "gpu", "nvFuser's kernels run on the GPU"
    else:
        on, choice = "cpu", "with no GPU here, nvFuser's kernels run on the CPU"
    listener.tell(note("chosen-device", f"{why}; {choice}, as with `--on {on}`"))
    return probing._replace(on=on)
