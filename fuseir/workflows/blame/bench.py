"""Runs a failing fusion again, and other fusions as it was run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.inputs import describe
from fuseir.analysis.sizes import sized_with_dead_code
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.releases.release import Release
from fuseir.workflows.options import Listener

_PATIENCE, _LEAST_SECONDS = 10, 60
"""A part or a variant that takes this many times as long as the whole is not about to fail as that did."""
_COLLECTS_ERRORS = {"fusion_kernel_runtime.cpp", "kernel_cache.cpp"}


class Bench(NamedTuple):
    """One failure, and the means to probe it. Its probes bypass the cache, the journal and the counts."""

    probes: Probes
    release: Release
    trial: Trial
    job: Job
    """It asks for no dumps and keeps nothing."""
    failure: Outcome
    listener: Listener

    def run(self, job: Job, doing: str) -> Outcome:
        self.listener.in_passing(doing)
        return self.probes.run(job)

    def impatient(self, job: Job) -> Job:
        # The limit holds for torch's reference too, and the probe's time says nothing of that.
        if job.reference is not None:
            return job
        seconds = max(_LEAST_SECONDS, _PATIENCE * self.failure.seconds)
        return job._replace(limits=job.limits._replace(seconds=min(seconds, job.limits.seconds)))

    def about(self, fusion: Fusion, tensors: Sequence[Any] | None) -> "Bench":
        """A bench for another fusion, on these inputs or on random ones. Raises FuseirError if it has no script."""
        if tensors is not None:
            fusion = fusion._replace(examples=tuple(one._replace(device=None) for one in describe(tensors)))
        trial = Trial(sized_with_dead_code(fusion.called_once(fusion.examples)), self.failure.api, tensors)
        return self._replace(trial=trial, job=trial.job(self.job, self.release, self.job.reference is not None))

    def outcome_of(self, fusion: Fusion, tensors: Sequence[Any] | None, doing: str) -> Outcome:
        """What becomes of another fusion. It is `unavailable` if fuseir can't write it."""
        try:
            return self.run(self.impatient(self.about(fusion, tensors).job), doing)
        except FuseirError as failure:
            return Outcome("unavailable", message=failure.diagnostic.message)

    def is_alike(self, outcome: Outcome) -> bool:
        """Whether an outcome has the failure that is to be explained."""
        signature = self.failure.signature or ""
        if outcome.fails_like(signature):
            return True
        # An exception of C++'s own has no place, so it is named after what catches it, which differs with the threads.
        caught, _, text = signature.partition(": ")
        own = (other.partition(": ") for other in outcome.signatures)
        return bool(text) and any(words == text and _COLLECTS_ERRORS & {caught, place} for place, _, words in own)
