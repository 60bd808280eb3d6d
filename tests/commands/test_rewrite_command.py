import json
from pathlib import Path

import pytest
import torch

from fuseir.editor import Editor
from fuseir.ir import Const
from fuseir.read import read_text
from fuseir.rewrite import driver
from fuseir.rewrite.pads import hoist_pads
from fuseir.rewrite.rule import Candidate, Rule, Step

ROOT = Path(__file__).parents[2]
DUMPS = ROOT / "corpora/dumps/0.2.36"
GOLDEN = ROOT / "tests/rewrite/golden/pad-hoist"


def kinds(text):
    return [op.kind for op in read_text(text)[0].ops if op.tensors]


@pytest.mark.parametrize("format", ["script", "ir", "json"])
def test_each_format_holds_the_hoisted_fusion(fuseir, format):
    ran = fuseir("rewrite", "--pad-hoist", "--format", format, stdin=(DUMPS / "cat_relu.log").read_text())
    assert ran.code == 0
    assert "warning" not in ran.err and "# Note" not in ran.out
    assert kinds(ran.out) == ["pad", "pad", "relu", "add"]


def test_json_still_takes_other_sizes(fuseir, tmp_path):
    hoisted, given, saved = (tmp_path / name for name in ("hoisted.json", "inputs.pt", "saved.pt"))
    assert fuseir("rewrite", ROOT / "corpora/cat_relu.py", "--pad-hoist", "--verify", "--json", "-o", hoisted).code == 0
    assert [found["code"] for found in json.loads(hoisted.read_text())["diagnostics"]] == ["verified", "rewritten"]
    assert (
        read_text(hoisted.read_text())[0].examples == read_text((ROOT / "corpora/cat_relu.py").read_text())[0].examples
    )
    a, b = torch.randn(3, 2, 7), torch.randn(3, 2, 4)
    torch.save([a, b], given)
    ran = fuseir("run", hoisted, "--inputs", given, "--save", saved)
    assert (ran.code, "warning" in ran.err) == (0, False)
    assert torch.equal(torch.load(saved)["outputs"][0], torch.cat([a, b.relu()], -1))


def test_text_says_which_fills_it_cannot_show(fuseir):
    ran = fuseir("rewrite", DUMPS / "cat_exp.log", "--pad-hoist", "--format", "ir")
    assert ran.err.count("=-inf [not-printed]") == 2


def test_an_unknown_fill_blocks_the_rule_until_it_is_given(fuseir):
    ran = fuseir("rewrite", DUMPS / "pad_fill.log", "--pad-hoist", "--explain")
    assert kinds(ran.out) == ["exp", "pad"]
    assert "its fill is not known; give it with --fill T" in ran.err and "[unchanged]" in ran.err
    assert kinds(fuseir("rewrite", DUMPS / "pad_fill.log", "--pad-hoist", "--fill", "1").out) == ["pad", "exp"]


def test_an_unknown_op_stops_a_pad_and_stays(fuseir):
    text = fuseir("parse", ROOT / "corpora/cat_norm.py", "--format", "ir").out.replace("tanhf(", "novel(")
    hoisted = fuseir("rewrite", "--pad-hoist", "--format", "ir", "--explain", stdin=text)
    assert hoisted.code == 0
    assert "= novel(" in hoisted.out and "= cat(" not in hoisted.out
    assert "a pad cannot pass T3 = novel(...)" in hoisted.err


def test_explain_names_each_rule_and_each_stop(fuseir):
    said = fuseir("rewrite", GOLDEN / "minus_zero_stops_at_relu.before.txt", "--pad-hoist", "--explain").err
    assert "[pass-pointwise]" in said and "[cat-to-add]" in said
    assert "no float32 fill makes T4 = relu(...) give exactly -0.0" in said


def test_usage_errors(fuseir, tmp_path):
    source = tmp_path / "model.py"
    source.write_text(text := (ROOT / "corpora/cat_relu.py").read_text())
    for options, code in (
        ((), "bad-usage"),
        (("--pad-hoist", "--on", "torch", "--nvfuser", "latest"), "bad-usage"),
        (("--pad-hoist", "-o", source), "would-overwrite"),
    ):
        ran = fuseir("rewrite", source, *options)
        assert (ran.code, ran.out, f"[{code}]" in ran.err) == (2, "", True)
    assert source.read_text() == text


def _refilled(value):
    """A faulty rule: it hoists, and then gives every pad this fill."""

    def candidates(fusion):
        for hoist in (offer for offer in hoist_pads(fusion) if isinstance(offer, Candidate)):
            editor = Editor(hoist.editor.finish())
            for op in (op for op in editor.fusion.ops if op.kind == "pad"):
                editor.replace(op, [op.knowing(fill=Const(value, op.out.dtype))])
            yield hoist._replace(editor=editor)

    return Rule(candidates)


@pytest.mark.parametrize(
    ("case", "fill", "seen"),
    [
        ("unary", 1e-6, "with random inputs"),
        ("minus_zero_before_reciprocal", 0.0, "with signed zeros"),
        ("negative_widths", -0.0, "zeros of the other sign"),
    ],
)
def test_verify_finds_a_changed_value(fuseir, monkeypatch, tmp_path, case, fill, seen):
    monkeypatch.setitem(driver.RULES, "pad-hoist", _refilled(fill))
    ran = fuseir("rewrite", GOLDEN / f"{case}.before.txt", "--pad-hoist", "--verify", "-o", tmp_path / "out.py")
    assert ran.code == 1
    assert seen in ran.err and "[values-changed]" in ran.err
    assert not (tmp_path / "out.py").exists()


def test_verify_is_not_fooled_by_where_an_element_lies(fuseir):
    """torch's vector and scalar code round sigmoid differently, and the pads move elements from one to the other."""
    ran = fuseir(
        "rewrite", DUMPS / "cat_exp.log", "--pad-hoist", "--verify", "--shape", "T0=301,7", "--shape", "T1=301,5"
    )
    assert ran.code == 0 and "NaN and infinities [verified]" in ran.err


def test_the_driver_names_a_rule_that_breaks_the_ir(fuseir, monkeypatch):
    def broken(fusion):
        editor = Editor(fusion)
        editor.erase(fusion.ops[0])
        yield Candidate(editor, [Step("drop", "dropped an op")])

    monkeypatch.setitem(driver.RULES, "pad-hoist", Rule(broken))
    ran = fuseir("rewrite", ROOT / "corpora/cat_relu.py", "--pad-hoist")
    assert (ran.code, ran.out) == (2, "")
    assert "the rule pad-hoist made invalid IR" in ran.err


def test_rewriting_says_when_it_stops_short_of_a_fixed_point(fuseir, monkeypatch):
    def endless(fusion):
        editor = Editor(fusion)
        editor.outputs[0] = fusion.outputs[0]._replace(value=editor.add("set", x=fusion.outputs[0].value))
        yield Candidate(editor, [Step("copy", "copied the output")])

    monkeypatch.setitem(driver.RULES, "insert-sets", Rule(endless))
    ran = fuseir("rewrite", ROOT / "corpora/cat_relu.py", "--insert-sets")
    assert (ran.code, ran.out.count("fd.ops.set(")) == (0, driver.MOST_EDITS)
    assert "warning: rewriting stopped after 200 edits, short of a fixed point: insert-sets had more" in ran.err
