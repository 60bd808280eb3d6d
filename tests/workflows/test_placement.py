"""Which device a workflow gets, and how a long step shows."""

import io
import sys
import threading
from concurrent.futures import Executor, ThreadPoolExecutor

import pytest
from samples import CORPORA

import fuseir as api
from fuseir.api.calls import Caller
from fuseir.probe.devices import gpu
from fuseir.records import Progress
from fuseir.report.terminal import Terminal
from fuseir.workflows.bisect import bisection
from fuseir.workflows.options import Probing
from fuseir.workflows.placement import with_values

CAT = CORPORA / "cat_relu.py"


@pytest.mark.parametrize(
    ("has_gpu", "probing", "on"),
    [
        (False, Probing(), "cpu"),
        (True, Probing(), "gpu"),
        (True, Probing(gpu="A100"), "cpu"),
        (False, Probing(executor=ThreadPoolExecutor(1)), "cpu"),
        (False, Probing(executor=Executor()), "gpu"),
    ],
)
def test_values_come_from_a_gpu_or_else_the_cpu_and_a_note_says_which(has_gpu, probing, on, monkeypatch):
    monkeypatch.setattr(gpu, "has_gpu", lambda: has_gpu)
    caller = Caller()
    assert with_values(probing, "it needs values", caller).on == on
    [said] = caller.said
    assert said.code == "chosen-device" and f"`--on {on}`" in said.message


@pytest.mark.parametrize(("probing", "on"), [(Probing(on="compile"), "compile"), (Probing(sanitize=True), "cpu")])
def test_the_users_own_choice_stands(probing, on, monkeypatch):
    monkeypatch.setattr(gpu, "has_gpu", lambda: True)
    caller = Caller()
    assert (with_values(probing, "it needs values", caller).on, caller.said) == (on, ())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --on torch --sanitize", "--sanitize goes with `--on cpu`"),
        ("run --on gpu --sanitize", "--sanitize goes with `--on cpu`"),
        ("rewrite --pad-hoist --on compile --sanitize", "--sanitize goes with `--on cpu`"),
        ("reduce --on compile --sanitize", "--sanitize goes with `--on cpu`"),
        ("dump --on compile --sanitize -- python", "--sanitize goes with `--on cpu`"),
        ("diff --sanitize", "--sanitize goes with --nvfuser"),
        ("diff --on cpu", "--on goes with --nvfuser"),
        ("run --on cpu --gpu Z1", "choose one of A100"),
        ("bisect --versions a..b --regress slower --on cpu", "only a GPU has times"),
        ("bisect --versions a..b --regress slower --sanitize", "only a GPU has times"),
        ("bisect --versions a..b --regress slower", "this machine has none: only a GPU has times"),
    ],
)
def test_bad_usage(fuseir, command, message, monkeypatch):
    monkeypatch.setattr(bisection, "has_gpu", lambda: False)
    ran = fuseir(*command.split(), CAT)
    assert ran.code == 2 and message in ran.err


def test_the_api_takes_no_other_kind_of_sanitize():
    with pytest.raises(api.FuseirError, match="`sanitize` must be True or False"):
        api.run(CAT, sanitize="races")


class Screen(io.StringIO):
    def isatty(self):
        return True

    def lines(self):
        """What is left to see once each carriage return has had its effect."""
        shown = []
        for line in self.getvalue().split("\n"):
            shown.append("")
            for piece in line.split("\r"):
                shown[-1] = piece + shown[-1][len(piece) :]
        return [line.rstrip() for line in shown]


def test_a_terminal_redraws_a_long_step_and_leaves_only_the_count(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    with Terminal() as terminal:
        terminal.in_passing("block 10 of 4,096")
        terminal.in_passing("block 900 of 4,096")
        assert screen.lines() == ["block 900 of 4,096"]
        terminal.notify("done")
        terminal.progress(Progress("3 ops left", 1, 3))
        terminal.in_passing("block 1 of 2")
        assert screen.lines() == ["done", "3 ops left; block 1 of 2"]
    assert screen.lines() == ["done", "3 ops left", ""]


def test_a_step_that_cannot_count_says_that_it_goes_on():
    heard, ticked = [], threading.Event()
    with Caller(lambda event: (heard.append(event), ticked.set())).waiting("adding"):
        assert ticked.wait(60)
    assert heard[0] == Progress("adding: 1 s", passing=True)
