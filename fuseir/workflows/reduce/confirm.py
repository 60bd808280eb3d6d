"""Before the search: finds a way to make the case fail, and locks the failure."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from fuseir.analysis.replay import gpus_of, on_default_gpu
from fuseir.diagnostics import FuseirError
from fuseir.emit.targets import in_each_target
from fuseir.frontend.definition import Definition
from fuseir.ir import Fusion
from fuseir.ir.graph import dead_ends, with_dead_ends_returned
from fuseir.ops.inference import Mismatch
from fuseir.ops.target import Target
from fuseir.probe.classify import lacks_api
from fuseir.probe.outcome import Failure, Outcome
from fuseir.probe.signature import errors_by_segment, signatures_of
from fuseir.read import read_text
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.probes import Prober
from fuseir.workflows.select.segment import segment_of

_FEW_SEGMENTS = 4


class Confirmed(NamedTuple):
    case: Case
    prober: Prober
    failure: Failure
    outcome: Outcome
    run: int
    """Above 0, the case passed before it failed."""


class Passed(FuseirError):
    """The fusion failed in no run."""


def first_cases(fusion: Fusion, targets: Sequence[Target]) -> list[Case]:
    """The fusion in each API that can spell it, and then with its dead code returned, since that can fail too.

    It is first tried on the default GPU, since a script that names another does not run on every machine.
    """
    is_elsewhere = any(any(gpus_of(call)) for call in fusion.executions)
    variants = [on_default_gpu(fusion), *([fusion] if is_elsewhere else [])]
    variants += [with_dead_ends_returned(variant) for variant in variants if dead_ends(variant)]

    def case_of(pair: tuple[Target, Fusion]) -> Case:
        try:
            return Case(pair[1], pair[0])
        except Mismatch as why:
            raise FuseirError("bad-alias", str(why)) from None

    return in_each_target(product(targets, variants), case_of)


def _failures(outcome: Outcome, by_command: bool) -> Iterator[tuple[Failure, str]]:
    """Each failure in an outcome, with its text."""
    if by_command and outcome.kind == "ok":
        yield Failure(None, 0), ""
    for signature in outcome.signatures:
        parts = [text for _, text in errors_by_segment(outcome.message) if signatures_of(text)[0] == signature]
        yield Failure(signature, outcome.exit_code), f"{signature}\n{''.join(parts) or outcome.message}"


def confirm(
    cases: Sequence[Case], probers: Sequence[Prober], match: re.Pattern[str] | None, runs: int
) -> Confirmed | list[Outcome]:
    """The first case and prober that fail within `runs` runs, or else every outcome that was seen."""
    seen = []
    for run in range(runs):
        for prober in probers:
            spelled: Target | None = None
            for case in cases:
                # The other API is another program, so it serves only where the first can't be run.
                if spelled not in (None, case.target):
                    continue
                seen.append(outcome := prober.outcome(case, run, dump=True))
                spelled = spelled if lacks_api(outcome) else case.target
                for failure, text in _failures(outcome, prober.job.command is not None):
                    if match is None or match.search(text):
                        return Confirmed(case, prober, failure, outcome, run)
        if all(outcome.kind in ("unavailable", "timeout") for outcome in seen):
            break
    return seen


def no_failure(seen: Sequence[Outcome], where: str) -> FuseirError:
    if other := next((outcome for outcome in seen if outcome.failed), None):
        return FuseirError("no-failure", f"it fails {where}, but --match fits none of: {'; '.join(other.signatures)}")
    if all(outcome.kind == "unavailable" for outcome in seen):
        return FuseirError("unavailable", f"cannot try it {where}: {seen[0].message}")
    passed = sum(outcome.kind == "ok" for outcome in seen)
    message = f"there is nothing to reduce: it passed {passed} runs {where}"
    obstacles = (outcome for outcome in seen if outcome.kind == "unavailable" and not lacks_api(outcome))
    if obstacle := next(obstacles, None):
        message += f", and others could not be made: {obstacle.message}"
    elif seen[-1].device.startswith("compile"):
        message += ". A wrong value or a fault in a running kernel shows only with `--on cpu` or `--on gpu`"
    elif seen[-1].device.startswith("CPU") and "sanitized" not in seen[-1].device:
        message += ". `--sanitize` also looks for races and accesses out of bounds"
    return Passed("no-failure", message)


def require_discerning(confirmed: Confirmed) -> None:
    """Refuse a command that treats every script alike, since the search would shrink to nothing under it."""
    fd = Definition()
    fd.add_output(fd.add("set", x=fd.define_tensor([2], True)))
    control = Case(fd.finish(), confirmed.case.target)
    if confirmed.failure.is_in(outcome := confirmed.prober.outcome(control)):
        said = f" ({outcome.message.strip().splitlines()[-1][:200]})" if outcome.message.strip() else ""
        message = (
            f"the command exits {outcome.exit_code}{said} for the fusion and for a plain copy of one tensor alike, "
            "so it does not see a failure. It gets the script's path in place of {}, or as its last argument"
        )
        raise FuseirError("no-failure", message)


def suspect_segments(confirmed: Confirmed) -> list[Fusion]:
    """The segments that the error names, or all of a few, each as a fusion of its own."""
    case, prober, failure, outcome, _ = confirmed
    # A dump has neither in-place updates nor the names that the user's values go by.
    if prober.values is not None or any(output.into for output in case.fusion.outputs):
        return []
    whole: Fusion = case.fusion
    with contextlib.suppress(FuseirError):
        printed = next((fusion for fusion in read_text(outcome.dump) if fusion.segments), None)
        whole = whole if printed is None else printed._replace(examples=case.fusion.examples)
    named = {group for group, text in errors_by_segment(outcome.message) if signatures_of(text)[0] == failure.signature}
    chosen = [at for at, segment in enumerate(whole.segments) if segment.id in named]
    if not chosen and len(whole.segments) <= _FEW_SEGMENTS:
        chosen = list(range(len(whole.segments)))
    parts = []
    for at in sorted(chosen, key=lambda at: len(whole.segments[at].ops)):
        with contextlib.suppress(FuseirError):
            parts.append(segment_of(whole, at, []))
    return parts
