"""Where a command's results go."""

import contextlib
import errno
import functools
import json
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, cast

from fuseir.commands.errors import Command
from fuseir.commands.process import discard_output
from fuseir.diagnostics import FuseirError
from fuseir.emit.formats import Request, wrong_ending
from fuseir.emit.formats import write as in_format
from fuseir.files import is_rewritable, refuse_to_overwrite, require_folder, require_writable, write_atomically
from fuseir.ir import Fusion
from fuseir.report.terminal import say
from fuseir.workflows.options import located_in

_MOST_UNREAD_PIECES = 1000


def checking_outputs(command: Command) -> Command:
    """Make a command refuse, before it does any work, a place that it could not write or that it reads from."""

    @functools.wraps(command)
    def run(**options: Any) -> Any:
        for path in (options.get(name) for name in ("output", "save", "report")):
            if path is not None and str(path) != "-":
                refuse_to_overwrite(path, "-", *_sources(options))
                require_writable(path)
        if options.get("save_cuda") is not None:
            require_folder(options["save_cuda"])
        return command(**options)

    return cast(Command, run)


def _sources(options: dict[str, Any]) -> list[str | Path | None]:
    """The files that a command reads, and the programs that it runs."""
    named = [options.get(name) for name in ("file", "a", "b", "inputs")]
    if isinstance(program := options.get("command"), str):
        from fuseir.probe.programs import programs_in

        return [*named, *programs_in(program)]
    return [*named, *(program or ())]


def write(text: str | Iterable[str], path: Path | None = None) -> None:
    """Write to a file, whole or not at all, or to standard output piece by piece.

    If the reader has left, as `head` does, the command goes on to its verdict, unless that is still far off.
    """
    pieces = iter([text] if isinstance(text, str) else text)
    if path is not None and str(path) != "-":
        with contextlib.suppress(BrokenPipeError):
            write_atomically(path, "".join(pieces))
        return
    for piece in pieces:
        if not _is_read(piece):
            discard_output()
            # The input may be endless.
            if next(islice(pieces, _MOST_UNREAD_PIECES, None), None) is not None:
                raise BrokenPipeError
            return


def _is_read(piece: str) -> bool:
    try:
        sys.stdout.write(piece)
        sys.stdout.flush()
    except OSError as failure:
        # Windows reports a closed pipe as EINVAL.
        if failure.errno in (errno.EPIPE, errno.EINVAL):
            return False
        if failure.errno != errno.EBADF:
            raise
        discard_output()
        raise FuseirError("cannot-write", "standard output is closed") from None
    return True


def write_report(as_json: bool, report: Any, text: str, path: Path | None = None) -> None:
    """Write a result in the form that was asked for: for a program, or for a person."""
    write(json.dumps(report, indent=2) + "\n" if as_json else text, path)


def write_fusion(fusion: Fusion, source: str, format: str, path: Path | None, **choices: Any) -> None:
    """Write a fusion in one of the formats. `choices` are the fields of a Request."""
    write(fusion_text(fusion, source, format, path, **choices), path)


def fusion_text(fusion: Fusion, source: str, format: str, path: Path | None, **choices: Any) -> str:
    """The text that `write_fusion` writes."""
    file = path if is_rewritable(path) else None
    say(list(wrong_ending(file, format)), source)
    with located_in(source):
        return in_format(fusion, format, Request(lambda found: say(found, source), path=file, **choices))
