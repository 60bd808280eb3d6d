"""A sweep for people to read: as a table for the terminal, and as Markdown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuseir.report.markdown import code_span
from fuseir.report.sweep import wording
from fuseir.report.terminal import plain
from fuseir.sweeps import Cause, Row, Sweep
from fuseir.words import clipped, count, listing

_ROWS_PER_GROUP = 40
_NAMED = 4
_WIDE_RELEASES = 4
"""With more, the terminal's columns are numbered and its cells are one mark."""
_COLOURS = {"ok": "32", "unavailable": "2"}
_ALL = "--format json or html has them all"


class Line(NamedTuple):
    row: Row
    label: str
    remarks: str


class Section(NamedTuple):
    """A heading, and entries which each have a text and the places that it is about."""

    heading: str
    entries: list[tuple[str, str]]
    left_out: int


def _lines(found: Sweep) -> tuple[list[Line], int]:
    """The rows to show, the weightiest first, and how many are left out. A new finding never is."""
    groups: dict[str, list[tuple[Row, Row]]] = {group: [] for group in wording.GROUPS}
    for row, other in wording.with_plain(found.rows):
        groups[wording.group_of(row)].append((row, other))
    numbers: dict[int, list[str]] = {}
    for number, cause in enumerate(found.causes, 1):
        for at in cause.rows:
            numbers.setdefault(id(found.rows[at]), []).append(str(number))
    lines, has_models = [], wording.has_models(found)
    for members in groups.values():
        for at, (row, other) in enumerate(members):
            is_new = bool(found.baseline and row.finding and not row.known)
            if at < _ROWS_PER_GROUP or is_new:
                told = [*["NEW"] * is_new, *["known"] * row.known, *wording.remarks(row, other)]
                told += [f"cause {', '.join(numbers[id(row)])}"] if id(row) in numbers else []
                lines.append(Line(row, wording.label(row, has_models), "; ".join(told)))
    return lines, len(found.rows) - len(lines)


def _cause_entry(found: Sweep, number: int, cause: Cause, has_models: bool) -> tuple[str, str]:
    places = listing([wording.label(found.rows[at], has_models) for at in cause.rows], _NAMED)
    first, last = cause.releases[0], cause.releases[-1]
    releases = first if first == last else f"{count(len(cause.releases), 'release')} from {first} to {last}"
    vague = f". {wording.VAGUE}" if cause.vague and len({found.rows[at].id for at in cause.rows}) > 1 else ""
    return f"{number}. {cause.outcome}: {cause.signature}", f"in {releases}: {places}{vague}"


def _sections(found: Sweep) -> Iterator[Section]:
    has_models = wording.has_models(found)
    causes = [_cause_entry(found, at, cause, has_models) for at, cause in enumerate(found.causes, 1)]
    untested, assumed = dict[str, dict[str, None]](), dict[str, dict[str, None]]()
    for row in found.rows:
        label = wording.label(row, has_models)
        for note in row.notes:
            assumed.setdefault(note, {})[label] = None
        for cell in row.cells.values():
            if not cell.tested:
                untested.setdefault(clipped(cell.message.partition("\n")[0], 420), {})[label] = None
            for note in (*cell.notes, *(cell.message.splitlines() if cell.outcome == "ok" else ())):
                assumed.setdefault(note, {})[label] = None
    yield Section("Causes", causes, 0)
    for heading, places in (("Not tested", untested), ("Assumed or not checked", assumed)):
        entries = [(text, listing(list(labels), _NAMED)) for text, labels in places.items()]
        yield Section(heading, entries[:_ROWS_PER_GROUP], max(0, len(entries) - _ROWS_PER_GROUP))


def _one_line(text: str) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def table(found: Sweep, coloured: bool = False) -> str:
    lines, left_out = _lines(found)
    names = [release.release for release in found.releases]
    is_wide = len(names) <= _WIDE_RELEASES
    heads = names if is_wide else [str(number) for number in range(1, len(names) + 1)]

    def texts(row: Row) -> list[str]:
        return [(wording.cell_text if is_wide else wording.mark)(cell, found.on) for cell in row.cells.values()]

    grid = [["fusion", *heads, "change"], *([line.label, *texts(line.row), line.remarks] for line in lines)]
    grid = [list(map(_one_line, cells)) for cells in grid]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]

    def drawn(cells: Sequence[str], row: Row | None) -> str:
        label, *middle, remarks = (text.ljust(width) for text, width in zip(cells, widths, strict=True))
        if coloured and row:
            pairs = zip(middle, row.cells.values(), strict=True)
            middle = [f"\x1b[{_COLOURS.get(cell.outcome, '1;31')}m{text}\x1b[0m" for text, cell in pairs]
        return "  ".join([label, ("  " if is_wide else " ").join(middle), remarks]).rstrip()

    out = [wording.title(found), ""]
    out += map(drawn, grid, [None, *(line.row for line in lines)]) if lines else []
    out += [f"and {count(left_out, 'more row')}: {_ALL}"] if left_out else []
    if not is_wide:
        numbered = [_one_line(f"{head:>2} {name}") for head, name in zip(heads, names, strict=True)]
        width = max(map(len, numbered))
        out += ["", wording.legend(found.on)]
        out += ["  ".join(one.ljust(width) for one in numbered[at : at + 4]).rstrip() for at in range(0, len(names), 4)]
    for heading, entries, more in _sections(found):
        out += ["", heading] if entries else []
        out += [line for text, places in entries for line in (f"  {_one_line(text)}", f"     {_one_line(places)}")]
        out += [f"  and {more:,} more: {_ALL}"] if more else []
    return "\n".join([*out, "", *map(_one_line, [*_builds(found), *wording.summary(found)])]) + "\n"


def _builds(found: Sweep) -> list[str]:
    return [f"{one.release} is {one.build}." for one in found.releases if one.release != one.build]


def markdown(found: Sweep) -> str:
    def in_table(text: str) -> str:
        return code_span(text).replace("|", "\\|")

    lines, left_out = _lines(found)
    out = [f"## {wording.title(found)}", ""]
    baseline = found.baseline and code_span(found.baseline)
    out += [f"- {line}" for line in wording.summary(found._replace(baseline=baseline))]
    out += [
        f"- {code_span(one.release)} is {code_span(one.build)}." for one in found.releases if one.release != one.build
    ]
    grid = [
        ["fusion", *(in_table(one.release) for one in found.releases), "change"],
        ["---"] * (len(found.releases) + 2),
    ]
    for row, label, remarks in lines:
        texts = ((wording.cell_text(cell, found.on), cell.failed) for cell in row.cells.values())
        grid.append(
            [in_table(label), *(f"**{text}**" if failed else text for text, failed in texts), in_table(remarks)]
        )
    out += ["", *(f"| {' | '.join(cells)} |" for cells in grid)] if lines else []
    out += ["", f"And {count(left_out, 'more row')}: {_ALL}."] if left_out else []
    for heading, entries, more in _sections(found):
        out += ["", f"### {heading}", ""] if entries else []
        out += [f"- {code_span(text)}\n  - {code_span(places)}" for text, places in entries]
        out += [f"- And {more:,} more: {_ALL}."] if more else []
    return "\n".join(out) + "\n"
