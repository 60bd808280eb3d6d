"""A cache that an earlier fuseir wrote still opens, so that an upgrade downloads nothing again.

tests/stored/release-cache holds the records that `releases install` and `releases list` wrote at commit 42a6aa0,
with `$CACHE` in place of the cache's own path. Never write them again: a new format gets a sample of its own.
"""

import json
import os
import time
from datetime import date
from pathlib import Path

import pytest

from fuseir.releases import index, install, spec

STORED = Path(__file__).parents[1] / "stored/release-cache"
RELEASES = {
    "0.2.6.dev20240709": ("0.2.6+git65c562a", date(2024, 7, 9), "legacy", "torch-2.3.1-py3.10"),
    "0.2.7.dev20240722": ("0.2.7+git59a951f", date(2024, 7, 22), "legacy", "torch-2.3.1-py3.10"),
    "0.2.36.dev20260301": ("0.2.36+git7e04d26", date(2026, 3, 1), "direct", "torch-2.10.0-py3.10"),
}
SITE = "lib/python3.10/site-packages"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The stored records, with empty files for the Pythons. Running uv, to install or to list, fails the test."""
    for stored in filter(Path.is_file, STORED.rglob("*")):
        path = tmp_path / stored.relative_to(STORED)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(stored.read_text().replace("$CACHE", str(tmp_path)))
    for record in list(tmp_path.glob("*/*/fuseir.json")):
        (record.parent / SITE).mkdir(parents=True, exist_ok=True)
        (record.parent / "bin").mkdir()
        (record.parent / "bin/python").touch()
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path))
    monkeypatch.setattr("fuseir.releases.uv._run", lambda *arguments: pytest.fail("uv was run"))
    return tmp_path


@pytest.mark.parametrize("name", RELEASES)
def test_each_release_opens(name, cache):
    label, day, api, environment = RELEASES[name]
    release = install.obtain(spec.choose(name, pytest.fail), pytest.fail)
    assert (release.name, release.label, release.date, release.api()) == (name, label, day, api)
    assert release.python == cache / "releases" / name / "bin/python"
    assert release.paths == (cache / "releases" / name / SITE, cache / "environments" / environment / SITE)


def test_the_releases_and_their_environments_are_listed(fuseir):
    ran = fuseir("releases", "list", "--installed", "--json")
    report = json.loads(ran.out)
    assert (ran.code, ran.err) == (0, "")
    assert [row["release"] for row in report["releases"] if row["installed"]] == list(RELEASES)
    assert [row["name"] for row in report["environments"]] == ["torch-2.10.0-py3.10", "torch-2.3.1-py3.10"]


def test_another_build_needs_no_second_torch():
    neighbour = spec.choose("0.2.8.dev20240723", pytest.fail)
    assert install.download_megabytes([neighbour]) == neighbour.megabytes


def test_an_environment_stays_while_a_release_uses_it():
    install.remove("0.2.6.dev20240709")
    assert install.remove_unused_environments() == []
    install.remove("0.2.7.dev20240722")
    assert install.remove_unused_environments() == ["torch-2.3.1-py3.10"]


def test_the_listing_stands_in_for_the_index_while_it_is_recent(monkeypatch):
    listing = json.loads((STORED / "listing.json").read_text())
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(time, "time", lambda: listing["time"] + 60)
    catalog = index.load_catalog()
    assert catalog.offline is None
    assert {build.name for build in catalog.builds} == {row["name"] for row in listing["builds"]}
