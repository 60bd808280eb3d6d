"""Rewrites a fusion, and verifies the result on torch and in real nvFuser."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fuseir.analysis.sizes import Sized, sized
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import Diagnostic, FuseirError, error, note, warning
from fuseir.rewrite import driver
from fuseir.words import count
from fuseir.workflows.loading import Loaded, load
from fuseir.workflows.options import Listener, Probing, Selection, located_in, open_release
from fuseir.workflows.placement import OBSTACLES, TO_CHECK_VALUES, as_asked, device_of, is_cpu, with_values

if TYPE_CHECKING:
    from fuseir.probe.outcome import Outcome

_MOST_LINES = 20


def rewrite(
    selection: Selection,
    flags: Collection[str],
    probing: Probing,
    listener: Listener,
    verify: bool = False,
    explain: bool = False,
    say_assumptions: bool = True,
    rules: Sequence[str] = (),
) -> tuple[Loaded, list[Diagnostic]]:
    """The rewritten fusion, and what was found on the way. An error among that means that it failed to verify."""
    for text in rules:
        driver.choice_of(text)
    wants_nvfuser = probing.nvfuser or probing.gpu
    if wants_nvfuser and probing.on == "torch":
        raise FuseirError("bad-usage", "--nvfuser and --gpu go with `--on compile`, `cpu` or `gpu`")
    is_own_choice = as_asked(probing).on is None
    if wants_nvfuser and verify:
        probing = with_values(probing, "--verify in a release needs values", listener)
    on = as_asked(probing).on or ("compile" if wants_nvfuser else "torch" if verify else None)
    probing = probing._replace(on=on)
    device = None if on is None or on == "torch" else device_of(probing)
    if device:
        probing.limits()
    # Axes can be repaired in a fusion that is broken in other ways too.
    loaded = load(selection, listener, whole=selection.content is None)

    def findings(result: driver.Rewritten) -> Iterator[Diagnostic]:
        yield from (note(step.rule, step.message, step.line) for step in result.steps if explain)
        yield from result.diagnostics
        if not result.changed:
            hint = "; --explain says why" if result.steps and not explain else ""
            yield note("unchanged", f"nothing was rewritten{hint}")
        if on is None:
            return
        before = sized(loaded.fusion)
        if say_assumptions:
            listener.say([*assumptions(loaded.fusion), *before.sizes.diagnostics], loaded.source)
        after = sized(result.fusion._replace(examples=before.sizes.examples)) if device else before
        if device and is_cpu(device) and not is_own_choice:
            _require_room((before, after), probing)
        with listener.waiting("comparing before and after with torch"):
            verdict = _verify_values(before, loaded.tensors, result)
        yield verdict
        if device:
            may_give_way = is_own_choice and device.has_values
            yield from _verify_in_nvfuser((before, after), loaded, probing, listener, may_give_way)

    said = []
    with located_in(selection.file):
        result = driver.rewrite(loaded.fusion, flags, rules)
        for found in findings(result):
            said.append(found)
            listener.say([found], loaded.source)
            if found.severity == "error":
                break
    return loaded._replace(fusion=result.fusion), said


def _verify_values(before: Sized, tensors: Sequence[Any] | None, result: driver.Rewritten) -> Diagnostic:
    from fuseir.analysis.reference.compare import depends_on_chance
    from fuseir.analysis.reference.verify import verify
    from fuseir.analysis.replay import numbered, replays

    after, reorders = result.fusion, result.reorders_sums
    found = verify(before.fusion, after, tensors, reorders)
    if difference := found.difference:
        return error("values-changed", f"the rewrite changed a result: {difference}")
    calls = replays(before)
    for at, (call, _, own, _) in enumerate(calls):
        if at and own is not None and (difference := verify(own.fusion, after, None, reorders).difference):
            message = f"the rewrite changed a result of {numbered(calls, at)}: {difference}"
            return error("values-changed", message, call.line)
    chance = "; outputs that depend on chance were compared in shape only" if any(depends_on_chance(after)) else ""
    rounding = ", but for the rounding of sums that are added in another order" if reorders else ""
    message = f"torch gives the same values before and after{rounding}, with: {', '.join(found.compared)}{chance}"
    return note("verified", "\n  ".join((message, *found.unchecked)))


def _require_room(both: tuple[Sized, Sized], probing: Probing) -> None:
    from fuseir.workflows.room import require_room

    for given in both:
        require_room(given, probing)


def _verify_in_nvfuser(
    both: tuple[Sized, Sized], loaded: Loaded, probing: Probing, listener: Listener, may_give_way: bool
) -> Iterator[Diagnostic]:
    """Try both fusions in a release. A device that fuseir chose, and that can't, gives way to the compile-only one."""
    try:
        release, old, new = _outcomes(both, loaded, probing, listener)
        if may_give_way and old.kind == new.kind == "timeout":
            raise FuseirError("unavailable", "both fusions took too long")
    except FuseirError as failure:
        if not may_give_way or failure.diagnostic.code not in OBSTACLES:
            raise
        why = failure.diagnostic.message
        yield warning("not-compared", f"nvFuser only compiles them, since `--on {probing.on}` can't run them: {why}")
        release, old, new = _outcomes(both, loaded, probing := probing._replace(on="compile"), listener)
    message = f"nvFuser {release} on {new.device}: {_summary(old)} before, {_summary(new)} after"
    if new.kind == "ok" and device_of(probing).has_values:
        message += f"; its results agree with torch{'' if old.failed else ' both times'}"
    elif new.kind == "ok":
        message += f"; nvFuser's values were not checked{'' if may_give_way else f': {TO_CHECK_VALUES}'}"
    if new.kind in ("ok", "mismatch", "crash"):
        message += "".join(f"\n  {line}" for line in new.message.strip().splitlines()[:_MOST_LINES])
    yield (note if not new.failed else warning if old.failed else error)("segments", message)


def _outcomes(
    both: tuple[Sized, Sized], loaded: Loaded, probing: Probing, listener: Listener
) -> tuple[str, Outcome, Outcome]:
    """The release's name, and what it makes of the fusion before and after."""
    from fuseir.probe.service import Probes
    from fuseir.probe.trial import Trial
    from fuseir.workflows.replay import as_filed

    outcomes = []
    with Probes(probing.executor, notify=listener.notify, progress=listener.in_passing) as probes:
        probes.require(device := device_of(probing))
        if is_cpu(device):
            _require_room(both, probing)
        probing = as_filed(probing, loaded.fusion, loaded.source, listener)
        device, release = device_of(probing), open_release(probing.nvfuser, listener)
        job = probes.job(release, device, probing.limits())._replace(timed_runs=1 if device.is_hardware else 0)
        before = Trial(both[0], probing.api, loaded.tensors, lambda found: listener.say(found, loaded.source))
        for trial in (before, Trial(both[1], probing.api, loaded.tensors)):
            outcome = probes.outcome(trial.job(job, release, device.has_values))
            if outcome.kind == "unavailable":
                raise FuseirError("unavailable", outcome.message)
            outcomes.append(outcome)
    return release.name, outcomes[0], outcomes[1]


def _summary(outcome: Outcome) -> str:
    if outcome.failed:
        return f"{outcome.kind} ({outcome.signature})"
    schedulers = [segment.scheduler for segment in outcome.segments]
    listed = ", ".join(schedulers[:8]) + (", ..." if schedulers[8:] else "")
    time = f" in {1000 * outcome.milliseconds[0]:.1f} µs" if outcome.milliseconds else ""
    return f"{count(len(schedulers), 'segment')} ({listed}){time}"
