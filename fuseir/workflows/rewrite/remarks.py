"""What is said of every rewrite, with no need to run it: the hazards that it brings, and what changed."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from fuseir.analysis.check.checker import check
from fuseir.analysis.risks import Risk, risks
from fuseir.diagnostics import Diagnostic, first_error, note
from fuseir.ir import Fusion, Op
from fuseir.releases.versions import is_label
from fuseir.rewrite.driver import Rewritten
from fuseir.words import count, in_prose, listing


def _releases(fusion: Fusion, named: str | None) -> list[str]:
    """Those that the result is likely to meet: the one that is named, or else the default and a repro's own."""
    if named:
        return [named]
    default = sys.executable if find_spec("nvfuser") or find_spec("nvfuser_direct") else "latest"
    return [default, *filter(is_label, [fusion.release or ""])]


def _risks(fusion: Fusion, releases: Sequence[str]) -> list[Risk]:
    """Those of the first release that has each, and the hazards that hold in all."""
    found = check(fusion)
    if first_error(found):
        return []
    every = [Risk(one.code, one) for one in found if one.severity == "warning"]
    every += [risk for release in releases for risk in risks(fusion, release)]
    return list({(risk.kind, risk.found.values): risk for risk in reversed(every)}.values())[::-1]


def hazards(before: Fusion, after: Fusion, release: str | None) -> Iterator[Diagnostic]:
    """Warn of the known hazards that a rewrite has brought, and note those of nvFuser's that it may have woken."""
    releases = _releases(before, release)
    if not (now := _risks(after, releases)):
        return
    old = _risks(before, releases)
    grown = Counter(risk.kind for risk in now) - Counter(risk.kind for risk in old)
    inherited = {(risk.kind, risk.found.values) for risk in old}
    places: defaultdict[tuple[str, bool], list[Diagnostic]] = defaultdict(list)
    for kind, found in now:
        is_nvfusers = found.code.startswith(("version-", "likely-"))
        # A replayed op has a new name. Only for nvFuser's faults does a new place make a new risk.
        is_new = (kind, found.values) not in inherited and (kind in grown or is_nvfusers)
        if is_new or is_nvfusers:
            places[kind, is_new].append(found)
    for (_, is_new), (found, *others) in places.items():
        message = found.message + (f" (and in {count(len(others), 'other place')})" if others else "")
        if is_new:
            yield found._replace(message=f"the rewrite brings a hazard: {message}")
        else:
            message = f"an edit can bring out a hazard that the original has too: {message}"
            yield found._replace(severity="note", message=message)


def _only_in(fusion: Fusion, other: Fusion) -> list[Op]:
    def form(op: Op) -> tuple[object, ...]:
        return op.kind, op.out.name

    known = set(map(form, other.ops))
    return [op for op in fusion.ops if op.results and form(op) not in known]


def _tally(ops: Sequence[Op]) -> str:
    kinds = Counter(op.kind for op in ops).most_common()
    return f"{count(len(ops), 'op')} ({listing([f'{n} {kind}' if n > 1 else kind for kind, n in kinds], 5)})"


def closing_line(before: Fusion, result: Rewritten, measured: Sequence[str], explained: bool) -> Diagnostic:
    if not result.changed:
        hint = "; --explain says why" if result.steps and not explained else ""
        return note("unchanged", f"nothing was rewritten{hint}")
    gone, new = _only_in(before, result.fusion), _only_in(result.fusion, before)
    if gone and new:
        change = f"replaced {_tally(gone)} with {_tally(new)}"
    else:
        change = f"removed {_tally(gone)}" if gone else f"added {_tally(new)}" if new else "edited the ops in place"
    rules = in_prose(list(dict.fromkeys(result.applied)))
    return note("rewritten", "; ".join([f"{rules} {change}", *(measured or ["not verified"])]))
