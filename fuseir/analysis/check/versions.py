"""Fusions that some nvFuser releases get wrong without a word, and a guard for scripts against those releases."""

from collections.abc import Callable, Iterator
from datetime import date
from typing import Literal, NamedTuple

from fuseir.analysis.check.races import find_races
from fuseir.analysis.check.repeats import find_repeats
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.check.suspects import suspicions
from fuseir.diagnostics import Diagnostic, warning
from fuseir.releases.versions import Affected, commit_of, version_key


class Place(NamedTuple):
    value: str
    target: str | None = None
    """The input that it is written into."""


class Change(NamedTuple):
    source: str
    """The pull request."""
    day: date
    version: str
    """The version that nvFuser's main branch had then. It has builds on both sides of the change."""
    commits: str = ""
    """The commits of that version from a fix on. A build's version ends in its commit, and gives no date."""


class Miscompilation(NamedTuple):
    code: str
    effect: str
    """What goes wrong, with `{value}` in it, and `{target}` for a write."""
    pattern: Callable[[Storage], Iterator[Place]]
    change: Change
    """The fix, or else what began it."""
    unfixed_in: str | None = None
    """The last version known to have it, if there is no fix."""
    workaround: str = ""


def _copies(storage: Storage) -> Iterator[Place]:
    """Find writes of a view of an input or of an output, which alias analysis took to need no kernel."""
    views_output: set[str] = set()
    for view, source in storage.viewed.items():
        if source in storage.outputs or source in views_output:
            views_output.add(view)
    for _, value, target in storage.writes():
        if storage.base(value.name) in storage.inputs or value.name in views_output:
            yield Place(value.name, target)


def _returned_after_written(storage: Storage) -> Iterator[Place]:
    first_listed = {output.value.name: at for at, output in reversed(list(enumerate(storage.fusion.outputs)))}
    returned = {value.name for _, value in storage.returns()}
    for at, value, target in storage.writes():
        if value.name in returned and first_listed[value.name] == at:
            yield Place(value.name, target)


def _broadcast_races(storage: Storage) -> Iterator[Place]:
    written = (storage.fusion.outputs[race.output] for race in find_races(storage) if race.is_broadcast)
    return (Place(output.value.name, output.into) for output in written)


def _misordered_repeats(storage: Storage) -> Iterator[Place]:
    return (Place(one.op.out.name) for one in find_repeats(storage.fusion, storage.ops) if one.interleaves)


_FROM_2638 = "e1a3019 1fd17d2 e4b6bc6 2c3c08f 7bb122a 59a951f b62292b 812a8c8"
_FROM_2566 = (
    "612b6d7 07f1336 83e6de8 792ce0b 7ca5441 0543775 e9413ec e981a7b 8342c6e 77e0317 2e293a3 ab79e81 7faa6f5 8eefba0 "
    "8f974c8 900706b 4cdfdbb dd5145b 3c97a08 fd72b5d f11429d 647f250 5bf6e44 1c80008 c7dfa25 8ad4574 971f1f1 0cc22b9 "
    f"98de776 db278f2 596a6f3 41188bc 9762f4d 8720407 15bdf9f 2ea35db f80bdf4 3e4b24c a24a983 de48817 {_FROM_2638}"
)

MISCOMPILATIONS = (
    Miscompilation(
        "version-lost-copy",
        "the copy of {value} into {target} does nothing",
        _copies,
        Change("NVIDIA/Fuser#2638", date(2024, 7, 19), "0.2.7", _FROM_2638),
    ),
    Miscompilation(
        "version-lost-output",
        "{value} is written into {target} but missing from the outputs",
        _returned_after_written,
        Change("NVIDIA/Fuser#2566", date(2024, 7, 15), "0.2.7", _FROM_2566),
    ),
    Miscompilation(
        "version-broadcast-race",
        "{value} is written into {target} by the kernel that broadcasts the old {target}",
        _broadcast_races,
        Change("NVIDIA/Fuser#2999", date(2024, 10, 28), "0.2.21", "f097e58 0d169fe fcd5c78 b2d8b31 f6975f3 81d1667"),
    ),
    Miscompilation(
        "version-repeat-order",
        "the repeat that makes {value} gives a b a b in place of a a b b",
        _misordered_repeats,
        Change("NVIDIA/Fuser#4338", date(2025, 5, 2), "0.2.27"),
        unfixed_in="0.2.36",
        workaround="a `set` after the reshape avoids it",
    ),
)


def affects(bug: Miscompilation, release: str) -> Literal["yes", "maybe", "no"]:
    """Whether a release has a bug. A bare version, or a build from the day of the change, may fall on either side."""
    from fuseir.releases.spec import period_of

    (version, first, last), change = period_of(release), bug.change
    if bug.unfixed_in and version_key(version) > version_key(bug.unfixed_in):
        return "maybe"
    if version != change.version:
        is_after = version_key(version) > version_key(change.version)
    elif first > change.day or (commit_of(release) or "")[:7] in change.commits.split():
        is_after = True
    elif last < change.day:
        is_after = False
    else:
        return "maybe"
    return "yes" if is_after == bool(bug.unfixed_in) else "no"


def _history(bug: Miscompilation) -> str:
    source, day, version, _ = bug.change
    if bug.unfixed_in:
        return f"{source} began that on {day}, during {version}, and {bug.unfixed_in} has no fix; {bug.workaround}"
    major, minor, patch = version_key(version)
    return f"{source} fixed that on {day}, during {version}; use {major}.{minor}.{patch + 1} or later"


def version_hazards(storage: Storage, release: str) -> Iterator[Diagnostic]:
    """Warn of all that a release is known to get wrong in this fusion, and of what it is likely to."""
    for bug in MISCOMPILATIONS:
        affected = affects(bug, release)
        for place in bug.pattern(storage) if affected != "no" else ():
            where = f"some builds of nvFuser {release}" if affected == "maybe" else f"nvFuser {release}"
            message = f"in {where}, {bug.effect.format(**place._asdict())}. {_history(bug)}"
            made = storage.made_by.get(place.value)
            yield warning(bug.code, message, made.line if made else storage.fusion.line, *filter(None, place))
    yield from suspicions(storage, release)


def affected_releases(storage: Storage) -> list[Affected]:
    """The releases that would get this fusion wrong, for a script to refuse."""
    ranges = []
    for bug in MISCOMPILATIONS:
        if (place := next(bug.pattern(storage), None)) is not None:
            reason = f"would give a wrong result: {bug.effect.format(**place._asdict())}. {_history(bug)}."
            changed = version_key(bug.change.version)
            if bug.unfixed_in:
                ranges.append(Affected(changed, version_key(bug.unfixed_in), (), reason))
            else:
                ranges.append(Affected((), changed, bug.change.commits.split(), reason))
    return ranges
