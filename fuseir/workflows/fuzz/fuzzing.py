"""One run of `fuzz`: from the user's options to the record of all that its folder holds."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.emit.targets import targets_for
from fuseir.files import require_folder
from fuseir.fuzzings import Fuzzing
from fuseir.ir import Fusion
from fuseir.probe.devices.modelled import modelled_gpu
from fuseir.probe.job import options_for_shell
from fuseir.probe.journal import digest
from fuseir.probe.service import Probes
from fuseir.words import count
from fuseir.workflows.fuzz.campaign import Campaign
from fuseir.workflows.fuzz.candidates import Source
from fuseir.workflows.fuzz.examining import Setting
from fuseir.workflows.fuzz.filing import WriteUp
from fuseir.workflows.fuzz.folder import opened
from fuseir.workflows.fuzz.own import own_fusions
from fuseir.workflows.fuzz.steering import coverage
from fuseir.workflows.fuzz.tally import Tally, counted
from fuseir.workflows.options import Listener, Probing, Selection, checked_name, open_release
from fuseir.workflows.placement import TO_CHECK_VALUES, device_of, with_values
from fuseir.workflows.reduce.probes import Prober

SECONDS = 600
_MOST_JOBS = 16
"""One process keeps no more busy, and each takes a part of a GPU's memory."""


class Effort(NamedTuple):
    """Which fusions a run tries, and for how long."""

    seconds: float | None = None
    fusions: int | None = None
    seed: int = 0
    jobs: int | None = None
    """None or 0 for one on each core."""


def fuzz(
    selections: Sequence[Selection],
    folder: Path,
    probing: Probing,
    effort: Effort,
    write_up: WriteUp,
    listener: Listener,
) -> Fuzzing:
    """Try new fusions, or mutants of those under `selections`, and file each distinct failure in `folder`."""
    seconds = (SECONDS if effort.fusions is None else math.inf) if effort.seconds is None else effort.seconds
    if not seconds >= 0 or (effort.fusions or 0) < 0:
        raise FuseirError("bad-usage", "--seconds and --count must be 0 or more")
    limits = probing.limits()
    require_folder(folder)
    probing = with_values(probing, "wrong results need values", listener)
    device = device_of(probing)
    own = own_fusions(selections, folder, listener)
    with Probes(probing.executor, notify=listener.notify) as probes:
        probes.require(device)
        release = open_release(probing.nvfuser, listener, probes)
        probes.warm(job := probes.job(release, device, limits))
        target = targets_for(Fusion((), (), ()), probing.api, release)[0]
        if probes.executor is None and (refusal := probes.refusal(job)):
            raise FuseirError("unavailable", refusal)
        if not device.has_values:
            listener.tell(note("not-compared", f"no values are computed, so wrong ones go unseen: {TO_CHECK_VALUES}"))
        known_as, model = checked_name(release), modelled_gpu(device)
        prober = Prober(probes, release, job, compare=device.has_values)
        setting = Setting(Source(effort.seed, target, list(own.values())), prober, probing, known_as, model, write_up)
        depends_on = {"nvFuser": f"{release.label} {release.stamp}".strip(), "the device": str(device)}
        depends_on |= {"the API": target.api, "the options": " ".join(options_for_shell())}
        with opened(folder, depends_on, listener) as place:
            tally = Tally(place, f"seed{effort.seed}" + (f"_{digest(list(own))[:8]}" if own else ""))
            if tally.tried:
                listener.notify(f"going on from {count(tally.tried, 'fusion')} that {folder} has")
            campaign = Campaign(setting, tally, seconds, effort.fusions, listener)
            _run(campaign, probes, effort.jobs or min(_MOST_JOBS, len(os.sched_getaffinity(0))), listener)
    if left := len(tally.ledger.open):
        message = (
            f"no time was left to reduce {count(left, 'failure')} that may have other causes; run it again to go on"
        )
        listener.tell(warning("unexamined", message))
    return Fuzzing(
        tried=tally.tried,
        findings=tally.findings(),
        outcomes=dict(tally.outcomes.most_common()),
        unsupported=counted(tally.reasons["unsupported"]),
        unavailable=counted(tally.reasons["unavailable"]),
        unconfirmed=counted(tally.ledger.unconfirmed),
        unexamined=left,
        coverage=coverage(tally.features),
        nvfuser=release.name,
        device=str(device),
        compared=device.has_values,
        seed=effort.seed,
    )


def _run(campaign: Campaign, probes: Probes, jobs: int, listener: Listener) -> None:
    try:
        with probes.threads(jobs) as threads:
            try:
                done, _ = wait([threads.submit(campaign.work) for _ in range(jobs)], return_when=FIRST_EXCEPTION)
                for thread in done:
                    thread.result()
            finally:
                campaign.stop()
    except KeyboardInterrupt:
        listener.tell(note("interrupted", f"interrupted with {campaign.summary()}; the same command goes on from here"))
        raise
