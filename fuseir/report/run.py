"""The outcome of one run under nvFuser, for a person to read."""

from __future__ import annotations

from fuseir.probe.outcome import Outcome
from fuseir.report.terminal import plain

_MOST_LINES = 40


def outcome_text(outcome: Outcome, release: str, compared: bool) -> str:
    lines = [f"{outcome.kind} on {outcome.device}, nvFuser {release}"]
    if outcome.signature:
        lines.append(f"signature: {outcome.signature}")
    lines += [f"  segment {at}: {segment.scheduler}" for at, segment in enumerate(outcome.segments)]
    lines += [f"  output {at}: {dtype}{list(shape)}" for at, (shape, dtype) in enumerate(outcome.outputs)]
    if outcome.kind == "ok" and compared:
        lines.append("The results agree with torch.")
    message = outcome.message.strip().splitlines()
    if message:
        lines += ["", *message[:_MOST_LINES], *["[--json has the rest]"] * (len(message) > _MOST_LINES)]
    return "\n".join(map(plain, lines)) + "\n"
