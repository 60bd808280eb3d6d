"""What an outcome means for the question that a bisection asks."""

import re
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fuseir.probe.outcome import Outcome

NOISE_MARGIN = 3
"""A change of time counts only if it is this many times the spread between repeated runs."""


@dataclass(frozen=True)
class Question:
    """What a bisection looks for."""

    regress: str = "error"
    pattern: re.Pattern[str] | None = None
    threshold: float = 0.10
    """The least relative change of time that counts."""
    by_exit_code: bool = False
    """As in git bisect, a command is good or bad, whatever it prints."""


class Behaviour(NamedTuple):
    """How one release behaves, as far as the question goes."""

    state: str | int | None
    """Equal for releases that behave alike. None for one that can't be tested."""
    value: str | float
    """The outcome, the number of segments or the time in milliseconds."""
    detail: str = ""
    """The signature, the schedulers, or why the release can't be tested."""


def judge(question: Question, outcomes: Mapping[int, Outcome], newest: int) -> dict[int, Behaviour]:
    """The behaviour of each release, by index. Those probed first set the standard for the rest."""
    behaviours = {}
    signatures: list[str] = []
    levels: list[float] = []
    threshold = time_threshold(question, outcomes)
    for index, outcome in outcomes.items():
        if outcome.kind == "unavailable":
            behaviours[index] = _skip(outcome, outcome.message)
        elif question.regress == "error":
            behaviours[index] = _by_error(question, outcome, outcomes.get(newest), signatures)
        elif question.regress == "mismatch" and outcome.kind in ("ok", "mismatch"):
            behaviours[index] = Behaviour(outcome.kind, outcome.kind, outcome.message.partition("\n")[0])
        elif outcome.failed and (question.regress, outcome.kind) != ("segments", "mismatch"):
            behaviours[index] = _skip(outcome, f"it fails: {outcome.signature}")
        elif question.regress == "segments":
            behaviours[index] = _by_segments(outcome)
        else:
            behaviours[index] = _by_time(outcome, levels, threshold)
    return behaviours


def time_threshold(question: Question, outcomes: Mapping[int, Outcome]) -> float:
    """The user's threshold, raised above the typical spread between one release's repeated runs."""
    spreads = [max(o.milliseconds) / min(o.milliseconds) - 1 for o in outcomes.values() if o.milliseconds]
    return max(question.threshold, NOISE_MARGIN * statistics.median(spreads or [0]))


def _by_error(question: Question, outcome: Outcome, newest: Outcome | None, signatures: list[str]) -> Behaviour:
    if not outcome.failed:
        return Behaviour("ok", "ok")
    signature = outcome.signature or outcome.kind
    if question.pattern:
        if any(map(question.pattern.search, (*outcome.signatures, outcome.message))):
            return Behaviour("bad", outcome.kind, next(filter(question.pattern.search, outcome.signatures), signature))
        return _skip(outcome, f"it fails for another reason: {signature}")
    if question.by_exit_code:
        return Behaviour("bad", outcome.kind, signature)
    # An older frontend that turns a definition down lacks a feature. In the newest, that is the regression.
    refused = outcome.stage == "define" and outcome.kind == "error" and "INTERNAL ASSERT" not in outcome.message
    if refused and not (newest and newest.fails_like(signature)):
        return _skip(outcome, f"it refuses to define the fusion: {signature}")
    seen = next(filter(outcome.fails_like, signatures), None)
    if seen is None:
        signatures.append(signature)
    return Behaviour(seen or signature, outcome.kind, seen or signature)


def _by_segments(outcome: Outcome) -> Behaviour:
    if not outcome.segments:
        return _skip(outcome, "it printed no segments")
    count = len(outcome.segments)
    return Behaviour(count, count, ", ".join(segment.scheduler for segment in outcome.segments))


def _by_time(outcome: Outcome, levels: list[float], threshold: float) -> Behaviour:
    time = statistics.median(outcome.milliseconds)

    def distance(level: float) -> float:
        return max(time / level, level / time) - 1

    if min(map(distance, levels), default=float("inf")) <= threshold:
        level = min(levels, key=distance)
    else:
        levels.append(level := time)
    runs = f"{len(outcome.milliseconds)} runs, {min(outcome.milliseconds):.4g} to {max(outcome.milliseconds):.4g} ms"
    return Behaviour(levels.index(level), float(f"{time:.4g}"), runs)


def _skip(outcome: Outcome, reason: str) -> Behaviour:
    return Behaviour(None, outcome.kind, reason)
