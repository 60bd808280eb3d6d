"""Heats, in a real release. With no GPU they run on the CPU device, untimed."""

import pytest
import real
from samples import CORPORA, SAMPLES, sample_fusion, skip_if_the_api_lacks

import fuseir
from fuseir.analysis.sizes import sized
from fuseir.probe.child.timing import summarized
from fuseir.probe.job import Heat, Job
from fuseir.probe.perform import perform
from fuseir.probe.trial import Trial


def entrants(runner, fusion, *edits, api=None, tensors=None, **settings):
    """The outcomes of the fusion's script after each edit of its text."""
    job = Trial(sized(fusion), api, tensors).job(Job(runner.release.name, runner.device), runner.release, True)
    scripts = tuple(job.scripts[0][1].replace(*edit) for edit in edits)
    outcome = perform(job._replace(heat=Heat(scripts, **{"rounds": 0, **settings})), runner)
    assert outcome.entrants, outcome.message
    return outcome.entrants


SAME = ("", "")
WITHOUT_RESIZE = ("execute(inputs", "execute(inputs, _disable_options=['resize_scheduler']")


@pytest.mark.gpu
@pytest.mark.parametrize("thorough", [True, False])
def test_a_heat_ends_at_the_first_wrong_form(thorough):
    fusion, wrong = fuseir.read(CORPORA / "cat_exp.py"), ("ops.sigmoid(", "ops.tanh(")
    right, again, bad = entrants(real.value_runner(), fusion, SAME, SAME, wrong, SAME, thorough=thorough)
    assert (right.kind, again.kind, bad.kind) == ("ok", "ok", "mismatch")
    assert right.segments == again.segments != ()
    assert bad.signature == "values differ from torch"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("edit", "kind"),
    [(("ops.exp(T0)", "ops.sum(T0, [7])"), "error"), (("torch.manual_seed(0)", "__import__('os').abort()"), "crash")],
)
def test_a_failure_belongs_to_its_own_form(edit, kind):
    found = entrants(real.value_runner(), fuseir.read(CORPORA / "cat_exp.py"), SAME, edit, SAME)
    assert [one.kind for one in found] == ["ok", kind]


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
def test_forms_that_differ_only_in_options_are_compiled_apart(api):
    fusion = fuseir.read(CORPORA / "rotate_half.py")
    plain, without = entrants(real.value_runner(api), fusion, SAME, WITHOUT_RESIZE, api=api)
    assert ("resize",) in plain.segments
    assert without.segments and ("resize",) not in without.segments


@pytest.mark.gpu
def test_each_form_updates_its_own_copy_of_the_inputs():
    fusion = fuseir.read(CORPORA / "running_mean.py")
    assert any(output.into for output in fusion.outputs)
    assert [one.kind for one in entrants(real.value_runner(), fusion, SAME, SAME)] == ["ok", "ok"]


@pytest.mark.gpu
def test_the_users_own_inputs_are_used():
    import torch

    fusion, edit = sample_fusion("fd.ops.relu(x)"), ("ops.relu(", "ops.abs(")
    assert entrants(real.value_runner(), fusion, edit, tensors=[torch.ones(4, 6)])[0].kind == "ok"
    assert entrants(real.value_runner(), fusion, edit, tensors=[-torch.ones(4, 6)])[0].kind == "mismatch"


@pytest.mark.gpu
def test_kernels_are_counted_and_timed():
    real.require_gpu("it times kernels")
    (found,) = entrants(real.value_runner(), fuseir.read(CORPORA / "cat_exp.py"), SAME, rounds=3)
    assert len(found.microseconds) == 3
    assert [name for name, took in found.launches if "nvfuser" not in name or took <= 0] == []
    assert len(found.launches) == len(found.segments) == 3


@pytest.mark.gpu
@pytest.mark.parametrize(("spec", "sample"), SAMPLES)
def test_the_reference_works_on_a_gpu(spec, sample):
    real.require_gpu("the CPU device would not notice a tensor that is on the wrong device")
    skip_if_the_api_lacks(spec, "direct")
    (found,) = entrants(real.value_runner("direct"), sample_fusion(sample), SAME, api="direct")
    assert found.kind == "ok", found.message


def test_a_launch_that_was_held_up_does_not_count():
    usual, held = [("a", 10.0), ("b", 5.0)], [("a", 10.0), ("b", 2000.0)]
    times = summarized([usual, held, usual, [("a", 900.0), ("b", 6.0)], [("a", 11.0), ("b", 6.0)], held], rounds=2)
    assert times.rounds == [15.0, 17.0]
    assert [name for name, _ in times.kernels] == ["a", "b"]


def test_a_trace_with_a_gap_gives_no_time():
    with pytest.raises(RuntimeError, match="did not record"):
        summarized([[("a", 1.0), ("b", 1.0)], [("a", 1.0)]], rounds=1)
