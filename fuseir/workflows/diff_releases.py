"""What two releases make of one fusion."""

from collections.abc import Sequence
from typing import NamedTuple

from fuseir.analysis.diff import diff
from fuseir.changes import Difference
from fuseir.diagnostics import FuseirError, first_error, note
from fuseir.ir import Fusion
from fuseir.ir.graph import without_lines
from fuseir.probe.devices.device import Device
from fuseir.probe.job import Job, Limits
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.read import read_text
from fuseir.read.context import with_context
from fuseir.releases.release import Release

_STAGES = ("segmented", "preseg", "concretized")
"""The latest first. A release that fails may print only the earlier ones."""
_DUMPS = "fusion_ir_concretized,fusion_ir_preseg"


class Printed(NamedTuple):
    release: str
    outcome: Outcome
    stages: dict[str, Fusion]


def _printed_by(release: Release, trial: Trial, job: Job, probes: Probes, compare: bool) -> Printed:
    outcome = probes.run(trial.job(job.with_env(NVFUSER_DUMP=_DUMPS)._replace(keep=("output",)), release, compare))
    try:
        fusions = read_text(outcome.dump)
    except FuseirError:
        fusions = []
    # The fusion that was run knows the fill values, which no dump shows.
    known = [*fusions, trial.fusion._replace(stage="script")]
    stages: dict[str, Fusion] = {}
    for at, fusion in enumerate(fusions):
        if fusion.stage in _STAGES and fusion.stage not in stages and first_error(fusion.diagnostics) is None:
            stages[fusion.stage] = without_lines(with_context(known, at))
    return Printed(release.name, outcome, stages)


def _fate(printed: Printed) -> str:
    outcome = printed.outcome
    why = outcome.signature or outcome.message.partition("\n")[0]
    return f"{printed.release}: {outcome.kind}{f' ({why})' if why else ''}"


def diff_releases(
    trial: Trial, releases: Sequence[Release], device: Device, limits: Limits, probes: Probes, compare: bool = False
) -> Difference:
    """Compile a fusion in two releases, and compare the latest stage that both printed.

    With `compare`, each release's values are also compared with torch's.
    """
    a, b = both = [_printed_by(one, trial, probes.job(one, device, limits), probes, compare) for one in releases]
    stage = next((stage for stage in _STAGES if stage in a.stages and stage in b.stages), None)
    fates = f"{_fate(a)}; {_fate(b)}"
    if stage is None:
        silent = " and ".join(printed.release for printed in both if not printed.stages) or "one of the releases"
        raise FuseirError("nothing-printed", f"{silent} printed no fusion to compare. {fates}")
    difference = diff(a.stages[stage], b.stages[stage], (a.release, b.release))
    said = [found for found in difference.diagnostics if found.code != "no-aliases"]
    is_plain = stage == _STAGES[0] and a.outcome.kind == b.outcome.kind == "ok"
    if not is_plain:
        said.append(note("release-failed", f"compared the stage `{stage}`, the last that both printed. {fates}"))
    if device.has_values:
        checked = "were not checked" if not compare else "agree with torch" if is_plain else "were compared with torch"
        said.append(note("ran-on", f"both ran on {b.outcome.device or device}, and their values {checked}"))
    return difference._replace(diagnostics=tuple(said), before=f"{a.release} ({stage})", after=f"{b.release} ({stage})")
