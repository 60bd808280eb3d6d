"""A Python that has nvFuser: one that fuseir installed, or the user's own."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal

from fuseir.diagnostics import FuseirError
from fuseir.releases.cache import RECORD, cache_root, damaged, read_record
from fuseir.releases.catalog import Build, bundled_builds, days_of_version
from fuseir.releases.versions import commit_of, day_of, is_build_name, number_of

Api = Literal["legacy", "direct"]

# The direct API was shipped for months before it had the ops and `execute` of the legacy one.
DIRECT_API_USABLE = date(2025, 9, 1)


@dataclass(frozen=True)
class Release:
    """A Python that can run nvFuser, and what is known of that nvFuser."""

    name: str
    """A dated build, or the path of the user's Python."""
    python: Path
    version: str
    date: date
    """The day of the build. For the user's own build of an unknown commit, the middle of its version's time."""
    commit: str | None
    apis: tuple[Api, ...]
    paths: tuple[Path, ...]
    """The folders that hold its nvFuser, torch and CUDA libraries."""
    stamp: str = ""
    """A mark that changes when the user rebuilds their own nvFuser. Empty for an installed build."""

    @property
    def label(self) -> str:
        """What `nvfuser.version()` says."""
        return f"{self.version}+git{self.commit}" if self.commit else self.version

    @property
    def title(self) -> str:
        """How a report names it. The user's own is named by its version and its Python."""
        return f"{self.label} in {self.name}" if self.stamp else self.name

    def api(self, wanted: str | None = None) -> Api:
        """The Python API to emit for: the `wanted` one if it works here, else legacy while it lasts."""
        if wanted == "direct" and "direct" in self.apis and self.date >= DIRECT_API_USABLE:
            return "direct"
        return self.apis[0]


def require_linux() -> None:
    if sys.platform != "linux":
        hint = "use WSL" if sys.platform == "win32" else "use a Linux container"
        raise FuseirError("needs-linux", f"nvFuser runs on Linux only: {hint}. What needs no nvFuser works here.")


def release_folder(name: str) -> Path:
    return cache_root() / "releases" / name


def installed_names() -> list[str]:
    folders = (path.parent for path in (cache_root() / "releases").glob(f"*/{RECORD}"))
    return sorted(folder.name for folder in folders if is_build_name(folder.name))


def installed_builds() -> list[Build]:
    builds = []
    for name in installed_names():
        # A record that can't be read is reported when its release is asked for.
        with contextlib.suppress(FuseirError, ValueError, TypeError, KeyError):
            if record := read_record(release_folder(name) / RECORD, "build"):
                builds.append(Build.from_json(record["build"]))
    return builds


def installed_release(name: str) -> Release | None:
    """Open the build of this name, if it is completely installed."""
    folder = release_folder(name)
    record = read_record(folder / RECORD, "facts")
    if record is None:
        return None
    try:
        release = _release(name, folder / "bin" / "python", record["facts"], day_of(name))
    except (ValueError, TypeError, KeyError):
        raise damaged(folder / RECORD) from None
    # A cache that was moved, or whose base Python was removed, needs a new install.
    whole = release.python.exists() and all(path.is_dir() for path in release.paths)
    return release if whole else None


def own_release(python: Path) -> Release:
    """Describe the nvFuser in the user's own Python, without importing it."""
    python = python.expanduser().absolute()
    facts = inspect(python, isolated=False)
    release = _release(str(python), python, facts, date.min, facts["stamp"])
    dated = [name for name in facts["distributions"] if is_build_name(name)]
    days = [day_of(name) for name in dated if number_of(name) == release.version]
    days += [b.date for b in bundled_builds() if b.commit and (release.commit or "").startswith(b.commit)]
    first, last = days_of_version(release.version)
    return replace(release, date=days[-1] if days else first + (last - first) / 2)


def inspect(python: Path, isolated: bool) -> dict[str, Any]:
    """Ask a Python what nvFuser it has. With `isolated`, it ignores PYTHONPATH and the user's site folder."""
    program = Path(__file__).with_name("inspect_python.py").read_text(encoding="utf-8")
    command = [str(python), *(["-I"] if isolated else []), "-c", program]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60, cwd=os.sep)
        facts = dict(json.loads(done.stdout.splitlines()[-1]))
        apis, version, has_torch = facts["apis"], facts["version"], facts["torch"]
    except OSError as failure:
        raise FuseirError("bad-python", f"cannot run {python}: {failure.strerror}") from None
    except (subprocess.TimeoutExpired, ValueError, LookupError, TypeError):
        raise FuseirError("bad-python", f"{python} is not a working Python") from None
    if not apis or not has_torch:
        raise FuseirError("no-nvfuser", f"{python} has no {'torch' if apis else 'nvFuser'}")
    if not number_of(version or ""):
        raise FuseirError("no-nvfuser", f"the nvFuser in {python} does not state its version")
    return facts


def _release(name: str, python: Path, facts: dict[str, Any], day: date, stamp: str = "") -> Release:
    number = number_of(facts["version"])
    if number is None:
        raise ValueError(facts["version"])
    paths = tuple(map(Path, facts["paths"]))
    return Release(name, python, number, day, commit_of(facts["version"]), tuple(facts["apis"]), paths, stamp)
