"""Drives a bisection: asks the search what to probe, probes it, and collects what changed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.probe.classify import SKIP_CODE
from fuseir.probe.outcome import Outcome
from fuseir.workflows.bisect.search import changes, next_probes
from fuseir.workflows.bisect.verdicts import Question, Verdict, judge, time_threshold


class Candidate(NamedTuple):
    """A release in the range, as far as it is known without installing it."""

    name: str
    version: str
    date: date
    commit: str | None


class Probe(NamedTuple):
    outcome: Outcome
    commit: str | None = None
    api: str | None = None
    resumed: bool = False
    """It comes from the journal."""


class Stretch(NamedTuple):
    """Releases from `first` to `last`, of which all that could be tested behave alike."""

    first: int
    last: int
    affected: bool


@dataclass(frozen=True)
class Bisection:
    """Releases are known by their index in `candidates`."""

    question: Question
    candidates: tuple[Candidate, ...]
    probes: dict[int, Probe]
    """In the order in which they were made."""
    verdicts: dict[int, Verdict]

    @property
    def changes(self) -> list[tuple[int, int]]:
        return changes({index: verdict.state for index, verdict in self.verdicts.items()})

    @property
    def tested(self) -> list[int]:
        return sorted(index for index, verdict in self.verdicts.items() if verdict.state is not None)

    @property
    def skipped(self) -> list[int]:
        return sorted(index for index, verdict in self.verdicts.items() if verdict.state is None)

    @property
    def untried(self) -> list[int]:
        return [index for index in range(len(self.candidates)) if index not in self.probes]

    @property
    def threshold(self) -> float:
        return time_threshold(self.question, {index: probe.outcome for index, probe in self.probes.items()})

    def commit(self, index: int) -> str | None:
        return (self.probes[index].commit if index in self.probes else None) or self.candidates[index].commit

    def stretches(self) -> list[Stretch]:
        """A stretch is affected if it fails, or has more segments or takes longer than one next to it."""
        groups = [list(group) for _, group in groupby(self.tested, lambda index: self.verdicts[index].state)]
        values = [self.verdicts[group[0]].value for group in groups]

        def affected(at: int) -> bool:
            value = values[at]
            if isinstance(value, str):
                return value != "ok"
            return any(float(other) < value for other in values[max(at - 1, 0) : at + 2])

        return [Stretch(group[0], group[-1], affected(at)) for at, group in enumerate(groups)]


def bisect(
    candidates: Sequence[Candidate],
    probe: Callable[[int], Probe],
    question: Question,
    executor: Executor,
    jobs: int = 1,
    everything: bool = False,
    on_verdict: Callable[[Candidate, Probe, Verdict], None] | None = None,
) -> Bisection:
    # The search sees the newest release as index 0, so that it is probed first and sets the standard.
    newest = len(candidates) - 1
    days = [-candidate.date.toordinal() for candidate in reversed(candidates)]
    probes: dict[int, Probe] = {}
    verdicts: dict[int, Verdict] = {}
    while chosen := next_probes(days, {newest - i: v.state for i, v in verdicts.items()}, jobs, everything):
        indexes = [newest - index for index in chosen]
        for index, made in zip(indexes, executor.map(probe, indexes), strict=True):
            probes[index] = made
            verdicts = judge(question, {i: p.outcome for i, p in probes.items()}, newest)
            if on_verdict:
                on_verdict(candidates[index], made, verdicts[index])
        if not everything and len(probes) == 2 < len(candidates):
            _stop_if_hopeless(probes[0].outcome, probes[newest].outcome)
    return Bisection(question, tuple(candidates), probes, verdicts)


def _stop_if_hopeless(oldest: Outcome, newest: Outcome) -> None:
    """One obstacle at both ends, such as a missing GPU, is not worth installing every release for."""
    blocked = oldest.kind == newest.kind == "unavailable" and oldest.exit_code != SKIP_CODE
    if blocked and oldest.message == newest.message:
        message = f"neither end of the range can be tested: {newest.message}. --all tries the rest anyway."
        raise FuseirError("untestable", message)
