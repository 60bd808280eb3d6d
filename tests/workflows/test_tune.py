"""`rewrite --tune` with real releases. Each test leaves it few rules, so that it never ends by the clock."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest
import real
from repros import repro
from rules import GOLDEN
from samples import CORPORA

import fuseir as api
from fuseir.editor import Editor
from fuseir.probe.outcome import Outcome
from fuseir.rewrite.catalog import RULES
from fuseir.rewrite.rule import Candidate, Rule, Step
from fuseir.workflows.tune.options import OPTIONS

CAT = CORPORA / "cat_exp.py"
AMPLE = ("--tune", "--seconds", 3000)
STORED = Path(__file__).parents[1] / "stored/tuning"


@pytest.fixture(autouse=True)
def journals(tmp_path, monkeypatch):
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: tmp_path)
    return tmp_path / "journals"


@pytest.fixture
def only(monkeypatch):
    """Leaves the search these rules and options, and further rules by keyword."""

    def leave(*names, **more):
        for name, rule in list(RULES.items()):
            monkeypatch.setitem(RULES, name, rule._replace(promise=float(name in names)))
        for name in OPTIONS.keys() - set(names):
            monkeypatch.delitem(OPTIONS, name)
        for name, candidates in more.items():
            monkeypatch.setitem(RULES, name, Rule(candidates, repeats=False))

    return leave


def compiling(name=real.NEWEST):
    return "--on", "compile", "--nvfuser", real.release(name).name


def on_cpu():
    return "--on", "cpu", "--nvfuser", real.release().name


def tuned(fuseir, *arguments, code=0):
    ran = fuseir("rewrite", *arguments, *AMPLE, "--json")
    assert ran.code == code, ran.err
    return json.loads(ran.out), ran.err


def replacing(kind, edit):
    """A rule that replaces each op of a kind with whatever `edit` adds."""

    def rule(fusion):
        for op in (op for op in fusion.ops if op.kind == kind):
            editor = Editor(fusion, prune=True)
            edit(editor, op)
            editor.replace(op)
            yield Candidate(editor, [Step("made-up", "replaced an op")])

    return rule


@pytest.mark.release
def test_it_writes_the_best_script_and_a_table(fuseir, only, tmp_path):
    only("pad-hoist")
    ran = fuseir("rewrite", CAT, *AMPLE, *on_cpu(), "-o", tmp_path / "fast.py")
    assert (ran.code, ran.out) == (0, "")
    assert "cat" not in [op.kind for op in api.read(tmp_path / "fast.py").ops]
    *_, heading, original, hoisted, last = ran.err.splitlines()
    assert heading.split() == ["#", "outcome", "kernels", "moves", "steps"]
    assert original.split()[:3] == ["0", "ok", "3"] and hoisted.split()[:4] == ["*", "1", "ok", "1"]
    assert "by an estimate" in last and "the values agree with torch" in last
    assert "[estimated]" in ran.err and "[not-compared]" not in ran.err


@pytest.mark.release
def test_compiling_alone_says_that_values_were_not_checked_and_a_rerun_resumes(fuseir, only):
    only("pad-hoist")
    found, said = tuned(fuseir, CAT, *compiling())
    rows = [(one["steps"], one["outcome"], one["kernels"], one["microseconds"]) for one in found["candidates"]]
    assert rows == [([], "ok", 3, None), (["pad-hoist"], "ok", 1, None)]
    assert (found["chosen"], found["compared"], found["estimated"], found["exhausted"]) == (1, False, True, True)
    assert "warning: nvFuser's values were not checked" in said
    assert found["script"] == fuseir("rewrite", CAT, "--rule", "pad-hoist", "--format", "script").out.replace(
        "from nvfuser ", "from nvfuser_direct "
    )

    with pytest.warns(api.FuseirWarning, match="not checked"):
        again = api.tune(CAT, seconds=0, on="compile", nvfuser=real.NEWEST)
    assert (again.resumed, again.chosen, again.script) == (1, 1, found["script"])
    anew = api.tune(CAT, seconds=0, on="compile", nvfuser=real.NEWEST, fresh=True)
    assert (anew.resumed, anew.chosen, len(anew.candidates)) == (0, 0, 1)
    assert api.diff(anew.fusion, api.read(CAT)).same


@pytest.mark.release
def test_a_rule_that_changes_values_never_wins_and_is_no_bug_of_nvfusers(fuseir, only, tmp_path):
    only(cheat=replacing("cat", lambda editor, op: editor.add("set", x=op.tensors[0])))
    found, said = tuned(fuseir, CAT, *on_cpu(), "-o", tmp_path / "out.py")
    assert [one["outcome"] for one in found["candidates"]] == ["ok", "mismatch"]
    assert (found["chosen"], found["candidates"][1]["repro"]) == (0, None)
    assert "[values-changed]" in said and "[unchanged]" in said
    assert api.diff(tmp_path / "out.py", CAT).same


@pytest.mark.gpu
def test_a_candidate_that_nvfuser_gets_wrong_is_kept_as_a_repro(fuseir, only, tmp_path):
    only("cat-to-where")
    source = CORPORA / "rotate_half.py"
    found, said = tuned(fuseir, source, *real.value_flags(), "-o", tmp_path / "out.py")
    wrong = found["candidates"][1]
    assert (wrong["steps"], wrong["outcome"], found["chosen"]) == (["cat-to-where"], "mismatch", 0)
    assert Path(wrong["repro"]).parent == tmp_path and wrong["repro"] in said
    assert json.loads(fuseir("run", wrong["repro"], *real.value_flags(), "--json").out)["outcome"] == "mismatch"


@pytest.mark.release
def test_a_known_hazard_keeps_a_candidate_from_winning_unchecked(fuseir, only):
    only("hoist-one")
    found, _ = tuned(fuseir, GOLDEN / "pad-hoist/stays_repeat_would_be_moved.before.txt", *compiling())
    assert (found["chosen"], found["candidates"][1]["outcome"]) == (0, "ok")
    assert found["candidates"][1]["hazard"] == "version-repeat-order"


@pytest.mark.release
def test_a_hazard_of_the_originals_keeps_a_candidate_from_winning_unchecked(fuseir, only, tmp_path):
    only("pad-hoist", "remove-segment-set")
    shifted = "x = fd.define_tensor([4, 16], True)\ny = fd.ops.add(x, fd.ops.pad(x, [1, -1]))\n"
    (source := tmp_path / "shift.py").write_text(repro(f"{shifted}fd.add_output(fd.ops.abs(fd.ops.segment_set(y)))"))
    found, _ = tuned(fuseir, source, *compiling())
    rows = [(one["kernels"], one["hazard"]) for one in found["candidates"]]
    assert (found["chosen"], rows) == (0, [(2, None), (1, "version-self-shift")])


@pytest.mark.release
def test_an_original_that_fails_is_a_finding_unless_a_candidate_is_right(fuseir, only):
    crashing = (CORPORA / "failing/scaled_cat.py", *compiling(real.OLD))
    only()
    found, said = tuned(fuseir, *crashing, code=1)
    assert (found["chosen"], found["candidates"][0]["outcome"]) == (0, "crash")
    assert "[original-fails]" in said
    only("pad-hoist")
    ran = fuseir("rewrite", *crashing, "--tune", "--seconds", 3000, "--json", "-j", 2)
    found = json.loads(ran.out)
    assert (ran.code, found["candidates"][found["chosen"]]["outcome"]) == (0, "ok")
    assert "from nvfuser import" in found["script"] and "ops.cat" not in found["script"]


@pytest.mark.release
def test_an_option_is_written_into_the_script(fuseir, only):
    only("NVFUSER_DISABLE=resize_scheduler")
    found, _ = tuned(fuseir, CORPORA / "cat_norm.py", *compiling())
    assert found["candidates"][found["chosen"]]["steps"] == ["NVFUSER_DISABLE=resize_scheduler"]
    assert 'fd.execute(inputs, _disable_options=["resize_scheduler"])' in found["script"]


@pytest.mark.release
def test_ctrl_c_keeps_the_best_so_far_and_a_rerun_goes_on(tmp_path):
    launcher = (
        "import pathlib, fuseir.probe.journal as journal; from fuseir.cli import app; "
        f"journal.cache_root = lambda: pathlib.Path({str(tmp_path)!r}); app()"
    )
    command = [sys.executable, "-c", launcher, "rewrite", CAT, "--tune", *compiling(), "-o", tmp_path / "out.py"]
    variables = {**os.environ, "PYTHONPATH": str(CORPORA.parent)}
    first = subprocess.Popen(
        [*command, "--seconds", "3000", "-j", "1"], stderr=subprocess.PIPE, text=True, env=variables
    )
    best = next(line for line in first.stderr if line.startswith("best so far"))
    first.send_signal(signal.SIGINT)
    said = first.communicate()[1]
    assert first.returncode == 130 and "[unconfirmed]" in said and "[interrupted]" in said
    kept = (tmp_path / "out.py").read_text()
    assert not api.diff(kept, CAT).same

    second = subprocess.run([*command, "--seconds", "0", "--json"], capture_output=True, text=True, env=variables)
    found = json.loads(second.stdout)
    assert found["resumed"] >= 1 and best in second.stderr
    assert found["script"] == kept


@pytest.mark.release
@pytest.mark.filterwarnings("ignore::fuseir.FuseirWarning")
def test_a_best_so_far_is_in_the_journal_before_it_is_announced(only):
    def stop_at_once(progress):
        if progress.message.startswith("best so far"):
            raise KeyboardInterrupt

    only("pad-hoist")
    where = {"on": "compile", "nvfuser": real.release().name}
    with pytest.raises(KeyboardInterrupt):
        api.tune(CAT, seconds=3000, progress=stop_at_once, **where)
    again = api.tune(CAT, seconds=0, **where)
    assert (again.resumed, again.chosen) == (1, 1)


@pytest.mark.release
def test_a_stored_journal_resumes(fuseir, journals):
    shutil.copytree(STORED / "journals", journals)
    ran = fuseir("rewrite", STORED / "cat_exp.py.txt", "--tune", "--seconds", 0, *compiling(), "--json")
    found = json.loads(ran.out)
    assert (found["resumed"], found["candidates"][found["chosen"]]["steps"]) == (1, ["pad-hoist"])


@pytest.mark.gpu
def test_a_winner_is_timed_again_beside_the_original(only):
    real.require_gpu("it times kernels")
    only("pad-hoist")
    fusion = api.read(CAT, shapes={"T0": (4096, 2048), "T1": (4096, 2048)})
    found = api.tune(fusion, seconds=3000, on="gpu", nvfuser=real.value_releases()[-1].python)
    original, hoisted = found.candidates
    assert (original.kernels, hoisted.kernels, found.estimated) == (3, 1, False)
    assert found.speedup == (original.microseconds / hoisted.microseconds if found.chosen else None)


class Scripted(Executor):
    """Stands for a GPU on which times are disturbed or a failure comes and goes. None in a list is such a failure."""

    def __init__(self, original, hoisted):
        self.times = {True: iter(original), False: iter(hoisted)}

    def submit(self, run, job):
        entrants = []
        for script in job.heat.scripts:
            if (took := next(self.times["ops.cat" in script])) is None:
                entrants.append(Outcome("error", signature="now and then"))
                break
            entrants.append(Outcome("ok", microseconds=(took,) * job.heat.rounds, launches=(("kernel", took),)))
        (future := Future()).set_result(Outcome("ok", entrants=tuple(entrants)))
        return future


@pytest.mark.release
@pytest.mark.parametrize(
    ("original", "hoisted", "speedup"),
    [
        pytest.param([100, 100], [50, 80, 80], 1.25, id="the time that chose it does not count"),
        pytest.param([100, 100], [50, 99, 99], None, id="within the noise"),
        pytest.param([120, 100], [100, 100, 100], None, id="the original was disturbed at first"),
        pytest.param([100, 120], [90, 100, 100], None, id="the original was disturbed at last"),
        pytest.param([100], [50, 50, None], None, id="it fails the third time"),
    ],
)
@pytest.mark.filterwarnings("ignore::fuseir.FuseirWarning")
def test_a_gain_must_hold_up(only, original, hoisted, speedup):
    only("pad-hoist")
    found = api.tune(CAT, seconds=3000, on="gpu", nvfuser=real.release().name, executor=Scripted(original, hoisted))
    assert (found.chosen, found.speedup) == (int(bool(speedup)), speedup)
    assert bool(found.candidates[1].repro) == (None in hoisted)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--tune", "--pad-hoist"], "chooses the rewrites itself"),
        (["--tune", "--on", "torch"], "needs nvFuser"),
        (["--tune", "--seconds", "-1"], "0 or more"),
        (["--tune", "--seconds", "nan"], "0 or more"),
        (["--pad-hoist", "--seconds", "5"], "go with --tune"),
    ],
)
def test_options_that_do_not_go_together_are_refused(fuseir, arguments, cause):
    ran = fuseir("rewrite", CAT, *arguments)
    assert (ran.code, ran.out) == (2, "") and cause in ran.err
