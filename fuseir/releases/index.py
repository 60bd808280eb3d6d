"""Lists the builds on the user's package index, and falls back on the bundled table."""

import contextlib
import hashlib
import json
import os
import re
import time
from typing import NamedTuple

from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.releases.cache import cache_root, read_record, write_record
from fuseir.releases.catalog import Build, bundled_builds, in_order, packages
from fuseir.releases.release import installed_builds
from fuseir.releases.uv import UvError, index_locations, without_credentials
from fuseir.releases.versions import is_build_name

LISTING_SECONDS = 6 * 3600
_FILE = re.compile(r"nvfuser[\w-]*?-(?P<name>[\d.]+dev\d{8})(?:-cp3(?P<minor>\d+)-(?P<tags>.*)\.whl|\.tar\.gz)")


class Catalog(NamedTuple):
    """The builds that a user can choose from."""

    builds: list[Build]
    """Oldest first, with those that have no wheel."""
    offline: Diagnostic | None = None
    """Says why the bundled table stands in for the index."""


def load_catalog(refresh: bool = False) -> Catalog:
    """List the builds on the index and the installed ones. Without `refresh`, a recent listing is reused."""
    listed, offline = None if refresh else _recent_listing(), None
    if listed is None:
        try:
            listed = _ask_index()
            _keep_listing(listed)
        except (OSError, UvError, FuseirError) as failure:
            listed = list(bundled_builds())
            offline = warning(
                "index-unreachable",
                f"cannot list the package index ({failure}); using the bundled table, which ends at {listed[-1].name}",
            )
    return Catalog(in_order({build.name: build for build in (*listed, *installed_builds())}.values()), offline)


def builds_in(package: str, files: list[tuple[str, int]]) -> list[Build]:
    """The dated builds among a package's files, given as name and size in bytes."""
    known = {build.name: build for build in bundled_builds()}
    found: dict[str, Build] = {}
    for filename, size in files:
        match = _FILE.fullmatch(filename)
        if not match or not is_build_name(name := match["name"]):
            continue
        build = found.get(name) or known.get(name, Build(name, "", ()))._replace(package=package, pythons=())
        if match["minor"] and os.uname().machine in match["tags"]:
            pythons = tuple(sorted({*build.pythons, f"3.{match['minor']}"}))
            build = build._replace(pythons=pythons, megabytes=round(size / 1e6) or build.megabytes)
        found[name] = build
    return list(found.values())


def _ask_index() -> list[Build]:
    from concurrent.futures import ThreadPoolExecutor

    indexes = index_locations()

    def list_package(package: str) -> list[Build]:
        # As uv does, take a package from the first index that has it.
        return builds_in(package, next(filter(None, (_files(index, package) for index in indexes)), []))

    chosen: dict[str, Build] = {}
    with ThreadPoolExecutor(len(packages())) as pool:
        for builds in pool.map(list_package, packages()):
            chosen |= {b.name: b for b in builds if b.name not in chosen or not chosen[b.name].pythons}
    if not chosen:
        raise OSError("it has no nvFuser builds")
    return list(chosen.values())


def _files(index: str, package: str) -> list[tuple[str, int]]:
    """Fetch the name and size of each file of a package, from a simple index in its JSON or its HTML form."""
    import http.client
    import urllib.error
    import urllib.request

    url = f"{without_credentials(index).rstrip('/')}/{package}/"
    request = urllib.request.Request(url + "index.html" if url.startswith("file:") else url)
    request.add_header("Accept", "application/vnd.pypi.simple.v1+json, text/html;q=0.5")
    if authorization := _authorization(index):
        request.add_unredirected_header("Authorization", authorization)
    try:
        with urllib.request.urlopen(request, timeout=10) as response:
            page = response.read(32 << 20).decode(errors="replace")
        if page.lstrip().startswith("{"):
            files = [file for file in json.loads(page)["files"] if not file.get("yanked")]
            return [(str(file["filename"]), int(file.get("size") or 0)) for file in files]
    except urllib.error.URLError as failure:
        if getattr(failure, "code", None) == 404 or isinstance(failure.reason, FileNotFoundError):
            return []
        raise OSError(f"{without_credentials(index)}: {failure.reason}") from None
    except (ValueError, KeyError, TypeError, AttributeError, http.client.HTTPException):
        raise OSError(f"{url} is not a page of a package index") from None
    links = re.findall(r"<a\s([^>]*)>\s*([^<\s]+)\s*</a>", page)
    return [(filename, 0) for attributes, filename in links if "data-yanked" not in attributes]


def _authorization(index: str) -> str | None:
    import base64
    import netrc
    from urllib.parse import unquote, urlsplit

    parts = urlsplit(index)
    login = unquote(f"{parts.username}:{parts.password or ''}") if parts.username else None
    if login is None and parts.hostname:
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(os.environ.get("NETRC")).authenticators(parts.hostname):
                login = f"{entry[0]}:{entry[2]}"
    return login and "Basic " + base64.b64encode(login.encode()).decode()


def _settings_digest() -> str:
    settings = sorted(item for item in os.environ.items() if re.match("(UV|PIP)_.*(INDEX|CONFIG)", item[0]))
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]


def _recent_listing() -> list[Build] | None:
    # The listing only saves time, so one that can't be used is fetched again.
    with contextlib.suppress(FuseirError, ValueError, TypeError, KeyError):
        record = read_record(cache_root() / "listing.json", "time", "settings", "builds")
        if record and record["settings"] == _settings_digest() and time.time() - record["time"] < LISTING_SECONDS:
            return [Build.from_json(row) for row in record["builds"]]
    return None


def _keep_listing(builds: list[Build]) -> None:
    record = {"time": time.time(), "settings": _settings_digest(), "builds": [b._asdict() for b in builds]}
    with contextlib.suppress(OSError, FuseirError):
        cache_root().mkdir(parents=True, exist_ok=True)
        write_record(cache_root() / "listing.json", record)
