"""What `rewrite` says of its result: hazards, nvFuser's values, kernels, times, and the last line."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import real
from repros import LOST_EXPANSION, repro

from fuseir.analysis.sizes import sized
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.read import read_text
from fuseir.rewrite import driver
from fuseir.workflows import speed
from fuseir.workflows.options import Probing
from fuseir.workflows.placement import device_of
from fuseir.workflows.rewrite import in_nvfuser
from fuseir.workflows.rewrite.remarks import hazards

ROOT = Path(__file__).parents[2]
CAT = ROOT / "corpora/cat_relu.py"
REPEAT = ROOT / "tests/rewrite/golden/pad-hoist/stays_repeat_would_be_moved.before.txt"
CHAIN = """
x, y, z = (fd.define_tensor(shape, True) for shape in ([{rows}, 2048], [{rows}, 2048], [{rows}, 32, 64]))
fd.add_output(fd.ops.mul(fd.ops.reshape(fd.ops.add(x, y), [{rows}, 32, 64]), z))
"""
CORNERS = """
x = fd.define_tensor([1, 8, 1], True)
fd.add_output(fd.ops.add(fd.ops.pad(fd.ops.pad(x, [0, 1]), [0, 0, 1, 0]), fd.define_tensor([2, 9, 2], True)))
"""


def codes(ran, severity):
    return [line.rpartition("[")[2][:-1] for line in ran.err.splitlines() if f" {severity}: " in line]


@pytest.mark.parametrize(
    ("options", "last"),
    [
        (["--pad-hoist"], "pad-hoist replaced 3 ops (relu, pad, cat) with 3 ops (pad, relu, add); not verified"),
        (["--pad-hoist", "--verify", "--format", "ir"], "; verified on torch alone [rewritten]"),
        (["--remove-sets"], "nothing was rewritten [unchanged]"),
    ],
)
def test_the_last_line_says_what_changed(fuseir, options, last):
    ran = fuseir("rewrite", ROOT / "corpora/dumps/0.2.36/cat_relu.log", *options)
    assert ran.code == 0 and last in ran.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("script", "code"), [(REPEAT.read_text(), "version-repeat-order"), (repro(CORNERS), "likely-failure")]
)
def test_the_flag_holds_back_where_a_rule_warns(fuseir, script, code):
    held = fuseir("rewrite", "--pad-hoist", stdin=script)
    assert codes(held, "warning") == [] and {"held-back", "unchanged"} <= set(codes(held, "note"))
    forced = fuseir("rewrite", "--rule", "hoist-one", stdin=script)
    assert forced.code == 0 and codes(forced, "warning") == [code]
    assert "the rewrite brings a hazard" in forced.err


def test_a_hazard_is_that_of_the_release_that_is_named():
    before = read_text(REPEAT.read_text())[0]
    after = driver.apply_rule(before, "hoist-one").fusion
    assert [found.severity for found in hazards(before, after, None)] == ["warning"]
    assert [found.severity for found in hazards(after, after, None)] == ["note"]
    assert list(hazards(before, after, real.OLD)) == []


def test_a_hazard_in_many_places_is_said_once():
    outputs = "".join(f"fd.add_output(fd.ops.add(x, fd.ops.pad(x, [{at}, -{at}])))\n" for at in (1, 2, 3))
    fusion = read_text(repro(f"x = fd.define_tensor([4, 8], True)\n{outputs}"))[0]
    (said,) = hazards(fusion, fusion, None)
    assert said.message.endswith("(and in 2 other places)")


@pytest.mark.gpu
def test_a_result_that_nvfuser_gets_wrong_is_not_written(fuseir):
    ran = fuseir("rewrite", REPEAT, "--rule", "hoist-one", *real.value_flags())
    assert (ran.code, ran.out) == (1, "")
    assert "mismatch (values differ from torch) after" in ran.err


@pytest.mark.release
def test_more_kernels_are_a_warning_and_values_are_compared(fuseir):
    flags = "--on", "cpu", "--nvfuser", real.release().name
    ran = fuseir("rewrite", "--rule=insert-segment-set", *flags, stdin=repro(CHAIN.format(rows=2)))
    assert ran.code == 0 and codes(ran, "warning") == ["more-kernels"]
    assert "agree with torch both times, and are equal to each other" in ran.err
    assert "1 kernel before and 2 after; verified on torch and in nvFuser" in ran.err.splitlines()[-1]


@pytest.mark.gpu
def test_a_real_loss_is_a_warning_and_a_real_gain_is_none(fuseir):
    real.require_gpu("it times kernels")
    loss = fuseir("rewrite", "--rule=insert-segment-set", *real.value_flags(), stdin=repro(CHAIN.format(rows=2048)))
    assert loss.code == 0 and codes(loss, "warning") == ["more-kernels", "slower"], loss.err
    gain = fuseir("rewrite", "--rule=remove-segment-set", *real.value_flags(), stdin=loss.out)
    assert gain.code == 0 and codes(gain, "warning") == [], gain.err
    last = "2 kernels before and 1 after; [0-9.,]+ µs before and [0-9.,]+ µs after; verified on torch and in nvFuser"
    assert re.search(last, gain.err.splitlines()[-1])


def test_a_form_that_ran_out_of_shared_time_is_tried_alone():
    class Slow:
        def run(self, job):
            return replace(OK, entrants=(OK, Outcome("timeout"))[: len(job.heat.scripts)])

    jobs = [Job(None, None, (("direct", script),)) for script in ("before", "after")]
    assert in_nvfuser._timed(Slow(), *jobs) == [OK, OK]


def _wrong(*names):
    message = "\n".join(f"output {name} differs in 1 of 2 elements" for name in names)
    return Outcome("mismatch", "values differ from torch", message)


OK, RAISES = Outcome("ok"), Outcome("error", "somewhere")


def _given(monkeypatch, old, new):
    monkeypatch.setattr(in_nvfuser.Comparison, "_outcomes", lambda _: ("0.2.36", old, new))


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        (OK, RAISES, 1, "error (somewhere) after [segments]"),
        (RAISES, _wrong("T1"), 1, "the original fails too, but not with this wrong result"),
        (_wrong("T1"), _wrong("T1", "T2"), 1, "the original fails too, but not with this wrong result"),
        (_wrong("T1"), _wrong("T1"), 0, "the original fails too [segments]"),
        (RAISES, RAISES, 0, "nvFuser fails on both"),
        (_wrong("T1"), OK, 0, "only the original fails"),
    ],
)
def test_a_failure_is_laid_at_the_right_door(fuseir, monkeypatch, old, new, code, said):
    _given(monkeypatch, old, new)
    ran = fuseir("rewrite", CAT, "--pad-hoist", "--on", "cpu")
    assert ran.code == code and said in ran.err and "both times" not in ran.err
    assert codes(ran, "error" if code else "warning") == ["segments"]


@pytest.mark.parametrize(("after", "warnings"), [((120, 121, 122), ["slower"]), ((98, 104, 110), []), ((50, 51), [])])
def test_only_a_loss_beyond_the_noise_is_a_warning(fuseir, monkeypatch, after, warnings):
    _given(monkeypatch, replace(OK, microseconds=(100, 100, 101)), replace(OK, microseconds=after))
    ran = fuseir("rewrite", CAT, "--pad-hoist", "--on", "gpu")
    assert codes(ran, "warning") == warnings and "100.0 µs before" in ran.err.splitlines()[-1]


@pytest.mark.gpu
def test_the_result_is_still_tried_after_the_original_has_ended_the_process(monkeypatch):
    device, release = device_of(Probing(on=real.on())), real.value_releases()[-1]
    monkeypatch.setattr(speed, "ROUNDS", int(device.is_hardware))
    cured = LOST_EXPANSION.replace("fd.add_output(merged)", "fd.add_output(merged := fd.ops.segment_set(merged))")
    with Probes() as probes:
        blank = probes.job(release, device, Probing().limits())
        jobs = [Trial(sized(read_text(repro(one))[0])).job(blank, release, True) for one in (LOST_EXPANSION, cured)]
        assert [outcome.kind for outcome in in_nvfuser._timed(probes, *jobs)] == ["mismatch", "ok"]
