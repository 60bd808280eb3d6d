"""Reads one file into its distinct fusions, each ready to be tried, and into what could not be read."""

import contextlib
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from fuseir.analysis.caveats import prepare
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import Diagnostic, FuseirError, first_error
from fuseir.emit.script import emit_script
from fuseir.emit.targets import in_each_target
from fuseir.ir import Const, Fusion, Tensor
from fuseir.ir.graph import is_printed
from fuseir.ops.target import Target
from fuseir.probe.job import script_key
from fuseir.probe.journal import digest
from fuseir.probe.trial import Trial
from fuseir.read.context import compilations, with_context
from fuseir.words import clipped
from fuseir.workflows.loading import NOT_READ, stream_fusions
from fuseir.workflows.mishaps import as_diagnostic
from fuseir.workflows.options import Listener, Selection
from fuseir.workflows.sweep.places import Place

_LONGEST_NOTE = 400
_MEMBER = re.compile(r"lines count on through the archive, and (.*) starts on this one", re.DOTALL)

Keep = Callable[[str, Sized], None]
"""Takes a fusion that can be tried, with its id."""


def places_in(selection: Selection, keep: Keep, listener: Listener) -> list[Place]:
    fusions, said = list[Fusion](), list[Diagnostic]()
    try:
        # One at a time, so that those before a damaged part still count.
        for fusion in stream_fusions(selection, said, listener):
            fusions.append(fusion)
    except Exception as failure:
        if (found := as_diagnostic(failure)).code == "bad-usage":
            raise
        said.append(found)
    places: dict[object, Place] = {}
    lines: dict[object, dict[int | None, None]] = {}
    for place, line in _places(fusions, keep):
        key = place.id or ("scheduled" if place.code == "scheduled" else place.fusion)
        places.setdefault(key, place)
        lines.setdefault(key, {})[line] = None
    lost = (one for one in said if one.severity == "error" or (one.severity == "warning" and one.code in NOT_READ))
    starts = {line for own in lines.values() for line in own} - {None}
    lost = (one for one in lost if one.line not in starts)
    read = [place._replace(lines=sorted(filter(None, lines[key]))) for key, place in places.items()]
    members = [(one.line or 0, named[1]) for one in said if (named := _MEMBER.fullmatch(one.message))]
    return [_in_member(place, members) for place in (*read, *map(_unread, dict.fromkeys(lost)))]


def worded(found: Diagnostic) -> str:
    return f"{clipped(' '.join(found.message.split()), _LONGEST_NOTE)} [{found.code}]"


def _unread(found: Diagnostic) -> Place:
    return Place(lines=[found.line] if found.line else [], code=found.code, problem=worded(found))


def _in_member(place: Place, members: Sequence[tuple[int, str]]) -> Place:
    before = bisect_right(members, place.lines[0], key=lambda member: member[0]) if place.lines else 0
    return (
        place._replace(notes=[f"it is in {members[before - 1][1]} of the archive", *place.notes]) if before else place
    )


def _places(fusions: Sequence[Fusion], keep: Keep) -> Iterator[tuple[Place, int | None]]:
    """A place for each definition and each compilation, with the line at which it starts."""
    defined = [at for at, fusion in enumerate(fusions) if not is_printed(fusion)]
    scripts = [fusions[at] for at in defined]
    by_line: dict[int | None, Place] = {}
    for at in defined:
        by_line[fusions[at].line] = place = _place(at, fusions[at], keep)
        yield place, fusions[at].line
    seen: dict[object, Place | None] = {}
    for stages in _whole_fusions(fusions):
        # The first stage is the nearest to what the user defined.
        at = next((at for at in stages if not first_error(fusions[at].diagnostics)), stages[0])
        own = [fusions[other] for other in stages]
        if (key := tuple(map(_as_printed, own))) not in seen:
            fusion = fusions[at]
            with contextlib.suppress(FuseirError):
                fusion = with_context([*own, *scripts], stages.index(at))
            script = next((one for one in fusion.diagnostics if one.code == "from-script"), None)
            if script is None or not scripts:
                seen[key] = _place(at, fusion, keep)
            else:
                seen[key] = by_line.get(script.line) if script.line else None
        if same := seen[key]:
            yield same, fusions[at].line


def _as_printed(fusion: Fusion) -> object:
    """Equal for the repeats of a dump, which share their ops."""
    return id(fusion.ops), fusion.inputs, fusion.outputs, fusion.examples, fusion.worker, *fusion.layouts.items()


def _whole_fusions(fusions: Sequence[Fusion]) -> Iterator[list[int]]:
    """The stages of each compilation, without the bodies that nvFuser prints of its segments, one by one."""
    latest: dict[str | None, set[object]] = {}
    has_others = any(fusion.stage != "scheduled" for fusion in fusions)
    for stages in compilations(fusions):
        first, last = fusions[stages[0]], fusions[stages[-1]]
        if first.stage == "scheduled" and has_others:
            continue
        # Such a body has no header, and only statements of the last stage before it.
        if last.stage != "math":
            latest[last.worker] = _statements(last)
        elif first.ops and first.worker in latest and _statements(first) <= latest[first.worker]:
            continue
        yield stages


def _statements(fusion: Fusion) -> set[object]:
    def plain(value: Tensor | Const) -> object:
        return (value.name, value.dtype, value.rank) if isinstance(value, Tensor) else value

    made = (op for op in fusion.ops if op.results)
    return {(op.kind, *(plain(x) for x in (op.out, *op.operands) if isinstance(x, Tensor | Const))) for op in made}


def _place(at: int, fusion: Fusion, keep: Keep) -> Place:
    said = [found for found in fusion.diagnostics if found.severity == "warning"]
    place = Place(at, name=fusion.name, gpu=fusion.gpu)
    try:
        if broken := first_error(fusion.diagnostics):
            raise FuseirError.of(broken)
        given = prepare(fusion, said.extend)
        identity = _identity(given)
    except Exception as failure:
        found = as_diagnostic(failure)
        return place._replace(code=found.code, problem=worded(found))
    keep(identity, given)
    return place._replace(id=identity, notes=list(dict.fromkeys(map(worded, said))))


def _identity(given: Sized) -> str:
    """Equal for fusions that give the same jobs, whatever their files call their tensors."""
    trial = Trial(given)

    def script(target: Target) -> str:
        return script_key(emit_script(trial.given, target, calls=trial.calls))

    rejected_by = [given.fusion.api for found in given.fusion.diagnostics if found.code == "other-api"][:1]
    # Where a release has both APIs, a fusion gets the legacy one unless it was written for the other.
    is_direct = given.fusion.api == "direct"
    return digest(in_each_target([Target("direct"), Target("legacy")], script), is_direct, rejected_by)
