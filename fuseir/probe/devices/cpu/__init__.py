"""The CPU device: it runs nvFuser's own kernels, and torch's ops beside them, with no GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fuseir.probe.devices.cpu.device import Cpu


def choose(model: str | None) -> Cpu:
    from fuseir.probe.devices.cpu.device import Cpu
    from fuseir.probe.devices.modelled import chosen_model

    return Cpu(chosen_model(model))
