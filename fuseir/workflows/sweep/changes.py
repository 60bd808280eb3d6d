"""Says what differs between the cells of a sweep, and groups its failures by cause."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from fuseir.probe.signature import is_vague, same_failure
from fuseir.sweeps import Cause, Cell, Row, Step


def has_new_cause(before: Iterable[str], after: Iterable[str]) -> bool:
    """Whether some of the later signatures name a failure that none of the earlier do."""
    known = list(before)
    return not all(any(same_failure(one, other) for other in known) for one in after)


def changes_between(before: Cell, after: Cell) -> tuple[str, ...]:
    """All but the time. Nothing is known to differ from a cell that could not be tested."""
    if not (before.tested and after.tested):
        return ()
    if before.failed != after.failed:
        return ("broke",) if after.failed else ("fixed",)
    if after.failed:
        return ("cause",) if has_new_cause(before.signatures, after.signatures) else ()
    has_segments, has_kernels = bool(before.segments and after.segments), bool(before.kernels and after.kernels)
    is_recut = has_segments and len(before.segments) != len(after.segments)
    differs = {
        "segments": is_recut,
        "schedulers": has_segments and not is_recut and sorted(before.segments) != sorted(after.segments),
        "registers": has_kernels and before.registers != after.registers,
        "spills": has_kernels and before.spills != after.spills,
    }
    return tuple(name for name in differs if differs[name])


def steps_in(cells: Mapping[str, Cell]) -> tuple[Step, ...]:
    tested = [release for release, cell in cells.items() if cell.tested]
    steps = (Step(a, b, changes_between(cells[a], cells[b])) for a, b in pairwise(tested))
    return tuple(step for step in steps if step.changes)


def causes_of(rows: Sequence[Row], releases: Sequence[str]) -> tuple[Cause, ...]:
    """Those of the last release first, and then those of the most rows."""
    leaders: dict[str, str] = {}
    examples: dict[str, Cell] = {}
    members: dict[str, tuple[dict[int, None], set[str]]] = {}
    # The latest wording names a cause.
    for release in reversed(releases):
        for at, row in enumerate(rows):
            for signature in (cell := row.cells[release]).signatures:
                if signature not in leaders:
                    leaders[signature] = next((one for one in examples if same_failure(one, signature)), signature)
                examples.setdefault(leader := leaders[signature], cell)
                own_rows, own_releases = members.setdefault(leader, ({}, set()))
                own_rows[at] = None
                own_releases.add(release)

    def cause(signature: str) -> Cause:
        (own_rows, own_releases), cell = members[signature], examples[signature]
        seen_in = tuple(release for release in releases if release in own_releases)
        return Cause(signature, cell.outcome, tuple(sorted(own_rows)), seen_in, cell.message, is_vague(signature))

    return tuple(sorted(map(cause, examples), key=lambda one: (one.releases[-1] != releases[-1], -len(one.rows))))
