"""Compares two fusions, two stages of one log, or what two releases make of one fusion."""

from collections.abc import Sequence

from fuseir.analysis.diff import diff as compare
from fuseir.analysis.passes.differences import Staged, diff_stages
from fuseir.changes import Difference
from fuseir.diagnostics import Diagnostic, FuseirError, first_error, note
from fuseir.ir import Fusion
from fuseir.ir.graph import is_printed
from fuseir.read.context import compilations, stages_of
from fuseir.records import Progress
from fuseir.workflows.loading import load, select, stream_fusions
from fuseir.workflows.options import Listener, Probing, Selection, located_in, open_release, source_name
from fuseir.workflows.placement import as_asked, device_of, is_cpu
from fuseir.workflows.select import choose, position

_SIDES = ("a:", "b:")


def diff(
    a: Selection, b: Selection | None, probing: Probing, listener: Listener, nvfuser: Sequence[str] | None = None
) -> Difference:
    """Compare `a` with `b`. With no `b`, compare two of its stages, or what the two releases `nvfuser` make of it."""
    listener.progress(Progress("comparing", probes=0))
    if nvfuser:
        if len(nvfuser) != 2 or b is not None:
            raise FuseirError("bad-usage", "to compare releases, name one fusion and give --nvfuser twice")
        difference = _between_releases(a, nvfuser, probing, listener)
    elif probing.gpu is not None or probing.on is not None or probing.sanitize:
        flag = "--gpu" if probing.gpu is not None else "--sanitize" if probing.sanitize else "--on"
        raise FuseirError("bad-usage", f"{flag} goes with --nvfuser")
    else:
        difference = _between_texts(a, b, listener)
    listener.say(difference.diagnostics)
    return difference


def _between_releases(selection: Selection, names: Sequence[str], probing: Probing, listener: Listener) -> Difference:
    from fuseir.probe.service import Probes
    from fuseir.workflows.coverage import can_compare
    from fuseir.workflows.diff_releases import diff_releases
    from fuseir.workflows.replay import as_filed
    from fuseir.workflows.room import require_room

    probing = probing._replace(on=as_asked(probing).on or "compile")
    limits, trial = probing.limits(), (loaded := load(selection, listener)).trial(probing.api, listener)
    device = device_of(as_filed(probing, loaded.fusion, loaded.source, listener, release=False))
    if is_cpu(device):
        with located_in(selection.file):
            require_room(trial.given, probing)
    with Probes(probing.executor, notify=listener.notify, progress=listener.in_passing) as probes:
        probes.require(device)
        releases = [open_release(name, listener, probes) for name in names]
        compare = device.has_values and can_compare(trial, limits, loaded.source, listener)
        with located_in(selection.file):
            return diff_releases(trial, releases, device, limits, probes, compare)


def _between_texts(a: Selection, b: Selection | None, listener: Listener) -> Difference:
    selections = [a, b or a]
    files = {one.file: one._replace(shapes=_facts(one.shapes, side, True)) for side, one in enumerate(selections)}
    if b is not None and a.file == b.file and a.fusion != b.fusion:
        # One run of a script must give both fusions.
        files[a.file] = files[a.file]._replace(fusion=None)
    said: dict[str, list[Diagnostic]] = {file: [] for file in files}
    try:
        read = {file: list(stream_fusions(selection, said[file], listener)) for file, selection in files.items()}
        if b is None:
            if a.fusion is not None or a.segment is not None:
                raise FuseirError(
                    "bad-usage", "with one file, give --fusion or --segment twice, with two numbers or names"
                )
            selections = [a._replace(fusion=at) for at in _ends(read[a.file], said[a.file])]
        sides = []
        for selection in selections:
            with located_in(selection.file):
                sides.append(choose(read[selection.file], selection.fusion, selection.segment is not None, []))
        if all(selection.fusion is None for selection in selections) and not all(side.segments for side in sides):
            said[a.file] += _segments_elsewhere([read[selection.file] for selection in selections])
        fusions, titles = [], []
        for side, selection in enumerate(selections):
            # A script lacks nothing, and its names are not those of the dump.
            shared = is_printed(sides[side]) or not is_printed(sides[1 - side])
            chosen = selection._replace(
                shapes=_facts(selection.shapes, side, shared),
                fills=_facts(selection.fills, side, shared),
                permutations=_facts(selection.permutations, side, shared),
                aliases=_facts(selection.aliases, side, shared),
            )
            fusion, source, _ = select(read[selection.file], chosen, said[selection.file])
            # A statement that was not read could hide a difference.
            unread = (found for found in fusion.diagnostics if found.code == "unread-statement")
            if failure := first_error(fusion.diagnostics) or next(unread, None):
                raise FuseirError.of(failure, source)
            number = "" if selection.fusion is None else f"fusion {selection.fusion}, "
            part = fusion.stage if selection.segment is None else f"segment {selection.segment}"
            fusions.append(fusion)
            titles.append(f"{source} ({number}{part})")
    finally:
        for file, diagnostics in said.items():
            listener.say(diagnostics, source_name(file))
    names = titles[0], titles[1]
    if any(selection.segment is not None for selection in selections):
        return compare(fusions[0], fusions[1], names)
    logs = [read[selection.file] for selection in selections]
    first, second = (
        _among_stages(log, position(log, selection.fusion, False, []), fusion)
        for log, selection, fusion in zip(logs, selections, fusions, strict=True)
    )
    return diff_stages(first, second, names)


def _among_stages(log: Sequence[Fusion], at: int, fusion: Fusion) -> Staged:
    places = next((places for places in compilations(log) if at in places), [at])
    return Staged(fusion, [log[place] for place in places], places.index(at))


def _facts(texts: Sequence[str] | None, side: int, shared: bool) -> list[str]:
    """The values of an option that are for one side. `a:` or `b:` in front of a value says which fusion it is about."""
    own = [text for text in texts or () if text[:2].lower() == _SIDES[side]]
    return [text for text in texts or () if shared and text[:2].lower() not in _SIDES] + [text[2:] for text in own]


def _ends(fusions: Sequence[Fusion], said: list[Diagnostic]) -> tuple[int, int]:
    """The first and the last stage of the log's first compilation."""
    last = len(stages_of(fusions, 0)) or int(len(fusions) == 2)
    if not last:
        held = "only one fusion" if len(fusions) == 1 else "no second stage of its first fusion"
        raise FuseirError(
            "bad-usage", f"the input holds {held}. Name a second file, or give --fusion twice, or --nvfuser twice"
        )
    message = f"comparing fusions 0 and {last} of {len(fusions):,}; --fusion M --fusion N picks others"
    said.append(note("other-fusions", message))
    return 0, last


def _segments_elsewhere(logs: Sequence[Sequence[Fusion]]) -> list[Diagnostic]:
    places = [next((at for at, fusion in enumerate(log) if fusion.segments), None) for log in logs]
    message = f"both inputs have segments at a later stage; --fusion {places[0]} --fusion {places[1]} compares those"
    return [] if None in places else [note("not-compared", message)]
