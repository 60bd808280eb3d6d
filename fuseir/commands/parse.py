from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import options, writing
from fuseir.diagnostics import Diagnostic
from fuseir.files import refuse_to_overwrite
from fuseir.report.terminal import Terminal, plain, say
from fuseir.workflows.options import Selection

if TYPE_CHECKING:
    from fuseir.ir import Fusion

_NOT_UNDERSTOOD = ("unread-statement", "unknown-op")


class Format(str, Enum):
    summary = "summary"
    ir = "ir"
    json = "json"
    dot = "dot"


def _render(numbered: Iterable[tuple[int, "Fusion"]], format: Format, said: list[Diagnostic]) -> Iterable[str]:
    fusions = (fusion for _, fusion in numbered)
    if format is Format.summary:
        from fuseir.report.summary import summary_pieces

        return summary_pieces(numbered)
    if format is Format.json:
        from fuseir.emit.json import json_pieces

        return json_pieces(fusions, said)
    if format is Format.dot:
        from fuseir.report.dot import to_dot

        return map(to_dot, fusions)
    from fuseir.emit.text import emit_text

    return (("\n" if at else "") + plain(emit_text(fusion)) for at, fusion in enumerate(fusions))


def parse(
    *,
    format: Annotated[Format, typer.Option(help="What to print.")] = Format.summary,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on an unread statement or an unknown op.")] = False,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    selection: Selection,
) -> None:
    """Show the fusions that a dump, a log or a script holds.

    Example: NVFUSER_DUMP=segmented_fusion python model.py | fuseir parse
    """
    from fuseir.workflows.loading import select, stream_fusions

    refuse_to_overwrite(output, selection.file, selection.inputs)
    format = Format.json if as_json else Format(format)
    said: list[Diagnostic] = []
    found: dict[Diagnostic, None] = {}
    fusions: Iterator[tuple[int, Fusion]] = enumerate(stream_fusions(selection, said, Terminal()))
    if selection != Selection(selection.file):
        fusions = iter([(selection.fusion or 0, select([one for _, one in fusions], selection, said).fusion)])
    first = next(fusions)

    def noted() -> Iterator[tuple[int, "Fusion"]]:
        for index, one in chain([first], fusions):
            found.update(dict.fromkeys(one.diagnostics))
            if format is Format.ir:
                from fuseir.emit.text import losses

                found.update(dict.fromkeys(losses(one)))
            yield index, one

    writing.write(_render(noted(), format, said), output)
    say([*found, *said], selection.source)
    if any(one.severity == "error" for one in found):
        raise typer.Exit(2)
    if strict and any(one.code in _NOT_UNDERSTOOD for one in found):
        raise typer.Exit(1)
