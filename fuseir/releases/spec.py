"""Turns what a user writes for a release, or for a range of them, into builds."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from datetime import date
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.releases.catalog import Build, bundled_builds, days_of_version, first_days, in_order
from fuseir.releases.release import installed_builds, own_release
from fuseir.releases.versions import VERSION, day_of, version_key

Choice = Build | Path
"""A build on the index, or the user's own Python."""
Say = Callable[[Diagnostic], None]

_SPELLING = re.compile(rf"v?{VERSION}|(?P<day>\d{{4}}-\d\d-\d\d|\d{{8}})|latest", re.ASCII)


class Period(NamedTuple):
    """When the code of a release was current. A dated build has one day; a bare version has many."""

    version: str
    first: date
    last: date


def period_of(spelling: str) -> Period:
    """Place a release in time, with no network and no install."""
    if _is_path(spelling):
        release = own_release(Path(spelling))
        if release.commit not in {build.commit for build in bundled_builds()}:
            return Period(release.version, *days_of_version(release.version))
        return Period(release.version, release.date, release.date)
    version, day, commit = _parse(spelling)
    if day:
        return Period(version or _version_on(day), day, day)
    if version is None:
        newest = bundled_builds()[-1]
        return Period(newest.version, newest.date, newest.date)
    if build := _with_commit(bundled_builds(), commit):
        return Period(build.version, build.date, build.date)
    return Period(version, *days_of_version(version))


def choose(spelling: str | None, say: Say) -> Choice:
    """Find the build or Python that a spelling means. None means this Python if it has nvFuser, else `latest`."""
    if spelling is None:
        spelling = sys.executable if find_spec("nvfuser") or find_spec("nvfuser_direct") else "latest"
    if _is_path(spelling):
        return Path(spelling).expanduser().absolute()
    version, day, commit = _parse(spelling)
    known = [*bundled_builds(), *installed_builds()]
    exact = next((b for b in known if (b.version, b.date) == (version, day)), _with_commit(known, commit))
    return exact or pick(spelling, _available(say), say)


def choose_range(text: str, say: Say) -> list[Choice]:
    """List the releases of `A..B` or `A,B,C`, oldest first. A range also holds the builds that have no wheel."""
    if "," in text:
        parts = [part.strip() for part in text.split(",") if part.strip()]
        if any(_ends(part) for part in parts):
            raise FuseirError("bad-release", f"{text!r} mixes a list and a range: write A..B or A,B,C")
        chosen = list(dict.fromkeys(choose(part, say) for part in parts))
        # Two builds of the user's own can't be told apart by date, so their order stands.
        return chosen if any(isinstance(c, Path) for c in chosen) else sorted(chosen, key=_day)
    ends = _ends(text)
    if ends is None:
        raise FuseirError("bad-release", f"{text!r} is not a range: write A..B or A,B,C")
    builds = _available(say)
    oldest = next((build.name for build in builds if build.pythons), "latest")
    first, last = ends[0] or oldest, ends[1] or "latest"
    if ends[1] not in ("", "latest") and (first == "latest" or period_of(first).first > period_of(last).last):
        first, last = last, first
    start, end = _range_end(first, builds, say, "first"), _range_end(last, builds, say, "last")
    if isinstance(start, Path) and isinstance(end, Path):
        return [start, end]
    since, until = _day(start), _day(end)
    inside = [build for build in builds if since < build.date < until]
    return list(dict.fromkeys([start, *inside, end]))


def is_range(text: str) -> bool:
    return _ends(text) is not None


def left_out(chosen: Sequence[Choice], say: Say) -> list[list[str]]:
    """For each two neighbours among some releases, the builds with a wheel that lie between them in time."""
    periods = [period_of(name_of(choice)) for choice in chosen]
    # The index need not be asked about times that the bundled table covers.
    is_covered = all(period.first <= bundled_builds()[-1].date for period in periods)
    builds = in_order({*bundled_builds(), *installed_builds()}) if is_covered else _available(say)
    others = [build for build in builds if build.pythons and build.name not in map(name_of, chosen)]
    return [
        list(dict.fromkeys(build.name for build in others if before.last < build.date < after.first))
        for before, after in pairwise(periods)
    ]


def pick(spelling: str, builds: Sequence[Build], say: Say, end: str | None = None) -> Build:
    """The build that a spelling means. `end` is "first" or "last" for an end of a range."""
    version, day, commit = _parse(spelling)
    installable = [build for build in builds if build.pythons]
    if version and day:
        found = [build for build in builds if (build.version, build.date) == (version, day)]
        before, after = [b for b in installable if b.date < day], [b for b in installable if b.date > day]
    elif version:
        if exact := _with_commit(installable, commit):
            return exact
        found = [build for build in installable if build.version == version]
        before = [build for build in installable if version_key(build.version) < version_key(version)]
        after = [build for build in installable if version_key(build.version) > version_key(version)]
    else:
        found = [build for build in installable if build.date <= (day or date.max)][-1:]
        before, after = [], installable
    if found:
        build = found[0] if end == "first" else found[-1]
        if commit and not day:
            say(warning("other-build", f"no build has commit {commit}; using {build.name}, of the same version"))
        return build
    # An end of a range moves outwards, so that the range still covers what was asked.
    nearest = before[-1:] + after[:1]
    if end and nearest and (before or end == "first"):
        build = nearest[0] if end == "first" else nearest[-1]
        say(note("other-build", f"there is no build of {spelling}; the range ends at {build.name} instead"))
        return build
    hint = f" Nearest: {' and '.join(build.name for build in nearest)}." if nearest else ""
    raise FuseirError("unknown-release", f"there is no build of {spelling}.{hint} See `fuseir releases list`.")


def name_of(choice: Choice) -> str:
    return str(choice) if isinstance(choice, Path) else choice.name


def _range_end(spelling: str, builds: Sequence[Build], say: Say, end: str) -> Choice:
    return choose(spelling, say) if _is_path(spelling) else pick(spelling, builds, say, end)


def _available(say: Say) -> list[Build]:
    from fuseir.releases.index import load_catalog

    catalog = load_catalog()
    for warned in catalog.warnings:
        say(warned)
    return catalog.builds


def _day(choice: Choice) -> date:
    return own_release(choice).date if isinstance(choice, Path) else choice.date


def _ends(text: str) -> tuple[str, str] | None:
    """Split a range at its `..`, or give None if it is no range. A path may hold `..` too."""
    if _is_path(text) and os.path.isfile(text):
        return None
    splits = [(text[: m.start()].strip(), text[m.start() + 2 :].strip()) for m in re.finditer(r"(?=\.\.)", text)]

    def exists(side: str) -> bool:
        return not side or bool(_SPELLING.fullmatch(side)) or os.path.isfile(os.path.expanduser(side))

    return next((pair for pair in splits if all(map(exists, pair))), splits[0] if splits else None)


def _is_path(spelling: str) -> bool:
    return "/" in spelling or os.sep in spelling


def _parse(spelling: str) -> tuple[str | None, date | None, str | None]:
    """Split a spelling into its version, day and commit. `latest` has none of them."""
    match = _SPELLING.fullmatch(spelling.strip())
    try:
        if match:
            digits = match["built"] or match["day"]
            return match["version"], day_of(digits.replace("-", "")) if digits else None, match["commit"]
    except ValueError:
        raise FuseirError("bad-release", f"{spelling!r} holds a date that does not exist") from None
    raise FuseirError(
        "bad-release",
        f"{spelling!r} is not a release. Write 0.2.26, 0.2.26.dev20250215, 0.2.26+gitbd2c81d, 2025-02-15, "
        "latest, or the path of a Python.",
    )


def _with_commit(builds: Sequence[Build], commit: str | None) -> Build | None:
    return next((b for b in builds if commit and b.commit and commit[:7] == b.commit[:7]), None)


def _version_on(day: date) -> str:
    return max((version for version, first in first_days().items() if first <= day), key=version_key, default="0.0.1")
