"""The list of releases, and the progress of installs and probes."""

from collections.abc import Sequence
from typing import Any

from fuseir.releases.cache import cache_root, disk_use
from fuseir.releases.catalog import Build
from fuseir.releases.install import environments, size_text
from fuseir.releases.release import installed_names, release_folder


def releases_json(builds: Sequence[Build], source: str) -> dict[str, Any]:
    seen: set[int] = set()
    used = {name: disk_use(release_folder(name), seen) for name in installed_names()}
    shared = {folder.name: disk_use(folder, seen) for folder in environments()}
    rows = [
        {
            "release": build.name,
            "version": build.version,
            "date": build.date.isoformat(),
            "commit": build.commit,
            "package": build.package,
            "torch": build.torch,
            "pythons": list(build.pythons),
            "installed": build.name in used,
            "bytes": used.get(build.name, 0),
        }
        for build in builds
    ]
    return {
        "releases": rows,
        "environments": [{"name": name, "bytes": size} for name, size in shared.items()],
        "bytes": sum(used.values()) + sum(shared.values()),
        "cache": str(cache_root()),
        "source": source,
    }


def releases_text(report: dict[str, Any]) -> str:
    lines = [f"{'release':<20} {'commit':<8} {'torch':<7} installed"]
    for row in report["releases"]:
        if row["pythons"]:
            size = size_text(row["bytes"] / 1e6) if row["installed"] else ""
            lines.append(f"{row['release']:<20} {row['commit'] or '':<8} {row['torch']:<7} {size}".rstrip())
    if stubs := sum(not row["pythons"] for row in report["releases"]):
        lines.append(f"The index has {stubs} more builds with no wheel for this machine; --json lists them.")
    lines.append("")
    lines += [f"{entry['name']:<37} {size_text(entry['bytes'] / 1e6)}" for entry in report["environments"]]
    lines.append(f"{size_text(report['bytes'] / 1e6)} in all, in {report['cache']}")
    return "\n".join(lines) + "\n"
