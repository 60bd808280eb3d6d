"""Sets up the ways in which a reduction can run its cases."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from fuseir.probe.device import Device
from fuseir.probe.journal import Journal, digest
from fuseir.probe.programs import file_state, programs_in
from fuseir.probe.runner import Runner
from fuseir.releases.release import Release
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.probes import Ledger, Prober
from fuseir.workflows.reduce.values import Values


def no_release() -> Release:
    """For a command that brings its own environment, in which `python` stays what it is in the user's shell."""
    python = Path(shutil.which("python") or shutil.which("python3") or sys.executable)
    return Release(str(python), python, "", date.min, None, (), (), stamp="the user's own")


def open_ledger(
    case: Case, release: Release, device: Device, command: str | None, inputs: Path | None, fresh: bool
) -> Ledger:
    files = [*([inputs] if inputs else []), *(programs_in(command) if command else [])]
    identity = digest(list(map(file_state, files)), Path.cwd() if command else None)
    return Ledger(Journal.of("reduce", case.key, release.name, device, command, fresh=fresh), identity)


def probers_for(
    runner_on: Callable[[Device], Runner],
    device: Device,
    ledger: Ledger,
    command: str | None,
    case: Case,
    tensors: Sequence[Any] | None,
) -> tuple[list[Prober], Prober | None]:
    """The probers to try in turn, the one that needs least first, and a quick one to search with."""
    plain = Prober(runner_on(device), ledger, command)
    if command is not None:
        return [plain], None
    if device.kind == "compile":
        return [plain], Prober(runner_on(replace(device, nvrtc=False)), ledger)
    probers = [plain, plain._replace(compare=True)]
    if tensors is not None:
        values = Values(case, tensors)
        probers += [prober._replace(values=values) for prober in probers]
    return probers, None
