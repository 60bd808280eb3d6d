"""What all the forms of a sweep's report say of its rows, as plain text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fuseir.sweeps import TITLE, Cell, Row, Sweep
from fuseir.words import count
from fuseir.workflows.speed import usual

GROUPS = {
    "broke": "broke",
    "fails": "failing",
    "slower": "slower",
    "fixed": "fixed",
    "between": "failing in between",
    "kernels": "with other kernels",
    "untested": "not tested",
    "same": "ok with no change seen",
}
"""Each row is in one, the first that fits it."""
VAGUE = "It names no check, so it may stand for several bugs: `fuseir reduce` or `explain --blame` tells them apart."


def group_of(row: Row) -> str:
    if row.last.failed:
        return "broke" if row.change == "broke" else "fails"
    if "slower" in (*row.changes, *row.setting_changes):
        return "slower"
    if row.change == "fixed":
        return "fixed"
    if not row.last.tested:
        return "untested"
    if any(cell.failed for cell in row.cells.values()):
        return "between"
    return "kernels" if row.changes or row.steps or row.setting_changes else "same"


def title(found: Sweep) -> str:
    files, releases = count(len({row.file for row in found.rows}), "file"), count(len(found.releases), "release")
    return f"{TITLE}: {count(found.fusions, 'fusion')} from {files} in {releases}"


def summary(found: Sweep) -> list[str]:
    """The counts, what was checked, and the verdict."""
    sizes = Counter(map(group_of, found.rows))
    words = {**GROUPS, "same": "ok"} if len(found.releases) == 1 else GROUPS
    counts = ", ".join(f"{sizes[group]:,} {words[group]}" for group in GROUPS if sizes[group])
    lines = [f"{count(len(found.rows), 'row')}{f': {counts}' if counts else ''}.", _checked(found)]
    if any("--fill" in note or "--shape" in note for row in found.rows for note in row.notes):
        lines.append("To give a dump's sizes or fills, sweep the script that `fuseir emit` writes with them.")
    if found.skipped:
        lines.append(f"Skipped as no input: {count(len(found.skipped), 'path')}, which --json lists.")
    findings, known = len(found.findings), sum(row.known for row in found.rows)
    if found.baseline is None:
        return [*lines, f"{count(findings, 'finding')}."]
    return [*lines, f"{count(findings, 'new finding')}, and {known:,} that {found.baseline} has too."]


def _checked(found: Sweep) -> str:
    cells = [cell for row in found.rows for cell in row.cells.values() if cell.tested]
    devices = ", ".join(dict.fromkeys(cell.device for cell in cells))
    if not cells:
        return "Nothing was run."
    if found.on == "compile":
        return f"On {devices}: shapes and dtypes were checked, and no values. `--on cpu` checks those."
    unchecked = sum(cell.outcome == "ok" and not cell.compared for cell in cells)
    rest = f", except in {count(unchecked, 'cell')} marked `unchecked`" if unchecked else ""
    return f"On {devices}: values were compared with torch{rest}."


def label(row: Row, sweep_has_models: bool) -> str:
    """Where a row is from, and its setting."""
    place = f"{row.file}:{row.lines[0]}" if row.lines else row.file
    number = f"#{row.fusion}" if row.fusion else ""
    return " ".join(filter(None, [place, number, row.gpu if sweep_has_models else "", row.options]))


def has_models(found: Sweep) -> bool:
    return len({row.gpu for row in found.rows}) > 1


def cell_text(cell: Cell, on: str) -> str:
    """The outcome, with the number of segments of one that passed."""
    if cell.outcome != "ok":
        return cell.outcome
    time = f" {usual(cell.microseconds):,.1f} µs" if cell.microseconds else ""
    unchecked = " unchecked" if on != "compile" and not cell.compared else ""
    return f"ok{f' {len(cell.segments)}' if cell.segments else ''}{time}{unchecked}"


def mark(cell: Cell, on: str) -> str:
    """The shortest form, for a grid of many releases."""
    if cell.outcome != "ok":
        return cell.outcome[0].upper() if cell.tested else "-"
    return f"{len(cell.segments)}{'?' if on != 'compile' and not cell.compared else ''}"


def legend(on: str) -> str:
    marks = "A number is ok, with so many segments. E error, C crash, T timeout, M mismatch, - unavailable"
    return f"{marks}." if on == "compile" else f"{marks}, ? values unchecked."


def _told(change: str, before: Cell, after: Cell) -> str:
    if change == "slower":
        return f"slower, {usual(before.microseconds):,.1f} to {usual(after.microseconds):,.1f} µs"
    return {
        "segments": f"segments {len(before.segments)} to {len(after.segments)}",
        "schedulers": f"{'+'.join(before.segments)} to {'+'.join(after.segments)}",
        "registers": f"registers {before.registers} to {after.registers}",
        "spills": f"spills {before.spills} to {after.spills} bytes",
        "cause": "fails for another cause",
    }.get(change, change)


def differences(changes: Sequence[str], before: Cell, after: Cell) -> list[str]:
    return [_told(change, before, after) for change in changes]


def with_plain(rows: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
    """Each row, with that of the same fusion under the first GPU model and no options."""
    plain: dict[str | None, Row] = {}
    for row in rows:
        yield row, plain.setdefault(row.id, row)


def remarks(row: Row, plain: Row) -> list[str]:
    """What changed in a row."""
    told = differences(row.changes, row.first, row.last)
    steps = [step for step in row.steps if {"broke", "fixed"} & set(step.changes)]
    if steps and (len(steps) > 1 or len(row.cells) > 2):
        told = [text for text in told if text not in ("broke", "fixed")]
        told += [f"{step.changes[0]} in {step.after}" for step in steps]
    elif not told and row.steps:
        told.append("changed in between")
    if row.setting_changes:
        told.append(f"by this setting: {', '.join(differences(row.setting_changes, plain.last, row.last))}")
    if row.finding == "untested":
        told.append("the baseline tested it")
    return told
