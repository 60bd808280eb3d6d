"""Gathers what a page shows: each compilation's stages, with their changes, findings, reasons and blame."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fuseir.analysis.check.checker import check
from fuseir.analysis.passes import layouts_at, step
from fuseir.analysis.passes.stages import damage, pass_of
from fuseir.changes import Difference
from fuseir.diagnostics import Diagnostic, FuseirError, unavailable, warning
from fuseir.explanations import Blame, Explanation
from fuseir.ir import Domains, Fusion
from fuseir.ir.graph import defined, is_printed, is_repeat, without_lines
from fuseir.read.context import with_context
from fuseir.read.source import numbered_lines
from fuseir.records import Progress
from fuseir.workflows.explain import Transcript, explain, transcript_of
from fuseir.workflows.loading import numbered
from fuseir.workflows.options import Listener, Probing, Selection
from fuseir.workflows.placement import as_asked
from fuseir.workflows.select import choose

_MOST_FUSIONS = 200


class Stage(NamedTuple):
    """One fusion of the page."""

    number: int | None
    """Its position in the file, or among the stages of a run. None for the fusion that was run."""
    fusion: Fusion
    findings: Sequence[Diagnostic] = ()
    changed: bool | None = None
    """Whether it differs from the stage before it. None where that is not known."""
    difference: Difference | None = None
    layouts: Mapping[str, Domains] = {}
    """The allocation domains and contiguity that hold here, if only another stage prints them."""


class Compilation(NamedTuple):
    stages: Sequence[Stage]
    repeats: int = 1
    explanation: Explanation | None = None
    blamed: int | None = None
    """The position of the stage in which to show the blame."""
    remarks: Sequence[Diagnostic] = ()
    """What was assumed or left out in explaining it."""


class Viewing(NamedTuple):
    compilations: Sequence[Compilation]
    chosen: int | None = None
    """The number of the stage that the user picked."""
    script: Mapping[int, str] = {}
    """The lines of a script, by number."""
    unread: Sequence[Diagnostic] = ()
    """What reading the stages brought up."""
    failure: FuseirError | None = None
    """Why nvFuser was not run, though that was asked for."""
    is_partial: bool = False
    """Some fusions found no room."""


class _Noting(Listener):
    """Keeps what it passes on, since a page is read without the terminal that it was made in."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.said: list[Diagnostic] = []

    def say(self, diagnostics: Iterable[Diagnostic], source: str | None = None) -> None:
        self._listener.say(new := list(diagnostics), source)
        self.said += new

    def progress(self, event: Progress) -> None:
        self._listener.progress(event)


def view(selection: Selection, probing: Probing, listener: Listener, jobs: int = 1) -> Viewing:
    """What the file holds, or what nvFuser makes of one fusion in it if an option asks for nvFuser."""
    probing = as_asked(probing)
    probing.limits()
    wants_run = any(option is not None for option in (probing.on, probing.nvfuser, probing.gpu))
    said: list[Diagnostic] = []
    try:
        with transcript_of(selection, said, listener) as transcript:
            if not transcript.fusions:
                raise FuseirError("no-dump", "the text has no fusion to draw. `fuseir explain` says what it shows")
            if wants_run:
                whole = choose(transcript.fusions, selection.fusion, selection.segment is not None, said)
                # The run says for itself what there is to say of the user's facts.
                _, source = numbered([whole], selection._replace(fusion=None), [])
            else:
                found = _of_file(transcript, selection, said)
                said += found.unread
    finally:
        listener.say(said, selection.source)
    if wants_run:
        found = _of_run(source, selection._replace(content=whole, fusion=None), probing, listener, jobs)
    return found._replace(script=_script_lines(selection.file, found.compilations))


def _of_file(transcript: Transcript, selection: Selection, said: list[Diagnostic]) -> Viewing:
    fusions, chosen = transcript.fusions, None
    scripts = ([at] for at, fusion in enumerate(fusions) if not is_printed(fusion))
    groups = sorted([*transcript.compilations, *scripts])
    if selection.is_whole_file:
        shown = _distinct(transcript, groups, said)
    else:
        chosen, picked = numbered(fusions, selection, said)
        if selection.segment is None:
            places = next(places for places in groups if chosen in places)
            whole = _logged(transcript, places, said, selection)
            stages, at = list(whole.stages), places.index(chosen)
            stages[at] = stages[at]._replace(fusion=picked, findings=_findings(picked))
            shown = [whole._replace(stages=stages)]
        else:
            shown = [Compilation([Stage(chosen, picked, _findings(picked))])]
    stages = [stage for one in shown for stage in one.stages if chosen in (None, stage.number)]
    unread = [found for stage in stages for found in stage.fusion.diagnostics]
    return Viewing(shown, chosen, unread=unread, is_partial=any(one.code == "stages-left-out" for one in said))


def _distinct(transcript: Transcript, groups: Sequence[list[int]], said: list[Diagnostic]) -> list[Compilation]:
    """Each compilation once, as far as a page has room. A worker's last one is always looked at, for its failure."""
    fusions = transcript.fusions

    def body(at: int) -> object:
        return (id(fusions[at].ops), id(fusions[at].segments)) if fusions[at].ops else at  # Repeats share their ops.

    repeats: dict[object, list[list[int]]] = {}
    for places in groups:
        repeats.setdefault(tuple((body(at), fusions[at].stage) for at in places), []).append(places)
    ends = set({fusions[places[0]].worker: places[0] for places in transcript.compilations}.values())
    shown: list[Compilation] = []
    bodies: set[object] = set()
    for alike in repeats.values():
        bodies.update(map(body, alike[0]))
        one = _logged(transcript, alike[0], said) if len(bodies) <= _MOST_FUSIONS or not shown else None
        for places in (places for places in alike[bool(one) :] if places[0] in ends):
            if (one is None or one.blamed is None) and (last := _logged(transcript, places, said)).blamed is not None:
                one = last
        shown += [one._replace(repeats=len(alike))] if one else []
    if len(shown) < len(repeats):
        drawn = len({body(stage.number or 0) for one in shown for stage in one.stages})
        message = f"the page shows {drawn} of {len(bodies):,} distinct fusions; --fusion N picks another"
        said.append(warning("stages-left-out", message))
    return shown


def _logged(
    transcript: Transcript, places: Sequence[int], said: list[Diagnostic], selection: Selection | None = None
) -> Compilation:
    first = transcript.fusions[places[0]]
    if not is_printed(first):
        return Compilation([Stage(places[0], first, _findings(first))])
    try:
        found = transcript.explanation(places, selection, [], values=False)
        return _compilation(_stages(places, found), found)
    except Exception as failure:  # The graphs are worth having, whatever went wrong.
        why = failure.diagnostic.message if isinstance(failure, FuseirError) else repr(failure)
        said.append(warning("not-explained", f"the page lacks this fusion's reasons and blame: {why}", first.line))
        fusions = (with_context(transcript.fusions, at) for at in places)
        stages = [Stage(at, fusion, _findings(fusion)) for at, fusion in zip(places, fusions, strict=True)]
        return Compilation(stages, remarks=said[-1:])


def _of_run(source: Fusion, selection: Selection, probing: Probing, listener: Listener, jobs: int) -> Viewing:
    own = Stage(None, source, _findings(source))
    heard = _Noting(listener)
    try:
        found = explain(selection, probing, heard, jobs=jobs)
        if found.outcome == "unavailable":
            raise unavailable(found.diagnostics, found.message)
    except FuseirError as failure:
        return Viewing([Compilation([own])], failure=failure)
    fusions: list[Fusion] = []
    for earlier, fusion in zip((None, *found.stages), found.stages, strict=False):
        if earlier is not None and is_repeat(earlier, fusion):
            fusions.append(fusions[-1]._replace(stage=fusion.stage))
        else:
            fusions.append(_at_lines_of(source, fusion, found.lines))
    compilation = _compilation([own, *_stages(range(len(fusions)), found._replace(stages=tuple(fusions)))], found)
    return Viewing([compilation._replace(remarks=list(dict.fromkeys(heard.said)))])


def _at_lines_of(source: Fusion, stage: Fusion, lines: Mapping[str, int]) -> Fusion:
    """A stage of a run with the lines of the user's file, in place of those of a log that nobody sees."""
    inputs = zip(stage.inputs, source.inputs, strict=True) if len(stage.inputs) == len(source.inputs) else ()
    return without_lines(stage)._replace(
        ops=tuple(op._replace(line=lines.get(op.out.name)) for op in stage.ops),
        input_lines={x.name: source.input_lines[y.name] for x, y in inputs if y.name in source.input_lines},
        diagnostics=tuple(
            found._replace(line=None, related=()) for found in stage.diagnostics if found.code != "from-script"
        ),
    )


def _findings(fusion: Fusion) -> list[Diagnostic]:
    return list(dict.fromkeys([*check(fusion), *fusion.diagnostics]))


def _stages(numbers: Sequence[int], found: Explanation) -> list[Stage]:
    fusions, passes = found.stages, {one.stage: one for one in found.passes}
    stages: list[Stage] = []
    for at, (number, fusion) in enumerate(zip(numbers, fusions, strict=True)):
        findings = stages[-1].findings if at and is_repeat(fusions[at - 1], fusion) else _findings(fusion)
        if at in passes:
            changed, difference = passes[at].changed, passes[at].difference
        else:
            changed, difference = _step(fusions, at)
        layouts = {} if fusion.domains else layouts_at(fusions, at)
        stages.append(Stage(number, fusion, findings, changed, difference, layouts))
    return stages


def _step(fusions: Sequence[Fusion], at: int) -> tuple[bool | None, Difference | None]:
    """What changed on the way to a stage. Its segments are no change."""
    if not at or damage(fusions[at - 1]) or damage(fusions[at]):
        return None, None
    difference = step(fusions, at)
    return difference and not difference.same, difference


def _compilation(stages: Sequence[Stage], found: Explanation) -> Compilation:
    return Compilation(stages, explanation=found, blamed=_blamed(stages, found.blame) if found.blame else None)


def _blamed(stages: Sequence[Stage], blame: Blame) -> int:
    """The stage that is at fault, or the last that was printed before the failure."""
    if blame.stage == "define":
        return 0
    places, last = range(len(stages)), len(stages) - 1
    if blame.stage == "concretize":
        return next((at for at in places if stages[at].fusion.stage == "concretized"), last)
    # A pass may run several times.
    runs = [at for at in places if blame.pass_name and pass_of(stages[at].fusion) == blame.pass_name]
    runs = [at for at in runs if stages[at].changed is not False]
    if blame.tensor is None:
        return runs[0] if runs and not pass_of(stages[last].fusion) else last
    holding = (at for at in runs if any(value.name == blame.tensor for value in defined(stages[at].fusion)))
    return next(holding, runs[0] if runs else last)


def _script_lines(file: str, compilations: Sequence[Compilation]) -> dict[int, str]:
    """The line of each input and op of a script, unless it came through a pipe, which cannot be read again."""
    scripts = [stage.fusion for one in compilations for stage in one.stages if stage.fusion.stage == "script"]
    wanted = {line for script in scripts for line in (*script.input_lines.values(), *(op.line for op in script.ops))}
    if not wanted or file == "-" or not os.path.isfile(file):
        return {}
    with open(file, "rb") as stream:
        return {number: line for number, line in numbered_lines(stream) if number in wanted}
