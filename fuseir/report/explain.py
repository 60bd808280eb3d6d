"""An explanation for a person: one screen with the answers, or the parts that were asked for in full."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fuseir.explanations import Carried, Cut, Explanation, SegmentSummary
from fuseir.report.blame import blame_lines
from fuseir.report.diff import short_diff
from fuseir.report.terminal import plain
from fuseir.words import clipped, count, in_bytes, in_prose, listing, sentence
from fuseir.workflows.options import Question
from fuseir.workflows.placement import TO_CHECK_VALUES

SCREEN_LINES = 40
_WIDTH = 120
_LISTED_SEGMENTS, _MESSAGE_LINES = 6, 3
_RUNS_AS = {"kernel": "kernel", "library": "run by torch", "nothing": "no kernel"}


def explanation_text(found: Explanation, question: Question) -> str:
    parts = [_wrapped(_headline(found))]
    if found.blame and question.blame:
        parts += [_wrapped(*blame_lines(found.blame, whole_stack=True)), found.message.strip().splitlines()]
    elif found.blame:
        parts.append(_wrapped(*_failure(found), *blame_lines(found.blame)))
    if question.cuts:
        parts += [_table(found.segments, whole=True), *(_cut(cut, found.lines, whole=True) for cut in found.cuts)]
    if question.passes:
        parts.append(_passes(found, None))
    last = _wrapped(*_limits(found, question))
    if question.is_general:
        room = SCREEN_LINES - sum(len(part) + 1 for part in parts) - len(last)
        parts += _in_short(found, room)
    return "\n\n".join("\n".join(map(plain, part)) for part in (*parts, last) if part) + "\n"


def _wrapped(*lines: str) -> list[str]:
    def pieces(line: str) -> list[str]:
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        return textwrap.wrap(line, _WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)

    return [piece for line in lines for piece in (pieces(line) if len(line) > _WIDTH else [line])]


def _headline(found: Explanation) -> str:
    where = f"on {found.device}, nvFuser {found.nvfuser}" if found.nvfuser else "in the log"
    start = f"{found.outcome} {where}" if found.outcome else where[0].upper() + where[1:]
    if not found.segments:
        return start
    ways = Counter(segment.runs_as for segment in found.segments)
    tally = [count(ways["kernel"], "kernel")]
    tally += [f"{ways['library']:,} run by torch"] if ways["library"] else []
    tally += [f"{ways['nothing']:,} with no kernel"] if ways["nothing"] else []
    return f"{start}: {count(len(found.segments), 'segment')} ({', '.join(tally)})"


def _failure(found: Explanation) -> list[str]:
    if found.outcome == "mismatch":
        return [clipped(line, 2 * _WIDTH) for line in found.message.strip().splitlines()[:_MESSAGE_LINES]]
    return [found.signature] if found.signature else []


def _in_short(found: Explanation, room: int) -> list[list[str]]:
    """As much of the segments, the cuts and the passes as fits so many lines. The passes get a quarter."""
    passes = _passes(found, max(1, room // 4 if found.cuts else room - len(found.segments) - 2))
    room -= len(passes) + 1
    is_listed = len(found.segments) <= min(_LISTED_SEGMENTS, room // 3) and bool(found.stages or not found.segments)
    table = _table(found.segments, whole=False) if is_listed else _wrapped(_schedulers(found.segments))
    return [table, _cuts(found, room - len(table) - 2), passes]


def _schedulers(segments: Sequence[SegmentSummary]) -> str:
    tally = Counter(segment.scheduler for segment in segments).most_common()
    return f"segments: {', '.join(f'{number:,} {scheduler}' for scheduler, number in tally)}"


def total_size(values: Sequence[Carried]) -> str:
    sizes = [value.bytes for value in values if value.bytes is not None]
    return in_bytes(sum(sizes)) if len(sizes) == len(values) else "size unknown"


def _table(segments: Sequence[SegmentSummary], whole: bool) -> list[str]:
    def names(values: Sequence[Carried]) -> str:
        return listing([value.name for value in values if value.type.endswith("]")], 99 if whole else 4) or "nothing"

    rows = [
        (f"segment {at}", one.scheduler, _RUNS_AS[one.runs_as], count(len(one.ops), "op"))
        for at, one in enumerate(segments)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row, one in zip(rows, segments, strict=True):
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([*cells, f"{names(one.inputs)} -> {names(one.outputs)}"]))
        if whole:
            lines.append(
                f"  takes {total_size(one.inputs)}, gives {total_size(one.outputs)}; makes {listing(one.ops, 99)}"
            )
    return _wrapped(*lines)


def _cuts(found: Explanation, room: int) -> list[str]:
    """All the cuts if they fit. If not, the largest of each kind, and then the largest of the rest."""
    texts = {cut: _cut(cut, found.lines, whole=False) for cut in found.cuts}
    if sum(map(len, texts.values())) <= room:
        return [line for text in texts.values() for line in text]
    by_size = sorted(found.cuts, key=lambda cut: -(cut.bytes or 0))
    largest = {_kind(cut): cut for cut in reversed(by_size)}
    kinds = Counter(map(_kind, found.cuts)).most_common()
    lines = _wrapped(f"{count(len(texts), 'cut')}: {', '.join(f'{number:,} {kind}' for kind, number in kinds)}")
    shown = 0
    for cut in dict.fromkeys([*(largest[kind] for kind, _ in kinds), *by_size]):
        if len(lines) + len(texts[cut]) < room:
            lines, shown = [*lines, *texts[cut]], shown + 1
    return [*lines, f"and {len(texts) - shown:,} more, which --cuts lists"] if shown else lines


def _kind(cut: Cut) -> str:
    return cut.reasons[0].kind if cut.reasons else "with no known reason"


def _cut(cut: Cut, source_lines: Mapping[str, int], whole: bool) -> list[str]:
    if cut.tensors:
        crossing = listing([f"{value.name} {value.type}" for value in cut.tensors], 99 if whole else 2)
        lines = [f"cut {cut.producer} -> {cut.consumer}: {crossing}; {total_size(cut.tensors)}"]
    else:
        lines = [f"cut {cut.producer} | {cut.consumer}: no tensor crosses it"]
    reasons = cut.reasons if whole else cut.reasons[:2]
    for reason in reasons:
        lines.append(f"  {sentence(reason.text)}")
        lines += [f'    {reason.scheduler or "nvFuser"}: "{reason.said}"'] if reason.said else []
    named = [value.name for value in cut.tensors] + [name for reason in reasons for name in reason.tensors]
    if places := _places(named, source_lines, 99 if whole else 5):
        lines.append(f"  {places}")
    return _wrapped(*lines, *([] if reasons else ["  No reason was found."]))


def _places(names: Sequence[str], source_lines: Mapping[str, int], most: int) -> str:
    """Such as `In the file, line 13 makes T2 and T4`."""
    by_line: dict[int, list[str]] = {}
    for name in [name for name in dict.fromkeys(names) if name in source_lines][:most]:
        by_line.setdefault(source_lines[name], []).append(name)
    made = [f"line {line} makes {in_prose(by_line[line], most)}" for line in sorted(by_line)]
    return f"In the file, {'; '.join(made)}." if made else ""


def _passes(found: Explanation, room: int | None) -> list[str]:
    """The passes that did something, each with its changes. With `room`, in at most so many lines."""
    if not found.passes:
        return []
    active = [one for one in found.passes if one.changed is not False]
    heading = f"{sum(bool(one.changed) for one in active):,} of {len(found.passes):,} passes changed the fusion"
    idle = (one.difference for one in found.passes if one.changed is False and one.difference and room is None)
    doubts = [sentence(said.message) for one in idle for said in one.diagnostics if said.code == "not-compared"]
    if room is not None and 1 + 2 * len(active) > room:
        return _wrapped(f"{heading}: {listing([one.name for one in active if one.changed], 6)}")
    most = 1 << 30 if room is None else max(1, (room - 1) // max(len(active), 1) - 1)
    lines = [heading]
    for one in active:
        lines.append(f"  {one.name}")
        if one.difference:
            changes = short_diff(one.difference, most)
            lines += [f"    {change if room is None else clipped(change, _WIDTH - 4)}" for change in changes]
        else:
            lines.append("    the IR can't be compared" if one.changed else "    the log lacks the IR before it")
    return [*lines, *dict.fromkeys(doubts)]


def _limits(found: Explanation, question: Question) -> Iterator[str]:
    """What was not checked, and how to learn more."""
    if found.checked == "log":
        has_gaps = any(not cut.reasons or cut.reasons[0].basis == "guess" for cut in found.cuts)
        missing = " The log lacks nvFuser's own reasons." if has_gaps else ""
        missing += "" if found.segments else " The log shows no segments."
        missing += "" if found.passes else " The log shows no passes."
        yield f"Nothing was run.{missing} `--on compile` asks nvFuser."
        if any(cut.bytes is None for cut in found.cuts):
            yield "Sizes need --shape or --inputs."
    elif found.outcome is None:
        yield "nvFuser was stopped before its kernels were compiled, so nothing was checked."
    elif found.outcome == "ok" and found.checked == "values":
        yield " ".join(["Nothing is to blame: the results agree with torch.", *found.message.splitlines()])
    elif found.outcome == "ok":
        how = f": {TO_CHECK_VALUES}" if "compile-only" in (found.device or "") else ""
        yield f"Nothing failed. The values were not checked{how}."
    if question.is_general:
        details = {"--blame": found.blame, "--cuts": found.cuts, "--passes": any(one.changed for one in found.passes)}
        names = "Tensors have nvFuser's names. " if found.nvfuser and found.stages else ""
        if flags := [flag for flag, has_more in details.items() if has_more]:
            yield f"{names}For the detail, add {' or '.join(flags)}."
