import contextlib
import os
from collections.abc import Iterator
from typing import IO

import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.read.source import numbered_lines
from fuseir.report.terminal import Terminal
from fuseir.words import count
from fuseir.workflows.loading import standard_input, stream_fusions
from fuseir.workflows.options import Executing, Selection, located_in, source_name

_RELEASE = "Also report what this release is known to get wrong. Installs nothing."


@contextlib.contextmanager
def _opened(file: str) -> Iterator[IO[bytes]]:
    """The input as a stream that can be read again, to show lines from it."""
    import shutil
    import tempfile

    with contextlib.ExitStack() as stack:
        try:
            stream = standard_input() if file == "-" else stack.enter_context(open(file, "rb"))
        except OSError as failure:
            raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None
        if file == "-" or not os.path.isfile(file):
            kept = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, kept)
            kept.seek(0)
            stream = kept
        yield stream


def _show(stream: IO[bytes], source: str, found: list[Diagnostic]) -> None:
    from fuseir.report.check import shortened, show_findings, statements

    shown, left_out = shortened(found)
    stream.seek(0)
    show_findings(shown, left_out, source, statements(numbered_lines(stream), shown))


def check(
    file: options.File = "-",
    nvfuser: str | None = option("--nvfuser RELEASE", _RELEASE),
    as_json: options.AsJson = False,
    fusion: options.WhichFusion = None,
    segment: options.SegmentNumber = None,
    permute: options.Permutations = None,
    alias: options.Aliases = None,
    *,
    executing: Executing,
) -> None:
    """Find broken IR, outputs that alias by accident and known miscompilations, in every fusion of a file.

    Given a log of passes, it names the first after which the IR is broken or computes something else.

    Example: fuseir check model.log --nvfuser 0.2.6
    """
    from fuseir.report.check import tally
    from fuseir.workflows.check import findings, pass_findings, remarks, selected

    if nvfuser is not None:
        from fuseir.releases.spec import period_of

        period_of(nvfuser)
    said: list[Diagnostic] = []
    with located_in(file), _opened(file) as stream:
        selection = Selection(file, fusion, segment, permutations=permute, aliases=alias, executing=executing)
        try:
            fusions = selected(list(stream_fusions(selection, said, Terminal(), stream)), selection, said)
        except FuseirError:
            Terminal().say(said, source_name(file))
            raise
        found, unreadable = findings(fusions, nvfuser)
        faulty, of_passes = pass_findings(fusions)
        # A pass's fault is the cause of what the later stages show, so it comes first.
        causes = [one for one in of_passes if one.severity == "error"]
        found = [*causes, *found, *of_passes]
        everything = list(dict.fromkeys([*unreadable, *found, *remarks(said)]))
        if unreadable or not as_json:
            _show(stream, source_name(file), unreadable if as_json else everything)
    summary = f"{count(len(fusions), 'fusion')}: {tally(everything) or 'no faults found'}\n"
    summary += "".join(
        f"first faulty pass: {one.fault.pass_name} (fusion {one.fusion})\n" for one in faulty if one.fault.pass_name
    )
    report = {"diagnostics": [one.to_json() for one in everything], "faulty_passes": [one.to_json() for one in faulty]}
    writing.write_report(as_json, report, summary)
    if tally(found) or unreadable:
        raise typer.Exit(1 if tally(found) else 2)
