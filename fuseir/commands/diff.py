import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import errors, loading, options, running, writing
from fuseir.diagnostics import Diagnostic, FuseirError, note
from fuseir.report.terminal import is_coloured, say

if TYPE_CHECKING:
    from fuseir.analysis.diff import Difference
    from fuseir.ir import Fusion

_SIDES = ("a:", "b:")


def _for_each(flag: str, numbers: Sequence[int] | None) -> Sequence[int | None]:
    if numbers and len(numbers) > 2:
        raise FuseirError("bad-usage", f"give {flag} once for both fusions, or twice: first for A, then for B")
    return (numbers[0], numbers[-1]) if numbers else (None, None)


def _facts(texts: Sequence[str] | None, side: int, shared: bool) -> list[str]:
    """`a:` or `b:` in front of a value says which fusion it is about."""
    own = [text for text in texts or () if text[:2].lower() == _SIDES[side]]
    return [text for text in texts or () if shared and text[:2].lower() not in _SIDES] + [text[2:] for text in own]


def _ends(fusions: Sequence["Fusion"], said: list[Diagnostic]) -> tuple[int, int]:
    """The first and the last stage of the log's first compilation."""
    from fuseir.read.context import stages_of

    last = len(stages_of(fusions, 0)) or int(len(fusions) == 2)
    if not last:
        held = "only one fusion" if len(fusions) == 1 else "no second stage of its first fusion"
        raise FuseirError(
            "bad-usage", f"the input holds {held}. Name a second file, or give --fusion twice, or --nvfuser twice"
        )
    message = f"comparing fusions 0 and {last} of {len(fusions):,}; --fusion M --fusion N picks others"
    said.append(note("other-fusions", message))
    return 0, last


def _segments_elsewhere(logs: Sequence[Sequence["Fusion"]]) -> list[Diagnostic]:
    places = [next((at for at, fusion in enumerate(log) if fusion.segments), None) for log in logs]
    message = f"both inputs have segments at a later stage; --fusion {places[0]} --fusion {places[1]} compares those"
    return [] if None in places else [note("not-compared", message)]


def _between_texts(selections: list[options.Selection], alone: bool) -> tuple["Difference", tuple[str, str]]:
    from fuseir.analysis.diff import diff as compare
    from fuseir.ir.graph import is_printed
    from fuseir.workflows.select import choose, first_error

    said: dict[str, list[Diagnostic]] = {selection.file: [] for selection in selections}
    try:
        read = {file: list(loading.stream_fusions(file, said[file])) for file in said}
        first, second = selections
        if alone and first == second:
            if first.fusion is not None or first.segment is not None:
                raise FuseirError("bad-usage", "with one file, give --fusion or --segment twice, with two numbers")
            selections = [first._replace(fusion=at) for at in _ends(read[first.file], said[first.file])]
        sides = []
        for selection in selections:
            with errors.located_in(selection.file):
                sides.append(choose(read[selection.file], selection.fusion, selection.segment is not None, []))
        if all(selection.fusion is None for selection in selections) and not all(side.segments for side in sides):
            said[first.file] += _segments_elsewhere([read[selection.file] for selection in selections])
        fusions, titles = [], []
        for side, selection in enumerate(selections):
            # A script lacks nothing, and its names are not those of the dump.
            shared = is_printed(sides[side]) or not is_printed(sides[1 - side])
            fills, permutations, aliases = (_facts(texts, side, shared) for texts in selection[-3:])
            chosen = selection._replace(
                shapes=_facts(selection.shapes, side, shared), fills=fills, permutations=permutations, aliases=aliases
            )
            fusion, source, _ = loading.select(read[selection.file], chosen, said[selection.file])
            _require_whole(fusion, first_error(fusion), source)
            number = "" if selection.fusion is None else f"fusion {selection.fusion}, "
            part = fusion.stage if selection.segment is None else f"segment {selection.segment}"
            fusions.append(fusion)
            titles.append(f"{source} ({number}{part})")
    finally:
        for file, diagnostics in said.items():
            say(diagnostics, errors.source_name(file))
    return compare(fusions[0], fusions[1], (titles[0], titles[1])), (titles[0], titles[1])


def _require_whole(fusion: "Fusion", failure: Diagnostic | None, source: str) -> None:
    """A statement that was not read could hide a difference."""
    failure = failure or next((found for found in fusion.diagnostics if found.code == "unread-statement"), None)
    if failure is not None:
        raise FuseirError(failure.code, failure.message, failure.line, source)


def _between_releases(
    selection: options.Selection,
    releases: list[str],
    api: options.ApiChoice,
    probing: running.Probing,
) -> tuple["Difference", tuple[str, str]]:
    from fuseir.probe.device import choose_device, require_device
    from fuseir.workflows.diff_releases import diff_printed, printed_by

    device, allowed = choose_device("compile", probing.gpu), probing.limits()
    loaded = loading.load(selection)
    trial = running.trial(loaded, api)
    require_device(device)
    opened = list(map(running.release, releases))
    with errors.located_in(loaded.source):
        return diff_printed([printed_by(release, trial, device, allowed) for release in opened])


def diff(
    *,
    a: Annotated[
        str, typer.Argument(metavar="A", help="A dump, a log, a repro script or fuseir's JSON. `-` is standard input.")
    ] = "-",
    b: Annotated[
        str | None, typer.Argument(metavar="[B]", help="Another. Without it, two stages of A are compared.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list what follows from a change, such as sizes downstream.")
    ] = False,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    fusion: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Which fusion of a log: once for both, or once for each.")
    ] = None,
    segment: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Take one segment: once for both, or once for each.")
    ] = None,
    nvfuser: Annotated[
        list[str] | None,
        typer.Option(metavar="RELEASE|PYTHON", help="Give it twice, to compare what two releases make of A."),
    ] = None,
    api: options.Api = options.ApiChoice.auto,
    probing: running.Probing,
    inputs: options.InputsPath = None,
    shape: options.Shapes = None,
    fill: options.Fills = None,
    permute: options.Permutations = None,
    alias: options.Aliases = None,
) -> None:
    """Compare two fusions by structure, blind to numbering. Exit 0 if they are the same, and 1 if not.

    --fill, --permute, --alias and --shape apply to both dumps, or to one as in --fill b:T3=1.

    Example: fuseir diff model.log --fusion 0 --fusion 2
    """
    from fuseir.report.diff import diff_text

    writing.refuse_to_overwrite(output, a, b, inputs)
    fusions, segments = _for_each("--fusion", fusion), _for_each("--segment", segment)
    selections = [
        options.Selection(file, fusions[side], segments[side], inputs, shape, fill, permute, alias)
        for side, file in enumerate((a, a if b is None else b))
    ]
    if nvfuser:
        if len(nvfuser) != 2 or selections[0] != selections[1] or b is not None:
            raise FuseirError("bad-usage", "to compare releases, name one fusion and give --nvfuser twice")
        difference, titles = _between_releases(selections[0], nvfuser, api, probing)
    elif probing.gpu is not None:
        raise FuseirError("bad-usage", "--gpu goes with --nvfuser")
    else:
        difference, titles = _between_texts(selections, alone=b is None)
    say(difference.diagnostics)
    if as_json:
        writing.write_json({**difference.to_json(), "before": titles[0], "after": titles[1]}, output)
    else:
        writing.write(diff_text(difference, titles, everything, output is None and is_coloured(sys.stdout)), output)
    if not difference.same:
        raise typer.Exit(1)
