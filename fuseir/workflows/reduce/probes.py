"""Asks the probe service about the cases of a reduction."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fuseir.analysis.reference.inputs import saved
from fuseir.analysis.replay import expected_types, replays
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import FuseirError
from fuseir.probe.job import Job, host_of, nvfuser_settings
from fuseir.probe.journal import digest
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.verdict import OTHER_KIND, OTHER_VALUES
from fuseir.releases.release import Release
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.values import Values


class Prober(NamedTuple):
    """One way to run cases. Threads may share it."""

    probes: Probes
    release: Release
    job: Job
    """What all its jobs have in common."""
    files: str = ""
    """A digest of the user's files that outcomes depend on."""
    compare: bool = False
    """With torch. It needs a device with values, as do `values`."""
    values: Values | None = None
    seconds: float | None = None
    """Replaces the user's time limit."""
    checks_types: bool = True
    """Whether to compare the outputs' shapes and dtypes. A search for another failure does not need to."""

    def outcome(self, case: Case, run: int = 0, env: Mapping[str, str] | None = None, dump: bool = False) -> Outcome:
        """What becomes of a case. It is run once for each number of `run`. `dump` keeps what nvFuser printed."""
        try:
            job = self._job(case, self.values.inputs_of(case) if self.values else None, env)
        except FuseirError as failure:
            self.probes.counts["unavailable"] += 1
            return Outcome("unavailable", message=f"torch gives no reference: {failure.diagnostic.message}")
        job = job._replace(keep=("output",) if dump else (), repeat=run)
        return _located(self.probes.outcome(job, lambda: self._former_key(case, run, env)))

    def once(self, case: Case, env: Mapping[str, str] | None = None, dump: bool = False) -> Outcome:
        """What becomes of a case in a run that nothing remembers, for those who try without end."""
        try:
            job = self._job(case, None, env)
        except FuseirError as failure:
            return Outcome("unavailable", message=f"torch gives no reference: {failure.diagnostic.message}")
        return _located(self.probes.run(job._replace(keep=("output",) if dump else ())))

    def results(self, case: Case, inputs: list[Any]) -> Outcome:
        """What becomes of a case on these inputs, with its results. No journal has those, so it is always run."""
        return _located(self.probes.run(self._job(case, inputs)._replace(keep=("results",))))

    def _job(self, case: Case, inputs: list[Any] | None, env: Mapping[str, str] | None = None) -> Job:
        written = self._written(case)
        return (
            self.job.with_env(**(env or {}))
            .with_options(case.settings)
            ._replace(
                scripts=((case.target.api, case.script),),
                limits=self.job.limits._replace(seconds=self.seconds or self.job.limits.seconds),
                inputs=None if inputs is None else saved(inputs),
                reference=written.fusion if written and self.compare else None,
                types=expected_types(replays(written)) if written else (),
            )
        )

    def _written(self, case: Case) -> Sized | None:
        """The reference for a case. It is read from the script, so that no result is wrong only beside the case."""
        if self.compare:
            return case.as_written()
        with contextlib.suppress(FuseirError):
            return case.as_written() if self.checks_types and self.job.command is None else None
        return None

    def _former_key(self, case: Case, run: int, env: Mapping[str, str] | None) -> str:
        release, device = self.release, self.job.device
        setting = (release.name, release.label, release.stamp, device, host_of(device), self.job.limits)
        way = (self.files, self.job.command, self.compare, self.seconds, self.values and list(case.examples))
        return digest((*setting, nvfuser_settings()), way, case.key, run, env)


def _located(outcome: Outcome) -> Outcome:
    """Put the place of a mismatch in its signature, so that a lost update cannot slide into a rounding difference."""
    if outcome.kind != "mismatch":
        return outcome
    places = {"input": "in an input afterwards", "output": "in an output"}
    place = places.get(outcome.message.partition(" ")[0])
    signature = f"{str(outcome.signature).removesuffix(f' {place}')} {place}" if place else "outputs differ in number"
    return replace(outcome, signature=signature, signatures=(signature,))


def without_place(outcome: Outcome) -> Outcome:
    """A mismatch with the signature that a plain run gives it."""
    signature = OTHER_VALUES if str(outcome.signature).startswith(OTHER_VALUES) else OTHER_KIND
    return replace(outcome, signature=signature, signatures=(signature,))
