"""`fuseir sweep` with real releases."""

import json
import os
import subprocess
import sys

import pytest
import real
from samples import CORPORA
from swept import own_journals, script  # noqa: F401

import fuseir as api

pytestmark = pytest.mark.release
CRASHES = CORPORA / "failing/scaled_cat.py"
WRONG = """import torch
from nvfuser import FusionDefinition

with FusionDefinition() as fd:
    a, b = fd.define_tensor([8], [True]), fd.define_tensor([4], [True])
    half = fd.ops.reshape(fd.ops.slice(fd.ops.reshape(a, [2, 4]), [0, 0], [2, 2], [1, 1]), [4])
    fd.add_output(fd.ops.maximum(fd.ops.cat([half, b], 0), a))
fd.execute([torch.randn(8, device="cuda"), torch.randn(4, device="cuda")])
"""


def test_a_crash_costs_one_row_and_a_repeat_runs_nothing(fuseir, tmp_path, own_journals):  # noqa: F811
    (tmp_path / "a_crash.py").write_text(CRASHES.read_text())
    (tmp_path / "b_plain.py").write_text(script())
    arguments = "sweep", tmp_path, "--versions", f"{real.release(real.OLD).name},{real.release().name}"
    ran = fuseir(*arguments, "--json")
    crash, plain = json.loads(ran.out)["rows"]
    assert (ran.code, crash["fusion"], crash["change"]) == (0, 0, "fixed")
    assert crash["outcomes"] == {real.OLD: "crash", real.NEWEST: "ok"}
    for cell in plain["cells"].values():
        assert cell["segments"] == ["pointwise"] and 8 <= cell["registers"] <= 32 and cell["spills"] == 0
    # Each report lands among the inputs of the next sweep.
    for name in ("report.json", "report.md", "report.xml", "report.html", "report.txt", "report.json"):
        assert fuseir(*arguments, "-o", tmp_path / name).code == 0
    last = json.loads((tmp_path / "report.json").read_text())
    assert (last["probes"], last["rows"]) == (0, [crash, plain])
    assert [one["reason"] for one in last["skipped"]] == ["the report of a sweep"] * 5

    old_only = "sweep", tmp_path, "--versions", real.OLD
    assert fuseir(*old_only).code == 1
    assert fuseir(*old_only, "--baseline", tmp_path / "report.json").code == 0

    (own_journals.parent / "releases").symlink_to(real.release().python.parents[2])
    command = [sys.executable, "-X", "importtime", "-m", "fuseir", *map(str, arguments), "--json"]
    variables = {**os.environ, "FUSEIR_CACHE": str(own_journals.parent)}
    repeat = subprocess.run(command, env=variables, cwd=CORPORA.parent, capture_output=True, text=True)
    assert json.loads(repeat.stdout)["probes"] == 0 and " torch\n" not in repeat.stderr


@pytest.mark.gpu
def test_values_are_compared_under_each_set_of_options():
    newest = real.value_releases()[-1]
    if newest.version != "0.2.36":
        pytest.skip("needs nvFuser 0.2.36, which gets the fusion wrong")
    options = "NVFUSER_DISABLE=resize_scheduler"
    found = api.sweep(WRONG, [newest.name], on=real.on(), options=options)
    plain, cured = found.rows
    assert (plain.last.outcome, cured.last.outcome, cured.setting_changes) == ("mismatch", "ok", ("fixed",))
    assert cured.last.compared and cured.last.registers and found.causes[0].vague


@pytest.mark.gpu
def test_a_gpu_tells_what_is_slower_from_noise():
    """Unoptimized machine code is many times slower, and an option that changes nothing is not."""
    real.require_gpu("only a GPU has times")
    releases = [release.name for release in real.value_releases()[-2:]]
    heavy = script(1 << 22).replace("fd.ops.neg(x)", "fd.ops.tanh(" * 12 + "x" + ")" * 12)
    options = ["NVFUSER_JIT_OPT_LEVEL=0", "NVFUSER_NUM_THREADS=2"]
    found = api.sweep([heavy, script(1 << 20)], releases, on="gpu", options=options, jobs=4)
    for row in found.rows:
        for cell in row.cells.values():
            assert cell.outcome == "ok" and cell.compared and min(cell.microseconds) > 0, cell
    assert "slower" in found.rows[1].setting_changes
    assert not any("slower" in found.rows[at].setting_changes for at in (2, 5))


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("--options", "LD_PRELOAD=x"), "bad-usage"),
        (("--gpu", "H100,T1000"), "bad-usage"),
        (("--on", "compile", "--sanitize"), "bad-usage"),
        (("--json", "--format", "junit"), "bad-usage"),
        (("--threshold", "nan"), "bad-usage"),
        (("--execute-args", "x"), "bad-usage"),
        (("--versions", "soon"), "bad-release"),
        (("--baseline", "missing.json"), "cannot-read"),
        (("--baseline", "in/a.py"), "bad-baseline"),
        (("-o", "in/a.py"), "would-overwrite"),
    ],
)
def test_bad_usage_exits_2_and_changes_nothing(fuseir, tmp_path, monkeypatch, arguments, code):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.py").write_text(script())
    ran = fuseir("sweep", "in", "--versions", real.NEWEST, *arguments)
    assert (ran.code, ran.out) == (2, "") and f"[{code}]" in ran.err
    assert (tmp_path / "in/a.py").read_text() == script()
