"""Finds the first segment that is wrong, by running each alone and by looking at what passes between them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion, Output, Tensor
from fuseir.ir.graph import defined, normalized
from fuseir.probe.outcome import Outcome
from fuseir.workflows.blame.bench import Bench
from fuseir.workflows.select.segment import sized_segment

_WRONG = re.compile(r"^(output|input) (\w+) (?:is|differs|afterwards)", re.MULTILINE)


class Part(NamedTuple):
    """A fusion that fails, on the values that torch gives for its inputs in the whole."""

    fusion: Fusion
    tensors: list[Any] | None
    outcome: Outcome


def wrong_results(fusion: Fusion, outcome: Outcome) -> list[str]:
    """The names of the outputs that a mismatch lists. For an input that is wrong afterwards, what is written to it."""
    written = {into: value.name for value, into, _ in fusion.outputs}
    named = _WRONG.findall(outcome.message) if outcome.kind == "mismatch" else []
    return [found for place, name in named if (found := name if place == "output" else written.get(name))]


def owner_of(whole: Fusion, name: str) -> int | None:
    """The position of the segment that computes a tensor."""
    maker = next((op.out.name for op in whole.ops if name in (value.name for value in op.outputs)), None)
    return next((at for at, segment in enumerate(whole.segments) if maker in segment.ops), None)


def leading_to(whole: Fusion, last: Sequence[int]) -> list[int]:
    """These segments and those that feed them, producers first."""
    giver = {value.name: at for at, segment in enumerate(whole.segments) for value in segment.outputs}
    ordered: dict[int, None] = {}
    pending, seen = list(reversed(last)), set[int]()
    while pending:
        if (at := pending[-1]) in seen:
            ordered[pending.pop()] = None
        else:
            seen.add(at)
            feeding = {giver.get(value.name) for value in whole.segments[at].inputs} - seen
            pending += sorted((other for other in feeding if other is not None), reverse=True)
    return list(ordered)


def alone(bench: Bench, whole: Fusion, at: int, tensors: list[Any] | None) -> Part:
    """One segment as a fusion of its own, with its layouts, and what becomes of it."""
    try:
        part, inputs = sized_segment(whole, at, (), None, tensors, [])
    except FuseirError as failure:
        return Part(whole, None, Outcome("unavailable", message=failure.diagnostic.message))
    return Part(part, inputs, bench.outcome_of(part, inputs, f"running segment {at} alone"))


def schedulers(segments: Sequence[Any]) -> list[str]:
    """Those of the segments that launch a kernel, in a form to compare. A view may come or go with an output."""
    names = (str(segment.scheduler).replace("-", "_") for segment in segments)
    return sorted(name for name in names if name not in ("expr_eval", "no_op"))


def returning(fusion: Fusion, names: Sequence[str]) -> Fusion:
    """The fusion with these tensors as its first outputs, beside those that it has."""
    known, returned = {value.name: value for value in defined(fusion)}, {out.value.name for out in fusion.outputs}
    more = [Output(known[name]) for name in dict.fromkeys(names) if name not in returned]
    return normalized(fusion._replace(outputs=(*more, *fusion.outputs)))._replace(domains={})


def observed(bench: Bench, whole: Fusion, order: Sequence[int], tensors: list[Any] | None) -> tuple[str | None, str]:
    """The first wrong tensor that passes between these segments of the whole fusion, and a sentence on that."""
    handed = [value.name for at in order for value in whole.segments[at].outputs if isinstance(value, Tensor)]
    watched = returning(whole, handed)
    outcome = bench.outcome_of(watched, tensors, "returning what passes between the segments")
    how = "When the tensors between the segments are returned too"
    if outcome.kind == "ok":
        return None, f"{how}, the result is right: looking at them hides the fault."
    if not bench.is_alike(outcome):
        return None, f"{how}, it {'cannot be run' if outcome.kind == 'unavailable' else 'fails in another way'}."
    if schedulers(outcome.segments) != schedulers(whole.segments):
        return None, f"{how}, nvFuser makes other segments, so that shows nothing."
    wrong = wrong_results(watched, outcome)
    first = next((name for name in handed if name in wrong), None)
    return first, f"{how}, {f'{first} is the first' if first else 'it has none'} that is wrong."
