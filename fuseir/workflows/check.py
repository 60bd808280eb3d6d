"""Checks the fusions of a file, and tells their faults from what could not be read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fuseir.analysis.check import checker
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import Fusion
from fuseir.read.context import with_context
from fuseir.releases.versions import is_label
from fuseir.workflows.loading import NOT_READ, select
from fuseir.workflows.options import Selection
from fuseir.workflows.select.facts import with_aliases, with_permutations

if TYPE_CHECKING:
    from fuseir.workflows.check_passes import FaultyPass

FOUND_AGAIN = ("undefined-value", "undefined-output", "defined-twice", "cycle", "unknown-op")
"""What the reader may say, and the checker works out for itself."""


def selected(fusions: Sequence[Fusion], selection: Selection, said: list[Diagnostic]) -> list[Fusion]:
    """The fusions to check: by default all, with --alias and --permute applied to each one that they fit."""
    if selection.fusion is not None or selection.segment is not None:
        return [select(fusions, selection, said).fusion]
    has_script = any(fusion.stage == "script" for fusion in fusions)
    chosen, refusals = [], []
    for at, fusion in enumerate(fusions):
        fusion = with_context(fusions, at) if has_script else fusion
        try:
            fusion = with_aliases(with_permutations(fusion, selection.permutations or ()), selection.aliases or ())
        except FuseirError as refusal:
            refusals.append(refusal)
        chosen.append(fusion)
    if len(refusals) == len(fusions):
        raise refusals[0]
    return chosen


def remarks(said: Sequence[Diagnostic]) -> list[Diagnostic]:
    """What reading brought up, as a check reports it. Only what was left out of the check stays a warning."""
    kept = [one for one in said if one.code not in FOUND_AGAIN or (one.code, one.values) == ("unknown-op", ())]
    return [one if one.code in NOT_READ else one._replace(severity="note") for one in kept]


def _unreadable(fusion: Fusion) -> list[Diagnostic]:
    """The errors that mean that the text was not read whole, so that a finding could be a false alarm."""
    unread = {found.values for found in fusion.diagnostics if found.code == "unread-statement"}
    errors = (found for found in fusion.diagnostics if found.severity == "error")
    return [found for found in errors if found.code not in FOUND_AGAIN or found.values in unread]


def findings(fusions: Sequence[Fusion], release: str | None) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """What the checks find, and why some fusions could not be checked."""
    found: dict[Diagnostic, None] = {}
    unreadable: dict[Diagnostic, None] = {}
    seen = set()
    for fusion in fusions:
        # Repeats of a fusion in a log share their ops.
        if (key := (id(fusion.ops), fusion.outputs)) in seen:
            continue
        seen.add(key)
        if errors := _unreadable(fusion):
            unreadable.update(dict.fromkeys(errors))
            continue
        # A repro script says which release printed it.
        stated = fusion.release if is_label(fusion.release or "") else None
        found.update(dict.fromkeys(checker.check(fusion, release or stated)))
        found.update(
            dict.fromkeys(one._replace(severity="note") for one in fusion.diagnostics if one.code not in FOUND_AGAIN)
        )
    return list(found), list(unreadable)


def pass_findings(fusions: Sequence[Fusion]) -> tuple[list["FaultyPass"], list[Diagnostic]]:
    """The passes at fault, and their diagnostics. What that takes is loaded only for a log of passes."""
    if len(fusions) < 2 or not any(fusion.stage.startswith("after:") for fusion in fusions):
        return [], []
    from fuseir.workflows.check_passes import faulty_passes

    return faulty_passes(fusions)
