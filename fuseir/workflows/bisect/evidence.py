"""What one release makes of a fusion, as far as that points into nvFuser's source."""

from typing import NamedTuple

from fuseir.analysis.passes import passes_in
from fuseir.explanations import Blame
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.read.attempts import read_attempts
from fuseir.releases.release import Release
from fuseir.workflows.blame import blame, blame_log
from fuseir.workflows.options import Listener
from fuseir.workflows.stages import compilations_in, with_segmenter_log, with_stage_dumps


class Evidence(NamedTuple):
    """One side of a change."""

    blame: Blame | None = None
    """None where it does not fail."""
    signature: str | None = None
    passes: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each pass that ran, with the kinds of change that it made."""
    schedulers: tuple[str, ...] = ()
    """Those of its segments. Empty where it did not come so far."""
    rejections: tuple[str, ...] = ()
    """What the schedulers said as they refused."""


def gather(
    probes: Probes, job: Job, release: Release, trial: Trial | None, outcome: Outcome, listener: Listener, jobs: int
) -> Evidence:
    """Find the blame for the outcome of a job, and what the passes and the segmenter did. A command has no `trial`."""
    if trial is None:
        return Evidence(blame_log((), outcome.message), outcome.signature) if outcome.failed else Evidence()
    found = Evidence()
    if outcome.failed:
        # Trying options takes long, and an error says more by itself than a cure would.
        is_silent = outcome.kind == "mismatch"
        blamed = blame(probes, job, release, trial, outcome, listener, jobs=jobs, try_options=is_silent)
        found = Evidence(blamed, outcome.signature)
    logging = with_segmenter_log(with_stage_dumps(job, release))
    dump = probes.run(logging._replace(device=job.device.without_tensors() or job.device).up_to_segments()).dump
    if not (printed := compilations_in(dump)):
        return found
    passes = tuple(
        (one.name, tuple(sorted({change.kind for change in one.difference.changes} if one.difference else ())))
        for one in passes_in(printed[0])
    )
    said = (rejection.said for attempt in read_attempts(dump.split("\n")) for rejection in attempt.rejections)
    schedulers = tuple(segment.scheduler for segment in printed[0][-1].segments if segment.scheduler)
    return found._replace(passes=passes, schedulers=schedulers, rejections=tuple(dict.fromkeys(said)))
