"""Whole campaigns. Those that need a hang, or hundreds of outcomes, get them from a stand-in for nvFuser."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import real
from clusters import Loopback, until
from samples import CORPORA

import fuseir as api
from fuseir.editor import Editor
from fuseir.probe.outcome import Outcome
from fuseir.rewrite.catalog import RULES
from fuseir.rewrite.rule import Candidate, Rule, Step
from fuseir.workflows.fuzz import candidates, filing
from fuseir.workflows.fuzz.campaign import Campaign
from fuseir.workflows.fuzz.folder import JOURNAL

pytestmark = pytest.mark.release
TESTS = Path(__file__).parents[1]


class StandIn(ThreadPoolExecutor):
    """Answers each job by its script, after a wait that mixes up their order."""

    def __init__(self, answer=lambda script: None):
        super().__init__(8)
        self.answer, self.scripts = answer, []

    def submit(self, function, job):
        return super().submit(self._run, job.scripts[0][1])

    def _run(self, script):
        self.scripts.append(script)
        time.sleep((number := zlib.crc32(script.encode())) % 5 / 1000)
        return self.answer(script) or Outcome("ok", dump=f"group details:\ng{{(kind{number % 40})\n")


def failing(call, kind, signature, message=""):
    failure = Outcome(kind, signature, message or signature, (signature,), "execute")
    return StandIn(lambda script: failure if f"ops.{call}(" in script else None)


def campaign(folder, executor, **options):
    return api.fuzz(folder, **{"on": "compile", "nvfuser": real.release().name, "executor": executor, **options})


def test_errors_are_filed_and_each_repro_fails_as_its_report_says(fuseir, tmp_path):
    where = ("--on", "compile", "--nvfuser", real.release().name)
    ran = fuseir("fuzz", *where, "--count", 10, "--jobs", 2, "--json", "-o", tmp_path / "new" / "bugs")
    found = json.loads(ran.out)
    assert (ran.code, found["tried"], found["compared"]) == (1, 10, False) and "[not-compared]" in ran.err
    assert found["coverage"]["schedulers"] >= 3 and found["coverage"]["passes"] >= 1
    assert len({one["signature"] for one in found["findings"]}) == len(found["findings"]) > 0
    for finding in found["findings"][:2]:
        again = json.loads(fuseir("run", finding["script"], *where, "--json").out)
        assert again["outcome"] == finding["outcome"] and finding["signature"].startswith(again["signature"])
        assert finding["ops"] <= 8 and "### Blame" in Path(finding["report"]).read_text()


@pytest.mark.gpu
def test_a_wrong_result_among_mutants_gets_a_test_that_fails(fuseir, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(CORPORA / "failing/upsample_cat.py", tmp_path / "in")
    (tmp_path / "in" / "cut.log").write_text("Inputs:\n  T0_g_float[iS0{i0}]\nOutputs:\n%kernel_math {\nT1_g_float[")
    ran = fuseir("fuzz", tmp_path / "in", *real.value_flags(), "--count", 2, "--json", "-o", tmp_path / "bugs")
    finding = json.loads(ran.out)["findings"][0]
    assert (ran.code, finding["outcome"], finding["minimal"]) == (1, "mismatch", True) and "[not-mutated]" in ran.err
    for program in (finding["test"], finding["script"]):
        assert "AssertionError" in real.value_runner().run_command(["python", program]).stderr


def test_the_sanitizer_is_an_oracle(tmp_path):
    racy = TESTS / "probe/cpu/races/shift.py"
    found = api.fuzz(tmp_path, racy, nvfuser=real.release().name, sanitize=True, count=1)
    assert found.device == "CPU as H100, sanitized"
    assert any(one.signature.startswith("race (") and "--sanitize" in one.report.read_text() for one in found.findings)


def test_a_seed_makes_the_same_fusions_for_any_jobs_and_across_runs(tmp_path):
    def scripts(jobs, counts):
        executor = StandIn()
        for count in counts:
            found = campaign(tmp_path / str(jobs), executor, jobs=jobs, count=count, seed=3)
        assert found.tried == len(executor.scripts) == counts[-1]
        return sorted(executor.scripts)

    assert scripts(1, [130]) == scripts(7, [70, 130])


def test_a_hang_is_reduced_and_later_ones_are_counted_with_it(tmp_path):
    found = campaign(tmp_path, failing("permute", "timeout", "over the time limit"), count=16, jobs=1)
    hang = found.findings[0]
    assert (hang.outcome, hang.signature, hang.ops) == ("timeout", "over the time limit (permute)", 1)
    assert sum(one.count for one in found.findings) == found.outcomes["timeout"] > 1
    assert campaign(tmp_path, StandIn(), count=16)[:-1] == found[:-1]


def test_an_op_that_the_release_lacks_is_soon_left_out(tmp_path):
    lacking = Outcome("unavailable", message="AttributeError: 'Operators' object has no attribute 'cumsum'")
    campaign(tmp_path, executor := StandIn(lambda script: lacking if "cumsum" in script else None), count=160, jobs=1)
    assert "cumsum" in "".join(executor.scripts[:32]) and "cumsum" not in "".join(executor.scripts[64:])


def test_a_cluster_makes_the_same_fusions_and_finds_the_same(fuseir, tmp_path):
    arguments = "fuzz", CORPORA / "failing/sum_and_product.py", "--nvfuser", real.release().name, "--count", 2, "--json"
    alone = json.loads(fuseir(*arguments, "--on", "compile", "-o", tmp_path / "alone").out)
    with Loopback(tmp_path) as cluster:
        cluster.lend("a", real.release())
        cluster.worker("a", threads=2)
        cluster.wait_for("a")
        ran = fuseir(*arguments, "--on", "compile", "-o", tmp_path / "shared", "--scheduler", cluster.address)
    assert alone["findings"] and json.loads(ran.out.replace("/shared/", "/alone/")) == alone


def test_a_finding_is_filed_even_if_its_report_cannot_be_made(tmp_path, monkeypatch):
    monkeypatch.setattr(filing, "blame_reduced", lambda *_: 1 / 0)
    with pytest.warns(api.FuseirWarning, match="has no more than a repro: fuseir failed on it: ZeroDivisionError"):
        (finding,) = campaign(tmp_path, failing("pad", "error", "some.cpp: a check"), count=8).findings
    assert "ops.pad" in finding.script.read_text() and "ZeroDivisionError" in finding.report.read_text()


def test_what_is_half_reduced_as_the_time_ends_waits_for_the_next_run(tmp_path, monkeypatch):
    def end_at_once(self):
        self._end = -math.inf if self._tally.ledger.causes else self._end
        return 0

    monkeypatch.setattr(Campaign, "_end_of_reducing", end_at_once)
    crashing = Outcome("crash", "SIGSEGV", "", ("SIGSEGV",))
    with pytest.warns(api.FuseirWarning, match="no time was left"):
        first = campaign(tmp_path, StandIn(lambda script: crashing), count=4, jobs=1)
    assert [one.minimal for one in first.findings] == [False] and first.unexamined > 0
    monkeypatch.undo()
    later = campaign(tmp_path, StandIn(lambda script: crashing), count=4, jobs=1)
    assert not later.unexamined and sum(one.count for one in later.findings) == 4


def test_a_refusal_is_counted_apart(tmp_path):
    found = campaign(tmp_path, failing("pad", "error", "alias.cpp: Pads are not supported"), count=8)
    assert not found.findings and found.unsupported[0].count == found.outcomes["unsupported"] > 0


def test_a_failure_that_does_not_come_back_is_kept_and_is_no_finding(tmp_path):
    answers = iter([Outcome("crash", "SIGSEGV", "", ("SIGSEGV",))])
    found = campaign(tmp_path, StandIn(lambda script: next(answers, None)), count=1)
    assert (found.findings, found.unconfirmed[0].signature) == ((), "SIGSEGV")
    assert api.read(next((tmp_path / "unconfirmed").iterdir())).ops


def test_a_device_that_can_try_nothing_is_an_error(tmp_path):
    with pytest.raises(api.FuseirError, match="none of 24 fusions could be tried: no usable GPU"):
        campaign(tmp_path, StandIn(lambda script: Outcome("unavailable", message="no usable GPU")), count=40)


def test_a_rewrite_that_changes_the_result_is_a_finding(tmp_path, monkeypatch):
    def add_to_sub(fusion):
        for op in (op for op in fusion.ops if op.kind == "add" and op.results):
            (editor := Editor(fusion)).add("sub", **op.args)
            editor.replace(op)
            yield Candidate(editor, [Step("add-to-sub", "wrongly")])

    monkeypatch.setitem(RULES, "add-to-sub", Rule(add_to_sub))
    monkeypatch.setattr(candidates, "RULES", dict.fromkeys(["add-to-sub"]))
    monkeypatch.setattr(candidates, "_RULES_TRIED", 1)
    monkeypatch.setattr(candidates, "_REWRITTEN", 1)
    (finding,) = campaign(tmp_path, StandIn(), count=10).findings
    assert (finding.signature, finding.ops) == ("fuseir's rule add-to-sub changes a result", 1)
    exec(finding.test.read_text(), scope := {"__file__": str(finding.test)})
    with pytest.raises(api.FuseirError, match="the rewrite changed a result"):
        scope["test_the_rule_keeps_the_results"]()


def test_it_goes_on_after_ctrl_c(fuseir, tmp_path):
    arguments = ["fuzz", "--on", "compile", "--nvfuser", real.release().name, "-j", "1", "-o", str(tmp_path)]
    variables = {**os.environ, "PYTHONPATH": str(TESTS.parent)}
    with subprocess.Popen([sys.executable, "-m", "fuseir", *arguments], env=variables, stderr=subprocess.PIPE) as first:
        until(
            lambda: (tmp_path / JOURNAL).exists() and "fusion seed0_0" in (tmp_path / JOURNAL).read_text(), "a fusion"
        )
        assert "[other-campaign]" in fuseir(*arguments).err
        first.send_signal(signal.SIGINT)
        said = first.communicate(timeout=30)[1].decode()
    assert first.returncode == 130 and "[interrupted]" in said and "Traceback" not in said
    earlier = (tmp_path / JOURNAL).read_text().count('"key": "fusion ')
    found = campaign(tmp_path, executor := StandIn(), count=earlier + 2)
    assert found.tried == earlier + 2 and len(executor.scripts) >= 2
    assert (tmp_path / JOURNAL).read_text().count('"key": "fusion ') == earlier + 2


def test_nothing_of_the_users_is_overwritten(tmp_path):
    (mine := tmp_path / "timeout_permute").mkdir()
    (mine / "repro.py").write_text("mine")
    found = campaign(tmp_path, failing("permute", "timeout", "over the time limit"), count=16, jobs=1)
    assert (mine / "repro.py").read_text() == "mine" and found.findings[0].script.parent.name == "timeout_permute_2"
    with pytest.raises(api.FuseirError, match="holds what was found with the device compile-only H100"):
        campaign(tmp_path, StandIn(), gpu="A100", count=1)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--seconds", "-1"], "bad-usage"),
        (["--seconds", "nan"], "bad-usage"),
        (["--on", "compile", "--sanitize"], "bad-usage"),
        (["no-such-file.py"], "no-mutant"),
        ([__file__, "-o", __file__], "cannot-write"),
    ],
)
def test_what_cannot_be_used_is_a_clear_error(fuseir, tmp_path, arguments, code):
    ran = fuseir("fuzz", "-o", tmp_path / "bugs", "--nvfuser", real.release().name, *arguments)
    assert ran.code == 2 and f"[{code}]" in ran.err and not (tmp_path / "bugs").exists()


def test_a_stored_folder_opens_whole_and_a_newer_one_is_refused(tmp_path):
    shutil.copytree(TESTS / "stored/fuzz", folder := tmp_path / "bugs")
    found = campaign(folder, executor := StandIn(), count=0)
    assert (found.tried, executor.scripts) == (10, [])
    filed = [(one.signature.partition(":")[0], one.count, one.ops) for one in found.findings]
    assert filed == [("compute_at_map.cpp", 1, 3), ("executor_utils.cpp", 1, 2), ("expr_evaluator.cpp", 1, 5)]
    with (folder / JOURNAL).open("a") as journal:
        journal.write('{"format": 2, "key": "", "value": {}}\n')
    with pytest.raises(api.FuseirError, match="written by a newer fuseir"):
        campaign(folder, StandIn(), count=0)
