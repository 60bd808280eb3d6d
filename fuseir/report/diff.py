"""A difference as text, in the manner of a unified diff."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse

from fuseir.changes import Change, Detail, Difference, Place
from fuseir.report.terminal import plain
from fuseir.words import count

_COLOURS = {"-": "31", "+": "32", "@": "36"}
_OF_LAYOUT = ("allocation domain", "contiguity")
"""Details that the text of a statement does not show."""


def _line(sign: str, place: Place | None) -> list[str]:
    return [] if place is None else [f"{sign} {place.text}{f'  (line {place.line})' if place.line else ''}"]


def _lines(change: Change, heading: str) -> Iterator[str]:
    yield f"@ {heading}"
    yield from _line("-", change.before)
    yield from _line("+", change.after)
    for what, before, after, assumed in change.details:
        renamed = " (another value, under the same name)" if before == after else ""
        yield f"    {what}: {before} -> {after}{renamed}{' (one of them is a guess)' if assumed else ''}"


def _verdict(difference: Difference, everything: bool) -> str:
    if difference.same:
        guessed = any(found.code.startswith("assumed-") for found in difference.diagnostics)
        return "the same, if the guesses are right" if guessed else "the same"
    counts = Counter((change.subject, change.kind) for change in difference.changes)
    text = ", ".join(f"{count(number, subject)} {kind}" for (subject, kind), number in counts.items())
    if difference.inherited:
        text += f"; {len(difference.inherited):,} more as a result{'' if everything else ' (--all lists them)'}"
    return f"different: {text}"


def _in_one_line(change: Change) -> str:
    before, after = change.before, change.after
    if before is None or after is None:
        return "".join(f"{sign} {place.text}" for sign, place in (("-", before), ("+", after)) if place)
    if before.text == after.text and change.details:
        return f"~ {after.name}: {_listed(change.details)}"
    heading = re.match(r"[\w ]+(: | = )", after.text)
    was = before.text.removeprefix(heading[0] if heading else "")
    layout = _listed([detail for detail in change.details if detail.what in _OF_LAYOUT])
    return f"~ {after.text}, was {was}{layout and f'; {layout}'}"


def _listed(details: Sequence[Detail]) -> str:
    return "; ".join(f"{what} {old} -> {new}" for what, old, new, _ in details)


def _only_reads_anew(change: Change) -> bool:
    """Whether an op still reads the same names, whose new makers are changes of their own."""
    return bool(change.details) and all(old == new and "operand" in what for what, old, new, _ in change.details)


def short_diff(difference: Difference, most: int) -> list[str]:
    """At most `most` lines, one for each change: `+` added, `-` removed, `~` changed. The last counts any rest."""
    changes = tuple(filterfalse(_only_reads_anew, difference.changes)) or difference.changes or difference.inherited
    # That an op reads a new tensor says less than what makes that tensor.
    changes = changes if len(changes) <= most else tuple(sorted(changes, key=lambda change: change.kind == "changed"))
    shown = changes if len(changes) <= most else changes[: max(most - 1, 0)]
    lines = [plain(_in_one_line(change)).replace("\n", " ") for change in shown]
    rest = Counter(change.kind for change in changes[len(shown) :])
    tally = ", ".join(f"{number:,} {kind}" for kind, number in rest.items())
    return [*lines, *([f"and {tally}" if lines else tally] if rest else [])][:most]


def diff_text(difference: Difference, everything: bool = False, coloured: bool = False) -> str:
    """The text of a difference. With `everything`, it also lists what only follows from a change."""
    lines = [f"--- {difference.before}", f"+++ {difference.after}"]
    heading = None
    for change in (*difference.changes, *(difference.inherited if everything else ())):
        previous, heading = heading, f"{change.kind} {change.subject}"
        own = list(_lines(change, heading))
        lines += own[1:] if heading == previous and change.kind != "changed" else own
    lines = [plain(line).replace("\n", " ") for line in (*lines, _verdict(difference, everything))]
    if coloured:
        lines = [f"\x1b[{_COLOURS[line[0]]}m{line}\x1b[0m" if line[0] in _COLOURS else line for line in lines]
    return "\n".join(lines) + "\n"
