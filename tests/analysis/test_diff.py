import json
import re
from pathlib import Path

import pytest
import real

from fuseir.analysis.diff import diff
from fuseir.diagnostics import FuseirError
from fuseir.ir import Expr, Scalar
from fuseir.read import read_text

CORPORA = Path(__file__).parents[2] / "corpora"
NEW, OLD = CORPORA / "dumps/0.2.36", CORPORA / "dumps/0.2.6"


def dump(body, outputs="T9", inputs="T0"):
    """Writes `T3` out as a float tensor of one axis, unless it is written out already."""

    def tensor(found):
        memory = "g" if found[0] in f"{inputs} {outputs}".split() else "l"
        return f"{found[0]}_{memory}_float[iS{found[1]}{{i0}}]"

    listed = ["".join(f"  {name}\n" for name in names.split()) for names in (inputs, outputs)]
    text = f"Inputs:\n{listed[0]}Outputs:\n{listed[1]}\n%kernel_math {{\n{body}\n}}\n"
    return re.sub(r"T(\d+)\b", tensor, text)


def script(*lines, shape="[4, 6]"):
    head = ["def nvfuser_fusion_id0(fd: FusionDefinition):", f"x = fd.define_tensor({shape}, True, DataType.Float)"]
    return "\n    ".join([*head, *lines]) + "\n"


def compare(a, b):
    return diff(read_text(a)[0], read_text(b)[0])


def summary(difference):
    return [(change.kind, (change.before or change.after).name) for change in difference.changes]


def test_one_value_used_twice_is_not_two_equal_ops():
    shared = dump("T1 = -T0;\nT9 = T1 + T1;")
    twice = dump("T1 = -T0;\nT2 = -T0;\nT9 = T1 + T2;")
    assert summary(compare(shared, twice)) == [("added", "T2"), ("changed", "T9")]
    assert summary(compare(twice, shared)) == [("removed", "T2"), ("changed", "T9")]


def test_which_of_two_equal_ops_is_shared_matters():
    start = "T1 = -T0;\nT2 = -T0;\nT3 = T1 + T2;\n"
    assert len(compare(dump(start + "T9 = T3 * T1;"), dump(start + "T9 = T3 * T2;")).changes) == 1


@pytest.mark.parametrize(
    "a, b",
    [
        ("T9 = fmax(T0, T0);", "T9 = max(T0, T0);"),
        ("T9 = view( T0 )", "T9 = reshape( T0 )"),
        ("T9 = expf(T0);", "T9 = exp(T0);"),
        ("T9 = Set( T0 )", "T9 = Set( T0, cache_op=Streaming )"),
        ("i5 = i0 + 1;\nT9 = pad( T0, {i5, 0} )", "T9 = pad( T0, {( i0 + 1 ), 0} )"),
        (
            "T9_g_float[bS1{1}, iS2{i0}] = broadcast( T0 )",
            "T9_g_float[bS1{1}, iS2{i0}] = broadcast( T0, flags = {true, false} )",
        ),
    ],
)
def test_spelling_makes_no_difference(a, b):
    assert compare(dump(a), dump(b)).same


@pytest.mark.parametrize(
    "a, b",
    [
        ("T9 = T0 * double(0);", "T9 = T0 * double(-0);"),
        ("T9 = T0 * double(2);", "T9 = T0 * float(2);"),
        ("T9 = Set( T0 )", "T9 = CpAsync( T0 )"),
        ("T9 = Set.Permute( T0 )", "T9 = SegmenterSet.Permute( T0 )"),
        ("T9 = Set( T0, cache_op=Global )", "T9 = Set( T0, cache_op=Streaming )"),
        ("T9 = frob( T0, fast );", "T9 = frob( T0, slow );"),
        ("T1 = -T0;\nT9 = -T1;", "T1_s_float[iS1{i0}] = -T0;\nT9 = -T1_s_float[iS1{i0}];"),
        ("T9 = -T0;", "T9_g_float[ithreadIdx.x9{i0}] = -T0;"),
        ("T9 = T0 * blockDim.x;", "T9 = T0 * blockDim.y;"),
        ("d5 = double(1) + i0;\nT9 = T0 * d5;", "f5 = double(1) + i0;\nT9 = T0 * f5;"),
        ("i5 = 2 + 2;\nT9 = T0 * i5;", "i5 = 2 * 2;\nT9 = T0 * i5;"),
        ("d5 = double(1) + double(2);\nT9 = -T0;", "d5 = double(1) + double(3);\nT9 = -T0;"),
    ],
)
def test_small_differences_count(a, b):
    assert compare(dump(a), dump(a)).same
    assert compare(dump(a), dump(b)).changes


def test_inputs_that_share_an_extent_differ_from_inputs_that_do_not():
    tied = dump("T9 = T0 + T1;", inputs="T0 T1")
    assert summary(compare(tied, tied.replace("iS1{i0}", "iS1{i7}"))) == [("changed", "T1")]


def test_a_changed_scalar_statement_is_reported_once():
    text = dump("d6 = d5 * double(2);\nd7 = -d6;\nT1 = T0 * d7;\nT9 = T1 + d7;", inputs="T0 d5")
    difference = compare(text, text.replace("double(2)", "double(3)"))
    assert summary(difference) == [("changed", "d6")]
    assert [change.before.name for change in difference.inherited] == ["T1", "T9"]


def test_sizes_downstream_of_a_change_are_not_changes_but_a_second_change_is():
    text = script("y = fd.ops.pad(x, [0, 1])", "fd.add_output(fd.ops.mul(fd.ops.exp(fd.ops.neg(y)), 2.0))")
    wider = text.replace("[0, 1]", "[0, 2]")
    difference = compare(text, wider)
    assert (summary(difference), len(difference.inherited)) == ([("changed", "T1")], 3)
    assert summary(compare(text, wider.replace("2.0", "3.0"))) == [("changed", "T1"), ("changed", "T4")]


def test_ops_between_two_insertions_are_still_paired():
    plain = dump("T1 = -T0;\nT2 = expf(T1);\nT3 = tanhf(T2);\nT9 = relu(T3);")
    with_sets = dump("T1 = -T0;\nT5 = Set( T1 )\nT2 = expf(T5);\nT3 = tanhf(T2);\nT6 = Set( T3 )\nT9 = relu(T6);")
    expected = [("added", "T5"), ("changed", "T2"), ("added", "T6"), ("changed", "T9")]
    assert summary(compare(plain, with_sets)) == expected


def test_a_dropped_input_is_told_from_the_others():
    before = dump("T5 = -T0;\nT6 = T1 * T2;\nT9 = T5 + T6;", inputs="T0 T1 T2")
    after = dump("T9 = T1 * T2;", inputs="T1 T2")
    assert [change.before.name for change in compare(before, after).changes if change.subject == "input"] == ["T0"]


def test_a_shared_extent_is_not_expanded():
    fusion = read_text(dump("T9 = -T0;"))[0]

    def with_size(kind):
        size = Expr(kind, (Scalar("i0", "int64"),) * 2, "int64")
        for _ in range(3_000):
            size = Expr("add", (size, size), "int64")
        out = fusion.ops[0].out
        return fusion._replace(
            ops=(fusion.ops[0]._replace(outputs=(out._replace(axes=(out.axes[0]._replace(extent=size),)),)),)
        )

    assert diff(with_size("mul"), with_size("mul")).same
    assert summary(diff(with_size("mul"), with_size("div"))) == [("changed", "T9")]


@pytest.mark.parametrize(
    "body, code",
    [
        ("T1 = -T9;\nT9 = -T1;", "cycle"),
        ("d1 = -d2;\nd2 = -d1;\nT9 = T0 * d2;", "cycle"),
        ("T9 = -T0;\nT9 = -T0;", "defined-twice"),
    ],
)
def test_broken_ir_is_refused(body, code):
    with pytest.raises(FuseirError) as raised:
        compare(dump(body), dump(body))
    assert raised.value.diagnostic.code == code


def test_layouts_and_allocation_domains_are_compared():
    text = (NEW / "cat_norm.log").read_text()
    assert "contiguity: t t" in text
    before, after = read_text(text)[-1], read_text(text.replace("contiguity: t t", "contiguity: f t"))[-1]
    assert {detail.what for change in diff(before, after).changes for detail in change.details} == {"contiguity"}
    name, block = next((name, block) for name, block in before.domains.items() if name == "T7")
    turned = before._replace(domains={**before.domains, name: block._replace(allocation=block.logical[::-1])})
    (change,) = diff(before, turned).changes
    assert (change.before.name, change.details[0].what) == ("T7", "allocation domain")


@pytest.mark.parametrize("folder", [OLD, NEW], ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", sorted(path.stem for path in NEW.glob("*.log")))
def test_a_script_is_the_same_as_its_real_dump_but_for_what_a_dump_hides(fuseir, folder, name):
    report = json.loads(fuseir("diff", CORPORA / f"{name}.py", folder / f"{name}.log", "--json").out)
    if (name, folder) == ("tiled_heads", NEW):
        assert not report["same"], "the first dump of a static fusion comes after the pass that moves the repeat"
        return
    assert report["same"] == (name not in ("pad_fill", "running_mean"))
    assert all(change["details"][0]["assumed"] for change in report["changes"])


def test_a_guess_is_named_and_can_be_settled(fuseir):
    files = CORPORA / "pad_fill.py", NEW / "pad_fill.log"
    guessed = fuseir("diff", *files)
    assert guessed.code == 1
    assert "fill: -1.25 -> 0.0 (one of them is a guess)" in guessed.out
    assert "[assumed-fill]" in guessed.err
    assert fuseir("diff", *files, "--fill", "-1.25").code == 0
    assert fuseir("diff", CORPORA / "running_mean.py", NEW / "running_mean.log", "--alias", "T5=T0").code == 0
    assert fuseir("diff", files[1], files[1]).out.endswith("the same, if the guesses are right\n")
    assert fuseir("diff", files[1], files[1], "--fill", "a:1", "--fill", "b:2").code == 1


def test_two_stages_of_one_log(fuseir):
    log = NEW / "cat_norm.log"
    ran = fuseir("diff", log, "--fusion", 1, "--fusion", 2)
    assert ran.code == 1
    assert "(fusion 1, concretized)" in ran.out and "(fusion 2, preseg)" in ran.out
    assert fuseir("diff", log, "--fusion", 2, "--fusion", 3).code == 0
    ends = fuseir("diff", stdin=log.read_text())
    assert "(fusion 0, before-concretization)" in ends.out and "(fusion 4, segmented)" in ends.out


def test_segments_and_schedulers(fuseir, tmp_path):
    log = NEW / "cat_norm.log"
    (tmp_path / "b.log").write_text(log.read_text().replace("inner_persistent", "transpose"))
    assert "--fusion 4 --fusion 4 compares those" in fuseir("diff", log, tmp_path / "b.log").err
    (change,) = json.loads(fuseir("diff", log, tmp_path / "b.log", "--fusion", 4, "--json").out)["changes"]
    assert change["subject"] == "segment"
    assert change["details"] == [
        {"what": "scheduler", "before": "inner_persistent", "after": "transpose", "assumed": False}
    ]
    fusion = read_text(log.read_text())[-1]
    first, second, last = fusion.segments
    moved = (first._replace(ops=(*first.ops, "T4")), second, last._replace(ops=tuple(set(last.ops) - {"T4"})))
    assert summary(diff(fusion, fusion._replace(segments=moved))) == [
        ("changed", "segment 0"),
        ("changed", "segment 2"),
    ]
    assert fuseir("diff", log, "--segment", 0, "--segment", 1).code == 1


@pytest.mark.parametrize(
    "options",
    [
        ("--fusion", 1),
        ("--fusion", 0, "--fusion", 1, "--fusion", 2),
        ("--fusion", 0, "--fusion", 99),
        ("--nvfuser", "latest"),
        ("--gpu", "A100"),
        ("missing.log",),
    ],
)
def test_bad_usage(fuseir, options):
    ran = fuseir("diff", NEW / "cat_norm.log", *options)
    assert (ran.code, ran.out) == (2, "")
    assert "error:" in ran.err


def test_a_statement_that_was_not_read_cannot_pass_as_the_same(fuseir, tmp_path):
    (tmp_path / "a.log").write_text(dump("T9 = -T0;"))
    ran = fuseir("diff", tmp_path / "a.log", "-", stdin=dump("T9 = -T0;\nT5 = (((T0;"))
    assert ran.code == 2 and "[unread-statement]" in ran.err


def test_text_from_an_input_cannot_act_on_the_terminal(fuseir, tmp_path):
    path = tmp_path / "\x1b[2Ja.log"
    path.write_text(dump("T9 = -T0;"))
    ran = fuseir("diff", path, "-", stdin=dump("T9 = relu(T0);"))
    assert "\\x1b[2Ja.log" in ran.out and "\x1b" not in ran.out + ran.err


@pytest.mark.release
def test_one_fusion_under_two_real_releases(fuseir):
    old, new = real.release(real.OLD).name, real.release().name
    ran = fuseir("diff", CORPORA / "rotate_half.py", "--nvfuser", old, "--nvfuser", new, "--json")
    report = json.loads(ran.out)
    assert (ran.code, report["before"]) == (1, f"{old} (segmented)")
    assert sum((change["kind"], change["subject"]) == ("removed", "segment") for change in report["changes"]) >= 3
