"""Tries a fusion and its rewritten form in real nvFuser, and compares their values, their kernels and their times."""

import re
from collections.abc import Iterator

from fuseir.analysis.reference.compare import depends_on_chance, first_difference
from fuseir.analysis.reference.inputs import restored
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import Diagnostic, FuseirError, error, note, warning
from fuseir.probe.classify import lacks_api
from fuseir.probe.job import Heat, Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.records import Evaluation
from fuseir.words import count
from fuseir.workflows import room, speed
from fuseir.workflows.loading import Loaded
from fuseir.workflows.options import Listener, Probing, open_release
from fuseir.workflows.placement import OBSTACLES, TO_CHECK_VALUES, device_of, is_cpu
from fuseir.workflows.replay import as_filed
from fuseir.workflows.stages import traffic_in

_MOST_LINES = 20


class Comparison:
    """Of two forms in one release. A device that fuseir chose, and that can't, gives way to the compile-only one."""

    def __init__(
        self, both: tuple[Sized, Sized], loaded: Loaded, probing: Probing, listener: Listener, is_own_choice: bool
    ) -> None:
        """Raises FuseirError if the CPU device has no room for them, and the user has asked for it."""
        self._both, self._loaded, self._probing, self._listener = both, loaded, probing, listener
        device = device_of(probing)
        self._may_give_way = is_own_choice and device.has_values
        self._obstacle: FuseirError | None = None
        self.measured: list[str] = []
        """What the findings come to, in a few words each."""
        try:
            for given in both if is_cpu(device) else ():
                room.require_room(given, probing)
        except FuseirError as failure:
            self._give_way(failure)

    def _give_way(self, failure: FuseirError) -> None:
        if self._obstacle or not self._may_give_way or failure.diagnostic.code not in OBSTACLES:
            raise failure
        self._obstacle = failure

    def findings(self) -> Iterator[Diagnostic]:
        if self._obstacle is None:
            try:
                release, old, new = self._outcomes()
                if self._may_give_way and old.kind == new.kind == "timeout":
                    raise FuseirError("unavailable", "both fusions took too long")
            except FuseirError as failure:
                self._give_way(failure)
        if self._obstacle:
            why = f"`--on {self._probing.on}` can't run them: {self._obstacle.diagnostic.message}"
            yield warning("not-compared", f"nvFuser only compiles them, since {why}")
            self._probing = self._probing._replace(on="compile")
            release, old, new = self._outcomes()
        verdict = self._verdict(old, new)
        yield verdict._replace(
            message=f"nvFuser {release} on {new.device}: {_summary(old)} before, {_summary(new)} after{verdict.message}"
        )
        if not old.failed and not new.failed:
            yield from self._costs(old, new)

    def _outcomes(self) -> tuple[str, Outcome, Outcome]:
        """The release's name, and what it makes of the fusion before and after."""
        loaded, listener = self._loaded, self._listener
        with Probes(self._probing.executor, notify=listener.notify, progress=listener.in_passing) as probes:
            probes.require(device_of(self._probing))
            probing = as_filed(self._probing, loaded.fusion, loaded.source, listener)
            device, release = device_of(probing), open_release(probing.nvfuser, listener, probes)
            blank = probes.job(release, device, probing.limits())
            blank = blank._replace(keep=("output", "results") if is_cpu(device) else ("output",))
            before = Trial(self._both[0], probing.api, loaded.tensors, lambda found: listener.say(found, loaded.source))
            first = before.job(blank, release, device.has_values)
            # Both get the same inputs, and must give what the original means.
            second = Trial(self._both[1], probing.api, loaded.tensors).job(blank, release)
            second = second._replace(reference=first.reference)
            old, new = _timed(probes, first, second) if device.is_hardware else map(probes.outcome, (first, second))
        for outcome in (old, new):
            if outcome.kind == "unavailable":
                raise FuseirError("unavailable", outcome.message)
        return release.name, old, new

    def _verdict(self, old: Outcome, new: Outcome) -> Diagnostic:
        """Its message goes on from the two summaries."""
        has_values = device_of(self._probing).has_values
        if new.failed:
            is_worse = not old.failed or bool(_wrong_results(new) - _wrong_results(old))
            already = ", but not with this wrong result" if is_worse else ""
            remark = f"; the original fails too{already}" if old.failed else ""
            self.measured.append("nvFuser fails on both")
            return (error if is_worse else warning)("segments", remark + _details(new))
        if not has_values:
            remark = f"nvFuser's values were not checked{'' if self._obstacle else f': {TO_CHECK_VALUES}'}"
            self.measured.append("verified on torch, and compiled")
        else:
            remark = f"its results agree with torch{'' if old.failed else ' both times'}"
            remark += ", and are equal to each other" if self._are_equal(old, new) else ""
            self.measured.append(f"verified on torch and {'partly ' if new.message else ''}in nvFuser")
        if old.failed:
            self.measured.append("the original fails in nvFuser")
            return warning("segments", f"; only the original fails; after the rewrite, {remark}{_details(new)}")
        return note("segments", f"; {remark}{_details(new)}")

    def _are_equal(self, old: Outcome, new: Outcome) -> bool:
        fusion = self._both[0].fusion
        if old.failed or old.results is None or new.results is None or any(depends_on_chance(fusion)):
            return False
        got, want = (Evaluation(**restored(results)) for results in (new.results, old.results))
        return first_difference(fusion, got, want, 0.0) is None

    def _costs(self, old: Outcome, new: Outcome) -> Iterator[Diagnostic]:
        costs = []
        before, after = map(_kernels, (old, new), self._both)
        if before is not None and after is not None:
            costs.append(f"{count(before, 'kernel')} before and {after} after")
            if after > before:
                yield warning("more-kernels", f"the result runs as {count(after, 'kernel')}, the original as {before}")
        if old.microseconds and new.microseconds:
            found = speed.speedup(old.microseconds, new.microseconds)
            times = f"{found.before:,.1f} µs before and {found.after:,.1f} µs after"
            costs.append(times if found.is_faster or found.is_slower else f"{times}, which is within the noise")
            if found.is_slower:
                yield warning("slower", f"the result is slower: its kernels take {times}, ±{found.noise:.0%}")
        self.measured[:0] = costs


def _timed(probes: Probes, first: Job, second: Job) -> list[Outcome]:
    """Check and time both in one process, since times differ between processes. A failure ends that process."""
    jobs, outcomes = [first, second], list[Outcome]()
    while waiting := jobs[len(outcomes) :]:
        for api, script in waiting[0].scripts:
            later = [text for job in waiting[1:] for own, text in job.scripts if own == api]
            found = probes.run(waiting[0]._replace(heat=Heat((script, *later), speed.ROUNDS)))
            if not any(map(lacks_api, entrants := found.entrants or (found,))):
                break
        # One that has shared its time limit gets a process of its own.
        outcomes += entrants[:-1] if entrants[1:] and entrants[-1].kind == "timeout" else entrants
    return outcomes


def _kernels(outcome: Outcome, given: Sized) -> int | None:
    """Fewer than its segments, where some of those are only views."""
    return traffic_in(outcome.dump, given).kernels


def _wrong_results(outcome: Outcome) -> set[str]:
    """The results that a run gave wrongly, and without a word."""
    if outcome.kind != "mismatch":
        return set()
    return set(re.findall(r"^(?:output|input) (\S+)", outcome.message, re.M)) or {outcome.message}


def _details(outcome: Outcome) -> str:
    lines = outcome.message.strip().splitlines()[:_MOST_LINES] if outcome.kind in ("ok", "mismatch", "crash") else []
    return "".join(f"\n  {line}" for line in lines)


def _summary(outcome: Outcome) -> str:
    if outcome.failed:
        return f"{outcome.kind} ({outcome.signature})"
    schedulers = [segment.scheduler for segment in outcome.segments]
    listed = ", ".join(schedulers[:8]) + (", ..." if schedulers[8:] else "")
    return f"{count(len(schedulers), 'segment')} ({listed})"
