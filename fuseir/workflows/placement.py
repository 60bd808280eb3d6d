"""Settles where a workflow's probes run: on which machines, and on which device where the user has named none."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fuseir.diagnostics import FuseirError, note
from fuseir.probe.devices import choose_device
from fuseir.probe.executors import cluster_of, is_local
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
    return is_local(probing.executor)


@contextlib.contextmanager
def scheduled(
    probing: Probing, scheduler: str | None, jobs: int | None, listener: Listener, usual_jobs: int = 1
) -> Iterator[tuple[Probing, int]]:
    """The options with the cluster of `--scheduler`, if there is one, and how many probes to run at once.

    With no `jobs`, that is as many as the cluster has threads, or with no cluster `usual_jobs`.
    """
    if scheduler is None:
        yield probing, jobs or usual_jobs
        return
    from fuseir.probe.cluster.connection import connected
    from fuseir.probe.cluster.dispatch import Cluster

    with connected(scheduler) as connection:
        cluster = Cluster(connection, listener.tell)
        yield probing._replace(executor=cluster), jobs or cluster.threads()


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
    elif cluster := cluster_of(probing.executor, listener.tell):
        on = "gpu" if cluster.gpu() else "cpu"
        choice = f"nvFuser's kernels run on the workers' {'GPUs' if cluster.gpu() else 'CPUs, since none has a GPU'}"
    elif has_gpu() or not probes_run_here(probing):
        on, choice = "gpu", "nvFuser's kernels run on the GPU"
    else:
        on, choice = "cpu", "with no GPU here, nvFuser's kernels run on the CPU"
    listener.tell(note("chosen-device", f"{why}; {choice}, as with `--on {on}`"))
    return probing._replace(on=on)
