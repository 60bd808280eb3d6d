"""Findings on standard error, each with the source lines that it is about."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fuseir.diagnostics import Diagnostic
from fuseir.report.terminal import format_diagnostic, is_coloured, plain
from fuseir.words import count

_SHOWN_PER_CODE, _LONGEST_STATEMENT, _WIDTH = 20, 4, 200
_CONTINUATION = re.compile(r"\s+(?:= |, |[-+*/%<>&|^=!]{1,2} )")


def shortened(diagnostics: Iterable[Diagnostic]) -> tuple[list[Diagnostic], Counter[str]]:
    """Pick the findings to show, and count those of each code that are left out."""
    counts: Counter[tuple[str, str]] = Counter()
    shown = []
    left_out: Counter[str] = Counter()
    for found in diagnostics:
        counts[found.code, found.severity] += 1
        if counts[found.code, found.severity] <= (3 if found.severity == "note" else _SHOWN_PER_CODE):
            shown.append(found)
        else:
            left_out[found.code] += 1
    return shown, left_out


def _lines_of(found: Diagnostic) -> list[int]:
    return [] if found.severity == "note" else sorted({*filter(None, [found.line]), *found.related[:4]})


def statements(lines: Iterable[tuple[int, str]], diagnostics: Iterable[Diagnostic]) -> dict[int, list[str]]:
    """The text of the statement that starts on each line involved. Reads no further than the last of them."""
    wanted = {line for found in diagnostics for line in _lines_of(found)}
    last = max(wanted, default=0)
    found: dict[int, list[str]] = {}
    current: list[str] = []
    for number, line in lines if wanted else ():
        if number in wanted:
            current = found[number] = [line]
        elif 0 < len(current) < _LONGEST_STATEMENT and _CONTINUATION.match(line):
            current.append(line)
        elif number > last:
            break
        else:
            current = []
    return found


def show_findings(
    shown: Sequence[Diagnostic], left_out: Mapping[str, int], source: str | None, text: Mapping[int, list[str]]
) -> None:
    coloured = is_coloured(sys.stderr)
    for found in shown:
        print(format_diagnostic(found, source, coloured), file=sys.stderr)
        for start in _lines_of(found):
            for number, line in enumerate(text.get(start, ()), start):
                clipped = line.rstrip() if len(line) <= _WIDTH else f"{line[:_WIDTH]}..."
                print(f"{'>' if start == found.line else ' '}{number:>5} | {plain(clipped)}", file=sys.stderr)
    for code, more in left_out.items():
        print(f"note: and {more:,} more like it; --json lists them all [{code}]", file=sys.stderr)


def tally(diagnostics: Iterable[Diagnostic]) -> str:
    """Count the errors and warnings, as in `2 errors, 1 warning`. Empty if there are neither."""
    counts = Counter(found.severity for found in diagnostics)
    return ", ".join(count(counts[kind], kind) for kind in ("error", "warning") if counts[kind])
