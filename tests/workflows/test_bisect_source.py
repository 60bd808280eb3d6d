"""`bisect --source`: reading a clone, ranking its commits, and the line for `git bisect run`, with real git."""

import json
import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import real

import fuseir as api
from fuseir.diagnostics import FuseirError
from fuseir.explanations import Blame
from fuseir.probe.outcome import Outcome
from fuseir.records import Boundary, Probed, Segment
from fuseir.releases.clone import open_clone
from fuseir.releases.release import Release
from fuseir.workflows.bisect import commits, stepping
from fuseir.workflows.bisect.behaviour import Question, judge
from fuseir.workflows.bisect.clues import clues
from fuseir.workflows.bisect.evidence import Evidence
from fuseir.workflows.bisect.ranking import rank
from fuseir.workflows.options import Listener, Probing, Selection

FIXED = "0.2.23.dev20241201"
SQUARE_LINEAR = """import torch
from nvfuser import DataType, FusionDefinition
with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[6, 6], contiguity=[True, True], dtype=DataType.Float)
    w = fd.define_tensor(shape=[6, 6], contiguity=[True, True], dtype=DataType.Float)
    b = fd.define_tensor(shape=[6], contiguity=[True], dtype=DataType.Float)
    fd.add_output(fd.ops.linear(x, w, b))
fd.execute([torch.randn(6, 6, device="cuda"), torch.randn(6, 6, device="cuda"), torch.randn(6, device="cuda")])
"""


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True, text=True).stdout.strip()


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        git(path, "init", "-q")
        self.first = self.commit("Begin", {"csrc/fusion_segmenter.cpp": ""})

    def commit(self, message, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            with open(self.path / name, "a") as file:
                file.write(f"{text}\n")
        git(self.path, "add", "-A")
        git(self.path, "commit", "-q", "-m", message)
        return git(self.path, "rev-parse", "HEAD")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    settings = tmp_path / "gitconfig"
    # Settings that change what git prints.
    settings.write_text(
        "[user]\nname = test\nemail = test@example.com\n[color]\nui = always\n[diff]\nnoprefix = true\n"
        "[grep]\nlineNumber = true\n[log]\nfollow = true\ndecorate = full\n[uploadpack]\nallowFilter = true\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: tmp_path)
    return Repository(tmp_path / "it's a $clone")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def built_from(commit):
    return Release(f"built from {commit}", Path("python"), "0.2.22", None, commit and commit[:7], (), ())


HISTORY = {
    "Reword the guide": {"doc/pads.md": "MovePadPass pad", "tests/cpp/test_move_pad.cpp": "MovePadPass"},
    "Walk less": {"csrc/contiguity.cpp": "walk();"},
    "Move more": {"csrc/preseg_passes/move_pad.cpp": "more();"},
    "Build sooner": {"csrc/id_model/graph.cpp": "sooner();"},
    "Tile otherwise": {"csrc/scheduler/transpose.cpp": "tile();"},
    "Refuse less": {"csrc/scheduler/checks.cpp": 'reject("no support for two resized inputs");'},
    "Promote loops": {"csrc/loops.cpp": "int x;"},
    "Reformat all": {f"csrc/{name}.cpp": "// " for name in ("contiguity", "loops", *"abcdefghijklmnopqrstuvwxyz")},
    "Tidy\n\nWith a body, and a tab\t.": {"csrc/ünï code.cpp": "tidy();"},
}
FAILS = partial(Evidence, signature="SIGSEGV")
POINTWISE = Evidence(schedulers=("pointwise",))


@pytest.mark.parametrize(
    ("before", "after", "subject"),
    [
        (Evidence(), FAILS(Blame(files=("csrc/contiguity.cpp",))), "Walk less"),
        (Evidence(signature="contiguity.cpp: a check"), Evidence(), "Walk less"),
        (Evidence(), FAILS(Blame("pass", "MovePadPass")), "Move more"),
        (Evidence(), FAILS(Blame(stack=("nvfuser::Loops::promote", "main"))), "Promote loops"),
        (Evidence(), FAILS(Blame(options=("NVFUSER_ENABLE=id_model(all)",))), "Build sooner"),
        (FAILS(Blame(scheduler="transpose")), Evidence(), "Tile otherwise"),
        (POINTWISE, POINTWISE._replace(passes=(("MovePadPass", ("added",)),)), "Move more"),
        (
            Evidence(schedulers=("pointwise",) * 2, rejections=("no support for two resized inputs: T3",)),
            POINTWISE,
            "Refuse less",
        ),
    ],
    ids=["file", "signature", "pass", "stack", "option", "scheduler", "a new pass", "a refusal"],
)
def test_the_commit_that_touches_what_is_blamed_comes_first(repository, before, after, subject):
    start = repository.commit("Define", {"csrc/loops.cpp": "void Loops::promote(int a) {\n}\nint y;"})
    *_, end = (repository.commit(message, files) for message, files in HISTORY.items())
    clone, untouched = open_clone(repository.path / "csrc"), contents(repository.path)
    sides = [(before, partial(clone.files_with, start)), (after, partial(clone.files_with, end))]
    ranked = rank(clone.commits(start, end), clues(sides, None))
    assert ranked[0].subject == subject and ranked[0].score > ranked[1].score and ranked[0].reasons
    assert sorted(one.subject for one in ranked) == sorted(message.partition("\n")[0] for message in HISTORY)
    assert ranked[-1][2:] == ("Reword the guide", 0, ("changes nothing that is built",))
    assert contents(repository.path) == untouched


def test_a_wrong_path_is_refused_before_anything_is_read_or_installed(fuseir, repository, tmp_path):
    (tmp_path / "empty").mkdir()
    git(tmp_path, "init", "-q", "other")
    wrong = {"absent": "does not exist", "gitconfig": "is a file", "empty": "cannot read", "other": "not in one of"}
    for name, why in wrong.items():
        ran = fuseir("bisect", "no such file.py", "--versions", "0.2.3..latest", "--source", tmp_path / name)
        assert ran.code == 2 and why in ran.err and "[bad-source]" in ran.err
    for clone, why in ((tmp_path / "absent", "does not exist"), ("", "does not exist"), (7, "`clone` must be")):
        with pytest.raises(FuseirError, match=why):
            api.bisect(SQUARE_LINEAR, "0.2.3..latest", clone=clone)


class Heard(Listener):
    def __init__(self):
        self.said = []

    def say(self, diagnostics, source=None):
        self.said += [found.message for found in diagnostics]


def test_what_a_clone_lacks_is_said_with_its_remedy(repository, tmp_path):
    first, (middle, last) = repository.first, (repository.commit(name, {f"csrc/{name}.cpp": name}) for name in "ab")
    git(repository.path, "branch", "old", first)
    git(tmp_path, "clone", "-q", "--depth", "1", "--no-single-branch", repository.path.as_uri(), "shallow")
    whole, shallow = open_clone(repository.path), open_clone(tmp_path / "shallow")
    for clone, old, new, why in (
        (whole, first, "abcdef0", "lacks the commit abcdef0.*git fetch https"),
        (shallow, middle, last, f"lacks the commit {middle[:7]}.*--unshallow"),
        (shallow, first, last, "does not lead to.*--unshallow"),
        (whole, last, first, "wrong order"),
        (whole, last, last, "in no commit"),
        (whole, first, None, "does not say from which commit"),
    ):
        with pytest.raises(FuseirError, match=why):
            commits.ends(clone, built_from(old), built_from(new))


def test_a_clone_with_no_old_files_is_ranked_by_paths_and_fetches_nothing(repository, tmp_path):
    *_, last = (repository.commit(name, {"csrc/contiguity.cpp": name}) for name in "ab")
    git(tmp_path, "clone", "-q", "--filter=blob:none", repository.path.as_uri(), "partial")
    untouched = contents(tmp_path / "partial")
    found = commits.between(open_clone(tmp_path / "partial"), repository.first, last, heard := Heard())
    assert [(one.subject, one.files) for one in found] == [(name, ("csrc/contiguity.cpp",)) for name in "ba"]
    assert "lacks files of 2 commits" in heard.said[0] and contents(tmp_path / "partial") == untouched


def failure(signature, kind="error"):
    return Outcome(kind, signature, signatures=(signature,))


def cut(count):
    return Outcome("ok", segments=(Segment("pointwise"),) * count)


@pytest.mark.parametrize(
    ("question", "old", "new", "outcomes"),
    [
        (Question(), "ok", "a.cpp: x", (Outcome("ok"), failure("a.cpp: x"), failure("b.cpp: y"))),
        (Question(), "a.cpp: x", "ok", (failure("a.cpp: x"), Outcome("ok"), Outcome("unavailable"))),
        (Question(), "a.cpp: x", "SIGSEGV", (failure("a.cpp: x"), failure("SIGSEGV", "crash"), Outcome("ok"))),
        (Question(by_exit_code=True), "bad", "ok", (failure("exit 1"), Outcome("ok"), Outcome("unavailable"))),
        (Question("mismatch"), "ok", "bad", (Outcome("ok"), failure("differ", "mismatch"), failure("a.cpp: x"))),
        (Question("segments"), "4", "2", (cut(5), cut(3), failure("a.cpp: x"))),
        (Question("slower"), "1", "2", (*(Outcome("ok", milliseconds=(t,)) for t in (1.2, 1.8)), failure("x"))),
    ],
    ids=["break", "fix", "another failure", "command", "wrong result", "segments", "time"],
)
def test_a_build_is_old_or_new_or_neither(question, old, new, outcomes):
    stepping.require_states(question, old, new)
    found = [stepping.verdict(question, one, judge(question, {0: one}, 0)[0], old, new) for one in outcomes]
    assert found == ["old", "new", "skip"]


@pytest.mark.parametrize(
    "options",
    [("--old", "ok"), ("--old", "ok", "--new", "ok"), ("--old", "ok", "--new", "2", "--regress", "segments")],
)
def test_states_that_no_build_could_have_are_refused(fuseir, options):
    ran = fuseir("bisect", "--versions", "latest", *options, stdin=SQUARE_LINEAR)
    assert (ran.code, ran.out) == (2, "") and "--old and --new" in ran.err


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def run_line(line, tmp_path, build):
    env = {**os.environ, "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}", "FUSEIR_BUILD": build}
    return subprocess.run(["sh", "-c", line], env=env, cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("results", "term", "answers", "culprit"),
    [
        (("ok", "error"), "bad", "old old old unbuilt old new skip new new", 5),
        (("error", "ok"), "fixed", "old new new skip unbuilt new new", 1),
        (("error", "crash"), "after", "old old new", 2),
        (("ok", "error"), "bad", "old traceback traceback new", None),
    ],
    ids=["break", "fix", "another failure", "fuseir itself fails"],
)
def test_the_line_passes_on_the_users_words_and_each_verdict(
    repository, tmp_path, monkeypatch, results, term, answers, culprit
):
    """fuseir is a stand-in here, which answers as the commit says and notes its arguments."""
    hashes = [repository.commit(f"step {at}", {"answer": word}) for at, word in enumerate(answers.split())]
    answer = f"tail -1 {shlex.quote(str(repository.path / 'answer'))}"
    noting = 'printf "%s\\n" "$NVFUSER_DISABLE" "$@" > arguments'
    program(tmp_path / "bin/fuseir", f"{noting}; [ $({answer}) = traceback ] && exit 1; {answer}")
    program(tmp_path / "bin/python", "")
    (folder := tmp_path / 'a "folder"').mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("NVFUSER_DISABLE", "a(b,c)")
    Path(file := "it's `a` $(repro).py").touch()
    details = ["ok" if result == "ok" else f'{result}.cpp: can\'t "$(false)" `x` \\' for result in results]
    sides = zip((hashes[0], hashes[-1]), results, details, strict=True)
    change = Boundary(*(Probed("r", x[:7], None, result, why, False, result, {}) for x, result, why in sides), "", ())
    selection, probing = Selection(file, 0, shapes=["T0=2,3", "T1=4"]), Probing(on="cpu", sanitize=True)
    line = stepping.git_bisect_line(change, open_clone(repository.path), selection, probing, Question(), None)

    ran = run_line(line, tmp_path, f"[ $({answer}) != unbuilt ]")
    if culprit is None:
        assert ran.returncode and "is the first" not in ran.stdout
    else:
        assert ran.returncode == 0 and f"{hashes[culprit]} is the first {term} commit" in ran.stdout
    assert (folder / "arguments").read_text().splitlines() == [
        *(
            "a(b,c)",
            "bisect",
            file,
            "--on",
            "cpu",
            "--sanitize",
            "--fusion",
            "0",
            "--shape",
            "T0=2,3",
            "--shape",
            "T1=4",
        ),
        *("--old", details[0], "--new", details[1]),
        *("--versions", str(tmp_path / "bin/python"), "--source", str(repository.path)),
    ]


# Stands for a build: a real release, which says that it is of the commit that is checked out.
BUILD = """
import pathlib, re, shlex, shutil, subprocess, sys
python, package = pathlib.Path("csrc/release").read_text().splitlines()[-2:]
head = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], text=True).strip()
folder = pathlib.Path(sys.argv[1])
shutil.rmtree(folder / "site", ignore_errors=True)
(own := folder / "site/nvfuser").mkdir(parents=True)
for path in pathlib.Path(package).iterdir():
    if path.name == "version.py":
        (own / path.name).write_text(re.sub("git[0-9a-f]+", f"git{head}", path.read_text()))
    elif path.name != "__pycache__":
        (own / path.name).symlink_to(path)
(folder / "python").write_text(f'#!/bin/sh\\nPYTHONPATH={shlex.quote(str(own.parent))} exec {shlex.quote(python)} "$@"')
(folder / "python").chmod(0o755)
"""


@pytest.mark.release
def test_a_real_fix_is_ranked_first_and_the_line_finds_it(fuseir, repository, tmp_path):
    def of(name):
        release = real.release(name)
        return {"csrc/release": f"{release.python}\n{release.paths[0] / 'nvfuser'}"}

    def build(folder):
        return [sys.executable, "-c", BUILD, str(tmp_path / folder)]

    repository.commit("An old wheel", of(real.OLD))
    subprocess.run(build("old"), cwd=repository.path, check=True)
    repository.commit("Fix a tile", {"csrc/scheduler/transpose.cpp": "tile();"})
    fix = repository.commit("a | b", {"csrc/preseg_passes/exact_mapped_extent_substitution.cpp": "x", **of(FIXED)})
    repository.commit("Check more", {"csrc/mutator.cpp": "check();"})
    subprocess.run(build("new"), cwd=repository.path, check=True)
    (path := tmp_path / "a repro.py").write_text(SQUARE_LINEAR)
    versions, untouched = f"{tmp_path}/old/python,{tmp_path}/new/python", contents(repository.path)

    ran = fuseir("bisect", path, "--versions", versions, "--source", repository.path)
    assert ran.code == 0 and contents(repository.path) == untouched
    assert "To blame: the pass `ExactMappedExtentSubstitutionPass`" in ran.out and "each of the 3 commits" in ran.out
    assert f"| 1 | {fix[:9]} |" in ran.out and "`a \\| b`" in ran.out

    program(tmp_path / "bin/fuseir", f'exec {shlex.quote(sys.executable)} -m fuseir "$@"')
    line = ran.out.partition("```sh\n")[2].partition("\n```")[0]
    assert f"{fix} is the first fixed commit" in run_line(line, tmp_path, shlex.join(build("bin"))).stdout
    stale = fuseir(
        "bisect", path, "--versions", tmp_path / "old/python", "--old", "x", "--new", "ok", "--source", repository.path
    )
    assert (stale.code, stale.out) == (2, "") and "[stale-build]" in stale.err


@pytest.mark.release
def test_a_clone_without_the_wheels_commits_costs_only_the_ranking(fuseir, repository):
    versions = ",".join(real.release(name).name for name in (real.OLD, FIXED))
    options = ("--command", f"[ $FUSEIR_RELEASE = {real.OLD} ]", "--source", repository.path, "--json")
    ran = fuseir("bisect", "--versions", versions, *options)
    (change,) = json.loads(ran.out)["changes"]
    assert ran.code == 0 and ran.err.index("[missing-commits]") < ran.err.index(f"{FIXED}: error")
    assert change["suspects"] is None and "lacks the commit c14d418" in change["unranked"]
    assert "--term-old=good --term-new=bad c154e90 c14d418" in change["git_bisect"]
    assert change["git_bisect"].endswith("--old ok --new bad")


@pytest.mark.release
@pytest.mark.parametrize(
    ("command", "word", "status"), [("true", "old", 0), ("false", "new", 1), ("exit 125", "skip", 125)]
)
def test_one_build_exits_as_git_bisect_expects(fuseir, command, word, status):
    ran = fuseir(
        "bisect", "--versions", real.release(real.OLD).name, "--command", command, "--old", "ok", "--new", "bad"
    )
    assert (ran.code, ran.out) == (status, f"{word}\n")
