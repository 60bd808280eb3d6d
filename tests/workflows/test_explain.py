"""`explain` with real releases. A reason is right if the cut goes when the reason does."""

import json

import pytest
import real
from repros import LOST_EXPANSION, NEG, call, repro
from samples import CORPORA

import fuseir as api
from fuseir.probe.outcome import Outcome
from fuseir.probe.service import Probes
from fuseir.report.explain import SCREEN_LINES, explanation_text
from fuseir.workflows.explain.runs import explain_trial
from fuseir.workflows.options import Listener, Probing, Question, Selection
from fuseir.workflows.run import set_up

pytestmark = pytest.mark.release
SEGMENTS_ONLY = Question(passes=True)


@pytest.fixture(scope="module")
def probes():
    with Probes() as shared:
        yield shared


@pytest.fixture
def setting(probes):
    def of(text, release=real.NEWEST, on="compile"):
        probing = Probing(on=on, nvfuser=real.release(release).name)
        return set_up(Selection("repro.py", content=text), probing, probes, Listener())

    return of


@pytest.fixture
def explain(probes, setting):
    def of(text, question=SEGMENTS_ONLY, **where):
        return explain_trial(setting(text, **where), probes, Listener(), question)[0]

    return of


def script(*outputs, before=""):
    """A fusion of `x` and `y`, both 8 by 16. `before` is on line 7."""
    inputs = [f"{name} = fd.define_tensor([8, 16], [True, True], DataType.Float)" for name in "xy"]
    body = "\n".join([*inputs, "ops = fd.ops", before, *(f"fd.add_output({output})" for output in outputs)])
    return repro(body, "fd.execute([torch.randn(8, 16, device='cuda'), torch.randn(8, 16, device='cuda')])")


def kinds(found):
    return {reason.kind for cut in found.cuts for reason in cut.reasons}


PADDED_SUM = script("ops.sum(ops.pad(ops.exp(x), [0, 2]), [1])")
CAUSES = {
    "segment-set": (script("ops.exp(ops.segment_set(ops.neg(x)))"), script("ops.exp(ops.set(ops.neg(x)))")),
    "torch-op": (
        script("ops.neg(ops.linear(x, y))"),
        script("ops.neg(ops.sum(ops.mul(x, y), [1]))"),
    ),
    "input-needed": (PADDED_SUM, script("ops.sum(ops.exp(ops.pad(x, [0, 2])), [1])")),
    "resize-and-reduction": (PADDED_SUM, script("ops.neg(ops.pad(ops.exp(x), [0, 2]))")),
    "unlike-reductions": (
        script("ops.sum(ops.sum(x, [1]), [0])"),
        script("ops.add(ops.sum(x, [1]), ops.sum(ops.neg(x), [1]))"),
    ),
    "unconnected": (script("ops.neg(x)", "ops.neg(y)"), script("ops.neg(x)", "ops.add(x, y)")),
    "reshape-and-reduction": (
        script("ops.sum(ops.reshape(ops.add(x, y), [16, 8]), [0])"),
        script("ops.sum(ops.reshape(ops.add(x, y), [8, 4, 4]), [0])"),
    ),
    "side-by-side": (
        script("ops.segment_set(ops.neg(x))", "ops.exp(x)"),
        script("ops.segment_set(ops.neg(e))", "e", before="e = ops.exp(x)"),
    ),
    "self-mapping": (
        script("ops.add(s, ops.permute(s, [1, 0]))", before="s = ops.neg(ops.slice(x, [0, 0], [8, 8]))"),
        script("ops.add(s, s)", before="s = ops.neg(ops.slice(x, [0, 0], [8, 8]))"),
    ),
    "detour": (
        script("ops.add(n, ops.segment_set(ops.exp(ops.segment_set(n))))", before="n = ops.add(x, y)"),
        script("ops.add(n, ops.exp(n))", before="n = ops.add(x, y)"),
    ),
}


@pytest.mark.parametrize("kind", CAUSES)
def test_a_cut_goes_with_its_reason(kind, explain):
    cut, whole = map(explain, CAUSES[kind])
    assert kind in kinds(cut) and all(one.reasons for one in cut.cuts)
    assert (len(whole.segments), whole.cuts) == (1, ())


@pytest.mark.parametrize("release", ["0.2.6.dev20240709", real.OLD, real.NEWEST])
def test_a_cut_has_its_tensors_and_bytes_in_every_spelling(release, explain):
    found = explain(PADDED_SUM, release=release)
    (cut,) = found.cuts
    assert [(x.type, x.bytes) for x in cut.tensors] == [("float32[8, 16]", 512)]
    assert cut.reasons[0].kind == "input-needed" and "must be fusion input" in cut.reasons[0].said
    assert found.lines[cut.tensors[0].name] == 8
    assert [segment.scheduler for segment in found.segments] == ["pointwise", "reduction"]


def test_a_lookup_in_a_computed_tensor_is_not_said_to_be_unfusable(explain):
    picks = "ops.cast(ops.gt(y, 0.0), DataType.Int)"
    assert kinds(explain(script(f"ops.take_along_axis(ops.add(x, y), {picks}, 0)"))) == {"input-needed"}


def test_a_segment_set_is_traced_to_its_line_or_its_pass(explain):
    found = explain(script("ops.reshape(ops.exp(s), [128])", before="s = ops.segment_set(ops.add(x, y))"))
    origins = [(reason.line, reason.by_pass) for cut in found.cuts for reason in cut.reasons]
    assert origins == [(7, None), (None, "MarkAliasesPreparePass")]
    assert [one.name for one in found.passes if one.changed][-1] == "MarkAliasesPreparePass"


def test_only_the_segments_that_are_called_kernels_get_one(explain, setting, probes):
    text = script("ops.reshape(ops.neg(ops.linear(x, y)), [64])")
    trial, release, blank, _ = setting(text)
    outcome = probes.run(trial.job(blank._replace(keep=("kernels",)), release))
    assert [segment.runs_as for segment in explain(text).segments] == ["library", "kernel", "nothing"]
    assert len(outcome.kernels) == 1


def test_probes_find_the_ops_where_nvfuser_names_none(explain):
    before = "rows, columns = ops.sum(ops.abs(ops.mul(x, x)), [1]), ops.sum(ops.reshape(y, [16, 8]), [0])"
    found = explain(script("ops.exp(ops.neg(ops.mul(rows, columns)))", before=before), Question(cuts=True, probes=40))
    reason = next(reason for cut in found.cuts for reason in cut.reasons if reason.kind == "extra-axis")
    made_by = {op.out.name: op.kind for op in found.stages[-1].ops}
    assert reason.basis == "probe" and "are enough to cause it" in reason.text
    assert sorted(made_by[name] for name in reason.tensors) == ["mul", "reduction", "reduction"]


@pytest.mark.parametrize("release", [real.OLD, real.NEWEST])
def test_a_question_about_segments_compiles_no_kernel(release, setting, probes):
    trial, release, blank, _ = setting(PADDED_SUM, release)
    job = trial.job(blank._replace(keep=("kernels",)), release)
    whole, stopped = probes.run(job), probes.run(job.up_to_segments())
    assert (len(whole.kernels), len(stopped.kernels)) == (2, 0)
    assert stopped.segments == whole.segments


def test_what_was_not_checked_is_said(explain):
    for question, on, checked, words in [
        (SEGMENTS_ONLY, "compile", (None, "segments"), "nothing was checked"),
        (Question(), "compile", ("ok", "kernels"), "values were not checked"),
        (Question(), "cpu", ("ok", "values"), "agree with torch"),
    ]:
        found = explain(repro(NEG, call(3, 5)), question, on=on)
        assert ((found.outcome, found.checked), found.blame) == (checked, None)
        assert words in explanation_text(found, question)


@pytest.mark.parametrize(("question", "outcome"), [(Question(), "ok"), (SEGMENTS_ONLY, None)])
def test_a_failure_that_only_the_logging_causes_is_not_blamed(question, outcome, setting, probes, monkeypatch):
    # 0.2.28 does this on some linears.
    def run(job, run=probes.run):
        is_logged = "pre_segmenter_logging" in repr(job)
        return Outcome("error", "id_model.cpp: Unsupported domain mapping") if is_logged else run(job)

    monkeypatch.setattr(probes, "run", run)
    found, said = explain_trial(setting(PADDED_SUM), probes, Listener(), question)
    assert (found.outcome, found.blame, found.passes) == (outcome, None, ())
    assert "input-needed" in kinds(found) and [one.code for one in said] == ["logs-failed"]


def test_many_cuts_fit_one_screen_and_all_come_on_request(explain):
    chain = "\n".join(f"x = ops.segment_set(ops.add(x, {at}.5))" for at in range(30))
    found = explain(script("ops.neg(x)", before=chain))
    short, whole = (explanation_text(found, Question(cuts=cuts)) for cuts in (False, True))
    assert short.count("\n") <= SCREEN_LINES and "30 cuts: 30 segment-set" in short
    assert whole.count("\ncut ") == 30


def test_the_json_of_a_healthy_fusion(fuseir):
    ran = fuseir("explain", CORPORA / "cat_norm.py", "--nvfuser", real.release().name, "--json")
    found = json.loads(ran.out)
    assert (ran.code, found["outcome"], found["blame"]) == (0, "ok", None)
    assert [one["scheduler"] for one in found["segments"]] == ["pointwise", "pointwise", "inner_persistent"]
    assert sorted(name for cut in found["cuts"] for name in cut["tensors"]) == sorted(found["segments"][2]["inputs"])
    assert all(cut["bytes"] and "must be fusion input" in cut["reasons"][0] for cut in found["cuts"])
    assert {one["changed"] for one in found["passes"]} == {False, True}


def test_the_api_blames_a_wrong_shape():
    found = api.explain(repro(LOST_EXPANSION, call(5, 4)), nvfuser=real.release().name)
    assert found.outcome == "mismatch" and found.blame.stage is not None
    assert explanation_text(found, Question()).count("\n") <= SCREEN_LINES
