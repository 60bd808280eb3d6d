"""Tries forms of one fusion on a device: whether each is right, and what it costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.analysis.sizes import Sized, sized
from fuseir.emit.targets import targets_for
from fuseir.ir import Fusion
from fuseir.ops.target import Target
from fuseir.probe.classify import lacks_api
from fuseir.probe.job import Heat, Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.records import Kind
from fuseir.words import count, in_bytes
from fuseir.workflows.run import Setting
from fuseir.workflows.speed import ROUNDS, usual
from fuseir.workflows.stages import traffic_in

_KERNEL_MICROSECONDS = 3.0
_BYTES_PER_MICROSECOND = 3e6
"""About those of an H100. An estimate only ranks."""
_FURTHER_RUNS = 2
"""Some of nvFuser's bugs depend on where its objects lie, so a winner is compiled again, at other addresses."""
_LONGEST_MESSAGE = 4000


class Form(NamedTuple):
    """A candidate, ready to run."""

    fusion: Fusion
    given: Sized
    script: str


class Result(NamedTuple):
    """What the search needs of an outcome. The journal stores it by its fields."""

    outcome: Kind
    signature: str | None = None
    message: str = ""
    device: str = ""
    schedulers: Sequence[str] = ()
    kernels: int | None = None
    bytes: int | None = None
    times: Sequence[float] = ()
    """In microseconds, one for each round on a real GPU."""
    launches: Sequence[Any] = ()
    gpu_share: float = 0.0
    is_by_rule: bool = False
    """It differs from the original's reference and not from its own, so nvFuser may not be to blame."""

    def __str__(self) -> str:
        cost = (
            f" in {self.microseconds:,.1f} µs" if self.times else f" and {in_bytes(self.bytes)}" if self.bytes else ""
        )
        return self.outcome if self.kernels is None else f"{count(self.kernels, 'kernel')}{cost}"

    @property
    def microseconds(self) -> float | None:
        return usual(self.times) if self.times else None

    @property
    def cost(self) -> float | None:
        """Its time, or else an estimate of that. None if it is not right, or nothing is known to rank it by."""
        if self.outcome != "ok" or self.kernels is None:
            return None
        if self.times:
            return self.microseconds
        return self.kernels * _KERNEL_MICROSECONDS + (self.bytes or 0) / _BYTES_PER_MICROSECOND

    @property
    def failed(self) -> bool:
        return self.outcome not in ("ok", "unavailable")


class Contest:
    """Every form is compared with the original's reference, which checks the rule as well as nvFuser."""

    def __init__(self, probes: Probes, setting: Setting) -> None:
        self.probes, self.setting = probes, setting
        self.job = setting.trial.job(setting.blank, setting.release, setting.compare)
        self.api = self.job.scripts[0][0]
        self.is_timed = self.job.device.is_hardware

    @property
    def target(self) -> Target:
        return targets_for(self.setting.trial.fusion, self.api, self.setting.release)[0]

    def form(self, fusion: Fusion) -> Form:
        """Raises FuseirError if no script can be written for it."""
        given = sized(fusion)
        scripts = Trial(given, self.api).job(self.setting.blank, self.setting.release).scripts
        return Form(fusion, given, scripts[0][1])

    def open(self, fusion: Fusion) -> tuple[Form, Result]:
        """Try the original, and settle on the first API in which the release has all that it calls."""
        for api, _ in self.job.scripts:
            self.api = api
            form = self.form(fusion)
            (outcome,) = self._outcomes([form], self.job, Heat((), ROUNDS))
            if not lacks_api(outcome):
                break
        return form, self._result(form, outcome)

    def screen(self, forms: Sequence[Form], seconds: float = math.inf) -> list[Result]:
        """The results of as many of the first forms as one probe gets through in so many seconds."""
        limits = self.job.limits
        job = self.job._replace(limits=limits._replace(seconds=min(limits.seconds, seconds)))
        outcomes = self._outcomes(forms, job, Heat((), thorough=False))
        was_stopped = outcomes[-1].kind in ("timeout", "unavailable") and outcomes[-1].seconds >= job.limits.seconds
        if was_stopped and (len(outcomes) > 1 or seconds < limits.seconds):
            # It has not had all the time that it may take.
            outcomes.pop()
        results = list(map(self._result, forms, outcomes))
        if results and results[-1].outcome == "mismatch" and self.setting.compare:
            results[-1] = results[-1]._replace(is_by_rule=not self._fails_alone(forms[len(results) - 1]))
        return results

    def confirm(self, original: Form | None, form: Form) -> tuple[Result | None, Result]:
        """Check a form again, in full. On a GPU it is also timed again, in one process with the original."""
        if not self.is_timed:
            for number in range(1, _FURTHER_RUNS + 1):
                (outcome,) = self._outcomes([form], self.job.with_env(**self.job.device.other_addresses(number)))
                if outcome.kind != "ok":
                    break
            return None, self._result(form, outcome)
        forms = [*[form] * _FURTHER_RUNS, *filter(None, [original])]
        results = list(map(self._result, forms, self._outcomes(forms, self.job, Heat((), ROUNDS))))
        own, others = results[:_FURTHER_RUNS], results[_FURTHER_RUNS:]
        # A heat stops at a failure, so the last result tells of all.
        if (after := own[-1]).outcome == "ok":
            after = after._replace(times=[took for one in own for took in one.times])
        return next(iter(others), None), after

    def _fails_alone(self, form: Form) -> bool:
        (outcome,) = self._outcomes([form], self.job._replace(reference=form.given.fusion), Heat((), rounds=0))
        return outcome.failed

    def _outcomes(self, forms: Sequence[Form], job: Job, heat: Heat | None = None) -> list[Outcome]:
        job = job._replace(scripts=((self.api, forms[0].script),), keep=("output",))
        if not self.is_timed or heat is None:
            return [self.probes.run(job)]
        outcome = self.probes.run(job._replace(heat=heat._replace(scripts=tuple(form.script for form in forms))))
        return list(outcome.entrants or [outcome])

    def _result(self, form: Form, outcome: Outcome) -> Result:
        schedulers = [segment.scheduler for segment in outcome.segments]
        message = outcome.message[:_LONGEST_MESSAGE]
        result = Result(outcome.kind, outcome.signature, message, outcome.device, schedulers)
        if outcome.kind != "ok":
            return result._replace(gpu_share=outcome.gpu_share)
        if self.is_timed:
            kernels = sum(not name.startswith(("Memset", "Memcpy")) for name, _ in outcome.launches)
            measured = {"times": outcome.microseconds, "launches": outcome.launches, "gpu_share": outcome.gpu_share}
            return result._replace(kernels=kernels, **measured)  # type: ignore[arg-type]
        moved = traffic_in(outcome.dump, form.given)
        return result._replace(kernels=moved.kernels, bytes=moved.bytes)
