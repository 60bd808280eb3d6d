"""What `explain` and `reduce` blame for real bugs of real releases."""

import json

import pytest
import real
from samples import CORPORA

from fuseir.probe import pool, service
from fuseir.workflows.blame import cures

pytestmark = [pytest.mark.release, pytest.mark.usefixtures("_warm_runners")]

FIRST_OP = 5
"""The line of a script's first op, where it has one input."""
LINEAR, SQUARE = "out(o.linear(a, b, c))", [[7, 7], [7, 7], [7]]
SHIFTED = "p = o.pad(a, [1, -1]); s = o.add(a, p)"
LOSES_EXPANSION = "e = o.broadcast_in_dim(a, [8, 4], [0]); m = o.max(e, [0])"


class _SharedPool(pool.Pool):
    def close(self):
        """A command leaves its runners to the next."""


@pytest.fixture(scope="module")
def _warm_runners():
    shared = _SharedPool()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(service, "Pool", lambda progress: shared)
        yield
    pool.Pool.close(shared)


@pytest.fixture
def explain(fuseir, tmp_path, monkeypatch):
    """The JSON for a file, or for ops on inputs a, b and c. Of nvFuser's 30 options, only those given are tried."""

    def run(source, *shapes, on="compile", release=real.NEWEST, options=(), calls=None):
        monkeypatch.setattr(cures, "listed_options", lambda *_: [tuple(one.split("=")) for one in options])
        if shapes:
            (path := tmp_path / "repro.py").write_text(script(source, shapes, calls or [shapes]))
        ran = fuseir(
            "explain", path if shapes else source, "--on", on, "--nvfuser", real.release(release).name, "--json"
        )
        found = json.loads(ran.out)
        assert ran.code == (found["blame"] is not None)
        return found

    return run


def script(body, shapes, calls):
    inputs = [
        f"{name} = fd.define_tensor(shape={shape}, contiguity={[None if n == 1 else True for n in shape]})"
        for name, shape in zip("abc", shapes, strict=False)
    ]
    lines = [*inputs, *body.replace("o.", "fd.ops.").replace("out(", "fd.add_output(").split("; ")]
    runs = [", ".join(f"torch.randn({tuple(shape)}, device='cuda')" for shape in call) for call in calls]
    head = "import torch\nfrom nvfuser import FusionDefinition\nwith FusionDefinition() as fd:\n"
    return head + "".join(f"    {line}\n" for line in lines) + "".join(f"fd.execute([{run}])\n" for run in runs)


def place(found):
    blame = found["blame"]
    return blame["stage"], blame["pass"], blame["scheduler"], blame["line"]


def test_an_error_in_a_pass_that_the_stack_does_not_name(explain):
    found = explain(LINEAR, *SQUARE, release=real.OLD, options=["NVFUSER_DISABLE=fma"])
    assert place(found) == ("pass", "ExactMappedExtentSubstitutionPass", None, None)
    assert (found["blame"]["options"], found["blame"]["files"]) == ([], ["csrc/mutator.cpp"])


def test_a_crash_has_its_native_stack_and_its_segment(explain):
    found = explain(CORPORA / "failing/scaled_cat.py", release=real.OLD)
    blame = found["blame"]
    assert (found["outcome"], blame["stage"], blame["pass"], blame["options"]) == ("crash", "lower", None, None)
    assert "T3" in found["segments"][blame["segment"]]["inputs"]
    assert "nvfuser::GpuLower::analysis" in blame["stack"] and len(blame["stack"]) < 40
    assert any(frame.startswith("[a recursion") for frame in blame["stack"])
    assert any(sentence.startswith("MovePadPass wrote") for sentence in blame["evidence"])


def test_reduce_reports_the_blame(fuseir, tmp_path):
    (tmp_path / "big.py").write_text(script(LINEAR, SQUARE, [SQUARE]))
    flags = ("--nvfuser", real.release(real.OLD).name, "-o", tmp_path / "small.py", "--json", "--fresh")
    ran = fuseir("reduce", tmp_path / "big.py", *flags)
    name = "ExactMappedExtentSubstitutionPass"
    assert (json.loads(ran.out)["blame"]["pass"], json.loads(ran.out)["blame"]["options"]) == (name, None)
    assert f"blame: the pass {name}\n" in ran.err
    assert f"### Blame\n\n- To blame: the pass `{name}`\n" in (tmp_path / "small.report.md").read_text()


def test_arguments_that_do_not_fit_are_no_fault_of_nvfusers(explain):
    found = explain("out(o.neg(a))", [4, 8], calls=[[[4, 8]], [[4, 8, 2]]], release=real.OLD)
    assert place(found) == ("define", None, None, 7)
    assert "not in nvFuser" in found["blame"]["evidence"][0]


def test_an_error_in_the_segmenter(explain):
    body = "m = o.max(a, [0], keepdim=True); p = o.pad(m, [0, 1]); n = o.max(p, [0], keepdim=True); "
    found = explain(body + "t = o.maximum(n, m); out(o.pad(t, [0, 1])); out(o.sub(p, n))", [6])
    assert found["signature"].startswith("compute_at_map.cpp")
    assert place(found) == ("segment", None, None, None)


def test_a_pass_that_changes_a_shape(explain):
    found = explain("e = o.broadcast_in_dim(a, [8, 4], [0]); out(o.max(e, [1], keepdim=True))", [8])
    assert (found["outcome"], *place(found)[:2]) == ("mismatch", "pass", "RemoveBcastSqueeze")


def test_a_pass_that_leaves_an_expand_which_cannot_be_run(explain):
    body = "m = o.max(o.broadcast_in_dim(a, [8, 4], [0]), [1]); e = o.broadcast_in_dim(m, [8, 2], [0]); "
    found = explain(body + "out(o.add(o.pad(e, [0, 0, 1, 0]), b))", [8], [9, 2])
    assert (found["outcome"], *place(found)[:2]) == ("error", "pass", "RemoveBcastSqueeze")


def test_an_error_is_traced_to_the_segment_that_gave_a_wrong_shape(explain):
    found = explain(f"{LOSES_EXPANSION}; out(o.maximum(m, b))", [8], [4])
    assert (found["outcome"], *place(found)) == ("error", "schedule", None, "reduction", FIRST_OP + 2)


def test_an_exception_with_no_stack_is_placed_by_the_dumps(explain):
    body = "t = o.sub(o.slice(a, [0], [2], [1]), b); e = o.broadcast_in_dim(t, [2, 2], [1]); "
    body += "out(o.cat([c, o.broadcast_in_dim(e, [2, 2, 2], [0, 2])], 1))"
    found = explain(body, [4], [2], [2, 2, 2])
    assert found["signature"].endswith("unordered_map::at")
    assert (*place(found), found["blame"]["stack"], found["blame"]["files"]) == ("lower", None, "resize", None, [], [])


@pytest.mark.parametrize("more, is_cured", [("", True), (f"; {SHIFTED}; out(s)", False)])
def test_a_cure_found_with_no_values_must_give_the_right_ones(explain, more, is_cured):
    option = "NVFUSER_ENABLE=host_ir_lowering"
    found = explain(f"{LOSES_EXPANSION}; out(m){more}", [8], options=[option])
    assert place(found) == ("schedule", None, "reduction", FIRST_OP + 1)
    assert found["blame"]["options"] == [option] * is_cured
    assert ("is no cure: on the CPU device" in found["blame"]["evidence"][-1]) != is_cured


def test_a_pass_that_computes_something_else(explain):
    found = explain(CORPORA / "failing/upsample_cat.py", on="cpu")
    assert place(found) == ("pass", "MoveRepeatForwardPass", "resize", 13)


def test_the_first_wrong_segment_and_tensor_among_right_ones(explain):
    body = "a = o.segment_set(o.abs(a)); " + SHIFTED + "; out(o.exp(o.segment_set(o.neg(s))))"
    found = explain(body, [8], on="cpu")
    assert len(found["segments"]) == 3
    assert place(found) == ("kernel", None, "resize", FIRST_OP + 2)
    assert found["segments"][found["blame"]["segment"]]["scheduler"] == "resize"


def test_only_the_option_that_cures_wrong_values_is_listed(explain):
    body = "h = o.reshape(o.slice(o.reshape(a, [2, 4]), [0, 0], [2, 2], [1, 1]), [4]); "
    options = ["NVFUSER_DISABLE=fma", "NVFUSER_DISABLE=resize_scheduler"]
    found = explain(body + "out(o.maximum(o.cat([h, b], 0), a))", [8], [4], on="cpu", options=options)
    assert (*place(found), found["blame"]["options"]) == ("kernel", None, "resize", FIRST_OP + 2, options[1:])


@pytest.mark.parametrize(
    "body, stage",
    [("t = o.neg(c); out(t, a); out(t, b)", "define"), ("out(o.neg(c), a); out(o.add(a, b))", "segment")],
)
def test_an_update_in_place_that_goes_wrong(explain, body, stage):
    assert place(explain(body, [4, 4], [4, 4], [4, 4], on="cpu"))[:2] == (stage, None)


def test_a_kernel_that_traps(explain):
    body = "t = o.slice(a, [1], [3], [1]); out(o.neg(o.broadcast_in_dim(t, [2, 8], [0]))); out(o.cat([t, b], 0))"
    found = explain(body, [3], [2], on="cpu")
    assert (found["signature"], *place(found)[:3]) == ("misaligned address", "kernel", None, "resize")


def test_a_healthy_fusion_has_no_blame(explain):
    found = explain("out(o.add(a, o.neg(a)))", [8], on="cpu")
    assert (found["outcome"], found["blame"]) == ("ok", None)
