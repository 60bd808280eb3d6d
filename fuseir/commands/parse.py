from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import common
from fuseir.diagnostics import Diagnostic
from fuseir.report.terminal import plain, say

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

    return ("\n" * bool(at) + plain(emit_text(fusion)) for at, fusion in enumerate(fusions))


def parse(
    file: common.File = "-",
    format: Annotated[Format, typer.Option(help="What to print.")] = Format.summary,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on an unread statement or an unknown op.")] = False,
    as_json: common.AsJson = False,
    output: common.OutputPath = None,
    fusion: common.FusionNumber = None,
    segment: common.SegmentNumber = None,
    inputs: common.InputsPath = None,
    shape: common.Shapes = None,
    fill: common.Fills = None,
    permute: common.Permutations = None,
    alias: common.Aliases = None,
) -> None:
    """Show the fusions that a dump, a log or a script holds.

    Example: NVFUSER_DUMP=segmented_fusion python model.py | fuseir parse
    """
    selection = common.Selection(file, fusion, segment, inputs, shape, fill, permute, alias)
    common.refuse_to_overwrite(output, file, inputs)
    format = Format.json if as_json else format
    said: list[Diagnostic] = []
    found: dict[Diagnostic, None] = {}
    fusions: Iterator[tuple[int, Fusion]] = enumerate(common.stream_fusions(file, said))
    if selection != common.Selection(file):
        fusions = iter([(fusion or 0, common.select([one for _, one in fusions], selection, said).fusion)])
    first = next(fusions)

    def noted() -> Iterator[tuple[int, "Fusion"]]:
        for index, one in chain([first], fusions):
            found.update(dict.fromkeys(one.diagnostics))
            if format is Format.ir:
                from fuseir.emit.text import losses

                found.update(dict.fromkeys(losses(one)))
            yield index, one

    common.write(_render(noted(), format, said), output)
    say([*found, *said], common.source_name(file))
    if any(one.severity == "error" for one in found):
        raise typer.Exit(2)
    if strict and any(one.code in _NOT_UNDERSTOOD for one in found):
        raise typer.Exit(1)
