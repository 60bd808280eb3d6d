"""Journals that 42a6aa0 wrote for `square_linear.py.txt` still open, and spare every probe that they hold."""

import json
import shutil
from pathlib import Path

import pytest
import real

from fuseir.probe.journal import Journal, digest
from fuseir.probe.outcome import Outcome

STORED = Path(__file__).parents[1] / "stored/journals"
SCRIPT = STORED / "square_linear.py.txt"


@pytest.fixture
def journals(tmp_path, monkeypatch):
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: tmp_path)
    return shutil.copytree(STORED, tmp_path / "journals")


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*.jsonl")))
def test_every_entry_opens(journals, name):
    journal = Journal(journals / name)
    entries = [json.loads(line) for line in (STORED / name).read_text().split("\n") if line]
    assert len(entries) > 1 and not journal.damaged_lines
    for entry in entries:
        assert (
            json.loads(json.dumps(Outcome.from_json(journal.get(entry["key"])["outcome"]).to_json()))
            == entry["value"]["outcome"]
        )


@pytest.mark.release
def test_a_bisection_resumes(fuseir, journals):
    # Its name holds the path of the file.
    (journals / "bisect.jsonl").rename(journals / f"bisect-{digest(SCRIPT, None, 'compile-only H100')}.jsonl")
    versions = ",".join(real.release(name).name for name in (real.OLD, "0.2.23.dev20241201"))
    found = json.loads(fuseir("bisect", SCRIPT, "--versions", versions, "--json").out)
    assert [(probe["result"], probe["resumed"]) for probe in found["probes"]] == [("ok", True), ("error", True)]


@pytest.mark.release
def test_a_reduction_resumes(fuseir, journals):
    found = json.loads(fuseir("reduce", SCRIPT, "--nvfuser", real.release(real.OLD).name, "--json").out)
    assert (found["ops"], found["probes"], found["resumed"]) == (1, 16, 16)
