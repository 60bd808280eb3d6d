"""Fusions that some nvFuser releases get wrong without a word, and a guard for scripts against those releases."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Callable, Iterator
from datetime import date
from typing import Literal, NamedTuple

from fuseir.check.aliasing import is_broadcast_race
from fuseir.check.races import find_races
from fuseir.check.storage import Storage
from fuseir.diagnostics import Diagnostic
from fuseir.ir import Fusion

Verdict = Literal["yes", "maybe", "no"]


class Miscompilation(NamedTuple):
    code: str
    effect: str
    """What happens to a write. Has `{value}` and `{target}` in it."""
    pattern: Callable[[Storage], Iterator[int]]
    """Gives the position of each affected output."""
    source: str
    """The pull request that fixed it."""
    fixed_on: date
    fixed_during: str
    """The version that nvFuser's main branch had then. It has builds on both sides of the fix."""
    fixed_commits: str
    """The commits of that version from the fix on. A build's version ends in its commit, and gives no date."""


def _copies(storage: Storage) -> Iterator[int]:
    """Alias analysis took a view of an input, or of another output, to need no kernel."""
    listed = {output.value.name for output in storage.fusion.outputs}
    views_output: set[str] = set()
    for view, source in storage.viewed.items():
        if source in listed or source in views_output:
            views_output.add(view)
    for at, value, _ in storage.writes():
        if storage.base(value.name) in storage.inputs or value.name in views_output:
            yield at


def _returned_after_written(storage: Storage) -> Iterator[int]:
    first_listed = {output.value.name: at for at, output in reversed(list(enumerate(storage.fusion.outputs)))}
    returned = {value.name for _, value in storage.returns()}
    return (at for at, value, _ in storage.writes() if value.name in returned and first_listed[value.name] == at)


def _broadcast_races(storage: Storage) -> Iterator[int]:
    return (race.output for race in find_races(storage) if is_broadcast_race(race))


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
        "NVIDIA/Fuser#2638",
        date(2024, 7, 19),
        "0.2.7",
        _FROM_2638,
    ),
    Miscompilation(
        "version-lost-output",
        "{value} is written into {target} but missing from the outputs",
        _returned_after_written,
        "NVIDIA/Fuser#2566",
        date(2024, 7, 15),
        "0.2.7",
        _FROM_2566,
    ),
    Miscompilation(
        "version-broadcast-race",
        "{value} is written into {target} by the kernel that broadcasts the old {target}",
        _broadcast_races,
        "NVIDIA/Fuser#2999",
        date(2024, 10, 28),
        "0.2.21",
        "f097e58 0d169fe fcd5c78 b2d8b31 f6975f3 81d1667",
    ),
)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def affects(bug: Miscompilation, release: str) -> Verdict:
    """A bare version, or a build from the very day of the fix, may fall on either side."""
    from fuseir.releases.spec import period_of

    version, first, last = period_of(release)
    if version != bug.fixed_during:
        return "yes" if _numbers(version) < _numbers(bug.fixed_during) else "no"
    if first > bug.fixed_on or release.partition("+git")[2][:7] in bug.fixed_commits.split():
        return "no"
    return "yes" if last < bug.fixed_on else "maybe"


def _effect(bug: Miscompilation, fusion: Fusion, output: int) -> str:
    value, target, _ = fusion.outputs[output]
    return bug.effect.format(value=value.name, target=target)


def _fix(bug: Miscompilation) -> str:
    major, minor, patch = _numbers(bug.fixed_during)
    advice = f"use {major}.{minor}.{patch + 1} or later"
    return f"{bug.source} fixed that on {bug.fixed_on}, during {bug.fixed_during}; {advice}"


def version_hazards(storage: Storage, release: str) -> Iterator[Diagnostic]:
    for bug in MISCOMPILATIONS:
        verdict = affects(bug, release)
        for at in bug.pattern(storage) if verdict != "no" else ():
            value, target, _ = storage.fusion.outputs[at]
            where = f"in {'some builds of ' * (verdict == 'maybe')}nvFuser {release}"
            made = storage.made_by.get(value.name)
            yield Diagnostic(
                bug.code,
                "warning",
                f"{where}, {_effect(bug, storage.fusion, at)}. {_fix(bug)}",
                made.line if made else storage.fusion.line,
                (value.name, str(target)),
            )


def version_guard(fusion: Fusion, module: str) -> list[str]:
    """Lines for a script that stop it under an affected release. `fusion` is usable, and `module` is its nvFuser."""
    storage = Storage(fusion, fusion.ops)
    lines: list[str] = []
    for bug in MISCOMPILATIONS:
        if (at := next(bug.pattern(storage), None)) is None:
            continue
        fixed = _numbers(bug.fixed_during)
        reason = f" would give a wrong result: {_effect(bug, fusion, at)}. {_fix(bug)}."
        lines += [
            "fixed_commits = (",
            *(f'    "{part} "' for part in textwrap.wrap(bug.fixed_commits, 104)),
            ").split()",
            f"if release < {fixed} or (release == {fixed} and commit[:7] not in fixed_commits):",
            "    raise RuntimeError(",
            f'        f"nvFuser {{{module}.version()}}"',
            *(f"        {json.dumps(part)}" for part in textwrap.wrap(reason, 104, drop_whitespace=False)),
            "    )",
        ]
    header = [
        f"import {module}",
        "",
        "# Some releases get this fusion wrong and say nothing. A version looks like 0.2.7+git59a951f.",
        f'number, _, commit = str({module}.version()).partition("+git")',
        'release = tuple(int(part) for part in number.partition("+")[0].split(".")[:3])',
    ]
    return header + lines if lines else []
