"""Tries one fusion against every oracle."""

import re
from typing import Any, NamedTuple

from fuseir.words import clipped
from fuseir.workflows.fuzz.candidates import Candidate, change_by
from fuseir.workflows.fuzz.causes import form_of, is_unsupported
from fuseir.workflows.fuzz.generate import lacks
from fuseir.workflows.fuzz.ledger import Suspect
from fuseir.workflows.fuzz.steering import features
from fuseir.workflows.reduce.probes import Prober
from fuseir.workflows.stages import with_pass_log

_PARTICULARS = re.compile(r"\[[\d, ]*\]|\b[A-Za-z]?\d+\b")


class Tried(NamedTuple):
    """What became of one fusion."""

    outcome: str
    """That of a run, or `unsupported`."""
    features: list[str]
    reasons: list[str]
    """What nvFuser does not support, or why the fusion could not be tried."""
    suspects: list[Suspect]
    script: str | None = None
    """Of one that passed, and may become a parent."""

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"suspects": [one.to_json() for one in self.suspects]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Tried":
        return cls(**data)._replace(suspects=list(map(Suspect.from_json, data["suspects"])))


def not_tried(reason: str) -> Tried:
    """The reason loses its names and numbers, so that like ones are counted together."""
    return Tried("unavailable", [], [clipped(_PARTICULARS.sub("#", reason.partition("\n")[0]), 160)], [])


def attempt(name: str, candidate: Candidate, prober: Prober, release: str | None) -> Tried:
    case, rule, before = candidate
    if rule and before and change_by(rule, before):
        signature = f"fuseir's rule {rule} changes a result"
        suspect = Suspect(name, "mismatch", signature, before.script, form_of(before, release, False), rule)
        return Tried("mismatch", [], [], [suspect])
    outcome = prober._replace(job=with_pass_log(prober.job, prober.release)).once(case, dump=True)
    if outcome.kind == "unavailable":
        missing = re.findall(r"Operators' object has no attribute '(\w+)'", outcome.message)
        return not_tried(outcome.message)._replace(features=list(map(lacks, missing)))
    found = features(case.fusion, outcome.dump)
    if not outcome.failed:
        return Tried("ok", found, [], [], case.script)
    refused = [signature for signature in outcome.signatures if is_unsupported(outcome, signature)]
    suspects = [
        Suspect(f"{name}-{at}" if at else name, outcome.kind, signature, case.script, form_of(case, release, False))
        for at, signature in enumerate(sorted(set(outcome.signatures) - set(refused)))
    ]
    return Tried(outcome.kind if suspects else "unsupported", found, refused, suspects)
