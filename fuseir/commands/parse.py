from collections.abc import Iterable, Iterator
from itertools import chain

import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import Diagnostic
from fuseir.ir import Fusion
from fuseir.report.terminal import Terminal, plain, say
from fuseir.workflows.loading import select, stream_fusions
from fuseir.workflows.options import Selection

_NOT_UNDERSTOOD = ("unread-statement", "unknown-op")


def _render(numbered: Iterable[tuple[int, Fusion]], format: str, said: list[Diagnostic]) -> Iterable[str]:
    fusions = (fusion for _, fusion in numbered)
    if format == "summary":
        from fuseir.report.summary import summary_pieces

        return summary_pieces(numbered)
    if format == "json":
        from fuseir.emit.json import json_pieces

        return json_pieces(fusions, said)
    if format == "dot":
        from fuseir.report.dot import to_dot

        return map(to_dot, fusions)
    from fuseir.emit.text import emit_text

    return (("\n" if at else "") + plain(emit_text(fusion)) for at, fusion in enumerate(fusions))


def parse(
    *,
    format: options.ListingChoice = option("--format", "What to print.", "summary"),
    strict: bool = option("--strict", "Exit 1 on an unread statement or an unknown op.", False),
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    selection: Selection,
) -> None:
    """Show the fusions that a dump, a log or a script holds.

    Example: NVFUSER_DUMP=segmented_fusion python model.py | fuseir parse
    """
    format = "json" if as_json else format
    said: list[Diagnostic] = []
    found: dict[Diagnostic, None] = {}
    fusions: Iterator[tuple[int, Fusion]] = enumerate(stream_fusions(selection, said, Terminal()))
    if selection != Selection(selection.file):
        fusions = iter([(selection.fusion or 0, select([one for _, one in fusions], selection, said).fusion)])
    first = next(fusions)

    def noted() -> Iterator[tuple[int, Fusion]]:
        for index, one in chain([first], fusions):
            found.update(dict.fromkeys(one.diagnostics))
            if format == "ir":
                from fuseir.emit.text import losses

                found.update(dict.fromkeys(losses(one)))
            yield index, one

    writing.write(_render(noted(), format, said), output)
    say([*found, *said], selection.source)
    if any(one.severity == "error" for one in found):
        raise typer.Exit(2)
    if strict and any(one.code in _NOT_UNDERSTOOD for one in found):
        raise typer.Exit(1)
