"""Diagnostics and progress on standard error."""

import contextlib
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from fuseir.diagnostics import Diagnostic
from fuseir.records import Progress
from fuseir.workflows.options import Listener

_CONTROLS = (*range(9), *range(0x0B, 0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_SPELLED_OUT = {code: ascii(chr(code))[1:-1] for code in _CONTROLS}
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36"}
_SHOWN_PER_CODE, _QUIET_PROBES, _QUIET_SECONDS = 10, 25, 30


def plain(text: str) -> str:
    """Text from an input, with nothing left in it that a terminal would act on."""
    return text.translate(_SPELLED_OUT)


def is_coloured(stream: IO[str]) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def format_diagnostic(found: Diagnostic, source: str | None, coloured: bool = False) -> str:
    place = "".join(f"{part}:" for part in (source, found.line if source else None) if part)
    severity = f"\x1b[{_COLOURS[found.severity]}m{found.severity}:\x1b[0m" if coloured else f"{found.severity}:"
    # The code stays on the first line, where a program looks for it.
    first, indent, details = found.message.partition("\n  ")
    return f"{plain(place)} {severity} {plain(f'{first} [{found.code}]{indent}{details}')}".lstrip()


def say(diagnostics: Iterable[Diagnostic], source: str | None = None) -> None:
    """Print each once. After a few with the same code, the rest are only counted."""
    counts: Counter[tuple[str, str]] = Counter()
    coloured = is_coloured(sys.stderr)
    for found in dict.fromkeys(diagnostics):
        counts[found.code, found.severity] += 1
        if counts[found.code, found.severity] <= _SHOWN_PER_CODE:
            print(format_diagnostic(found, source, coloured), file=sys.stderr)
    for (code, severity), count in counts.items():
        if count > _SHOWN_PER_CODE:
            print(f"{severity}: and {count - _SHOWN_PER_CODE:,} more like it [{code}]", file=sys.stderr)


class Terminal(Listener):
    """Shows what a workflow says. A reduction's count is one line that is redrawn, or in a log a line now and then."""

    def __init__(self) -> None:
        self._logged: tuple[int, int] | None = None
        self._drawn = 0
        self._count = ""
        self._due: float | None = None

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.end_line()

    def say(self, diagnostics: Iterable[Diagnostic], source: str | None = None) -> None:
        self.end_line()
        say(diagnostics, source)

    @contextlib.contextmanager
    def reading(self, name: str, size: int | None) -> Iterator[Callable[[int], None] | None]:
        """Give a function to call with each piece's size. A bar appears once reading a file has taken a while."""
        if size is None or not sys.stderr.isatty():
            yield None
            return
        started, done = time.monotonic(), 0
        bar: Any = None

        def advance(piece: int) -> None:
            nonlocal bar, done
            done += piece
            if bar is None and time.monotonic() - started > 0.5:
                from rich.console import Console
                from rich.progress import BarColumn, DownloadColumn, TextColumn
                from rich.progress import Progress as Bar

                columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
                bar = Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
                bar.add_task(plain(name), total=size)
                bar.start()
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        try:
            yield advance
        finally:
            if bar is not None:
                bar.stop()

    def progress(self, event: Progress) -> None:
        line, probes, ops = plain(event.message), event.probes or 0, event.ops
        if event.probes == 0:
            return  # That the work has begun is no news at a terminal.
        if event.passing:
            self._show_passing(line)
        elif ops is None:
            self.end_line()
            # One write, so that the lines of several threads stay whole.
            sys.stderr.write(f"{line}\n")
        elif sys.stderr.isatty():
            self._count = line
            self._draw(line)
        elif self._logged is None or ops != self._logged[0] or probes >= self._logged[1] + _QUIET_PROBES:
            sys.stderr.write(f"{line}\n")
            self._logged = ops, probes
        sys.stderr.flush()

    def _show_passing(self, line: str) -> None:
        """Show how far a step is. The next line replaces it on a terminal, and a log gets it now and then."""
        if sys.stderr.isatty():
            self._draw(f"{self._count}; {line}" if self._count else line)
        elif self._due is None or time.monotonic() >= self._due:
            sys.stderr.write("" if self._due is None else f"{line}\n")
            self._due = time.monotonic() + _QUIET_SECONDS

    def _draw(self, line: str) -> None:
        # A line that wraps can't be drawn over.
        line = line[: shutil.get_terminal_size().columns - 1]
        sys.stderr.write(f"\r{line:<{self._drawn}}")
        self._drawn = len(line)

    def end_line(self) -> None:
        """Leave a reduction's count standing, and take away what only told how far a step was."""
        if self._drawn:
            self._draw(self._count)
            sys.stderr.write("\n" if self._count else "\r")
        self._drawn, self._count, self._due = 0, "", None
