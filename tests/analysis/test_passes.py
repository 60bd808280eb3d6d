"""What each pass did, and the first that is at fault, on logs that real releases printed."""

import json
import re
import subprocess
import sys

import pytest
import real
from read.printed import body
from samples import CORPORA, DUMPS

import fuseir as api
from fuseir.analysis.passes import first_fault, passes_in, step
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.read import read_text
from fuseir.read.context import with_contexts
from fuseir.report.diff import short_diff

CAT = CORPORA / "passes/0.2.22/cat_relu.log"
HEADS, OLD_HEADS = CORPORA / "passes/0.2.36/split_heads.log", CORPORA / "passes/0.2.6/split_heads.log"
UPSAMPLE = CORPORA / "passes/0.2.36/upsample_cat.log"


def stages_in(text):
    return with_contexts([stage for stage in read_text(text) if stage.stage != "math"])


def did(text, most=99):
    return {one.name: short_diff(one.difference, most) for one in passes_in(stages_in(text)) if one.changed}


def spoilt(path, name, old, new):
    """The log, as it would be if one pass had put `new` for `old`."""
    before, header, after = path.read_text().partition(f"Fusion after pass: {name}\n")
    assert header and re.search(old, after)
    return before + header + re.sub(old, new, after)


def test_only_the_passes_that_did_something_have_changes():
    assert did(CAT.read_text()) == {
        "MovePadPass": [
            "- T2 = relu(T1)",
            "~ T6 = pad(T1, widths=[0, 0, 0, 0, i20, 0], fill=0.0?), "
            "was T4 = pad(T2, widths=[0, 0, 0, 0, i20, 0], fill=0.0)",
            "- T5 = cat(xs=[T3, T4], dim=2)",
            "+ T7 = relu(T6)",
            "+ T8 = add(T3, T7)",
            "~ output 0: T8, was T5",
        ],
        "ExactMappedExtentSubstitutionPass": ["~ T1: float32[i0, i1, i6], was float32[i4, i5, i6]"],
    }


@pytest.mark.parametrize("path", [CAT, HEADS, OLD_HEADS, UPSAMPLE], ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_pass_is_listed_in_order_and_one_that_changes_the_text_has_changed(path):
    text = path.read_text()
    bodies = re.findall(r"Fusion (?:before|after pass:) (\w+):?\n(.*?)\n\}", text, re.DOTALL)
    passes = passes_in(stages_in(text))
    assert [one.name for one in passes] == [name for name, _ in bodies[1:-1]]
    for one, (_, before), (_, after) in zip(passes, bodies, bodies[1:], strict=False):
        assert one.changed == (before != after) or one.name == "MarkAliasesPreparePass"


@pytest.mark.parametrize("path", [HEADS, OLD_HEADS], ids=["new", "old"])
def test_an_allocation_domain_is_laid_to_the_pass_that_sets_it(path):
    ((name, lines),) = did(path.read_text()).items()
    assert name == "MarkAliasesPreparePass"
    assert [line.partition(" -> ")[0] for line in lines] == [f"~ T{n}: allocation domain none" for n in (1, 2)]


def test_a_pass_whose_layouts_the_log_does_not_show_says_so():
    def unseen(path):
        passes = passes_in(stages_in(path.read_text()))
        return [one.name for one in passes if any("may have set" in x.message for x in one.difference.diagnostics)]

    assert (unseen(OLD_HEADS), unseen(HEADS)) == (["AllocationDomainPass"], [])


def test_a_short_diff_keeps_to_its_lines_and_counts_the_rest():
    assert did(CAT.read_text(), 3)["MovePadPass"] == [
        "- T2 = relu(T1)",
        "- T5 = cat(xs=[T3, T4], dim=2)",
        "and 2 added, 2 changed",
    ]
    assert did(CAT.read_text(), 1)["MovePadPass"] == ["2 removed, 2 added, 2 changed"]


def test_a_tensor_that_keeps_its_name_is_not_taken_for_its_copy():
    x, t1, t2, t3, t4 = (f"T{n}_g_float[iS{n}{{i0}}]" for n in range(5))
    kept = [f"{t1}\n   = -{x};", f"{t3}\n   = relu({t1});"]
    before = body([x], [t2, t3], *kept, f"{t2}\n   = abs({t1});")
    after = body([x], [t2, t3], *kept, f"{t4}\n   = -{x};", f"{t2}\n   = abs({t4});")
    assert short_diff(step(read_text(before + after), 1), 9) == ["+ T4 = neg(T0)", "~ T2 = abs(T4), was abs(T1)"]


def test_a_short_diff_leaves_out_an_op_whose_operand_was_made_anew_under_its_name():
    stages = read_text((CORPORA / "dumps/0.2.36/layer_norm.log").read_text())
    lines = short_diff(step(stages, len(stages) - 1), 99)
    assert lines[0].startswith("- T3, T4, T5 = welford") and [line[0] for line in lines[1:]] == ["+"] * 5


def test_a_pass_is_not_called_idle_where_the_log_begins_with_it():
    text = CAT.read_text()
    first, second, *_ = passes_in(stages_in(text[text.index("Fusion after pass: MovePadPass") :]))
    assert (first.name, first.changed, second.changed) == ("MovePadPass", None, False)


@pytest.mark.parametrize("path", [HEADS, OLD_HEADS], ids=["new", "old"])
def test_diff_sees_allocation_domains_that_neither_stage_prints(fuseir, path):
    marked = [stage.stage for stage in read_text(path.read_text())].index("after:MarkAliasesPreparePass")
    ran = fuseir("diff", path, "--fusion", 0, "--fusion", marked)
    assert ran.code == 1 and ran.out.count("allocation domain: none -> ") == 2
    assert fuseir("diff", path, "--fusion", marked, "--fusion", 0).out.count(" -> none") == 2
    assert fuseir("diff", path, "--fusion", 0, "--fusion", marked - 1).code == 0


def test_diff_of_a_whole_log_sees_allocation_domains_or_says_that_it_cannot(fuseir):
    assert fuseir("diff", HEADS).out.count("allocation domain: none -> ") == 2
    assert "allocation domains" in fuseir("diff", OLD_HEADS).err


def test_diff_sees_allocation_domains_between_two_logs(fuseir, tmp_path):
    (other := tmp_path / "other.log").write_text(
        re.sub(r"(allocation domain: \()(iS7\{6\}), (iS8\{4\})", r"\1\3, \2", HEADS.read_text())
    )
    ran = fuseir("diff", HEADS, other, "--fusion", 20)
    assert ran.code == 1 and "allocation domain: iS7{6}, iS8{4}, iS9{4} -> iS8{4}, iS7{6}, iS9{4}" in ran.out


FAULTS = {
    "another op": (CAT, "MovePadPass", r"= relu\(", "= abs(", "values", "T8"),
    "another operator": (CAT, "AllocationDomainPass", r"\n   \+ T7", "\n   - T7", "values", "T8"),
    "a pad on the other side": (CAT, "RemoveBcastSqueeze", r"i20, 0\}", "0, i20}", "values", "T6"),
    "another constant": (OLD_HEADS, "ConsecutiveCastPass", r"0\.1234", "0.2234", "values", "T3"),
    "a shared axis": (CAT, "MovePadPass", r"iS27\{", "iS23{", "broken", "T7"),
    "a lost statement": (CAT, "SegmentInplaceUpdate", r"T7_l[^\n]*\n   = relu[^\n]*\n", "", "broken", "T7"),
    "another output": (
        HEADS,
        "MoveGatherPass",
        r"(Outputs:\n  )T3_g.*",
        r"\1T1_l_float[iS2{6}, iS5{4}rf, iS6{4}rf]",
        "type",
        "T1",
    ),
}


@pytest.mark.parametrize(("path", "name", "old", "new", "kind", "tensor"), FAULTS.values(), ids=FAULTS)
def test_check_names_the_pass_that_is_at_fault(fuseir, path, name, old, new, kind, tensor):
    text = spoilt(path, name, old, new)
    ran = fuseir("check", "--json", stdin=text)
    report = json.loads(ran.out)
    found, first = report["faulty_passes"][0], report["diagnostics"][0]
    assert (ran.code, len(report["faulty_passes"])) == (1, 1)
    assert (found["pass"], found["kind"], found["tensor"]) == (name, kind, tensor)
    assert read_text(text)[found["fusion"]].stage == f"after:{name}"
    assert first["code"] == "faulty-pass" and name in first["message"] and tensor in first["message"]


def test_check_finds_a_real_miscompilation_and_shows_its_line(fuseir):
    ran = fuseir("check", UPSAMPLE)
    assert ran.code == 1 and "first faulty pass: MoveRepeatForwardPass (fusion 11)" in ran.out
    assert "T13, which replaces T6, differs" in ran.err and re.search(r"> +\d+ \| T13_l_float", ran.err)
    assert [one.code for one in api.check(api.read_all(UPSAMPLE))] == ["faulty-pass"]


def test_each_compilation_of_a_log_is_judged_by_itself_and_a_repeat_once(fuseir):
    text = HEADS.read_text() + UPSAMPLE.read_text() * 2 + spoilt(CAT, "MovePadPass", r"= relu\(", "= abs(")
    found = json.loads(fuseir("check", "--json", stdin=text).out)["faulty_passes"]
    assert [one["pass"] for one in found] == ["MoveRepeatForwardPass", "MovePadPass"]


def test_a_launchers_prefix_changes_nothing(fuseir):
    text = "".join(f"[rank0]: {line}\r\n" for line in UPSAMPLE.read_text().splitlines())
    assert fuseir("check", stdin=text).out == fuseir("check", UPSAMPLE).out


@pytest.mark.parametrize("path", [CAT, HEADS, OLD_HEADS], ids=lambda path: path.parent.name)
def test_a_healthy_log_has_no_fault_and_nothing_unchecked(fuseir, path):
    ran = fuseir("check", path, "--json")
    assert (ran.code, json.loads(ran.out)["faulty_passes"]) == (0, []) and "pass-unchecked" not in ran.out


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_healthy_stages_have_no_fault(path):
    assert first_fault(with_contexts(read_text(path.read_text())), values=True) is None


def test_a_dtype_that_an_old_release_does_not_print_again_is_no_fault():
    listed = "Inputs:\n  T0_g[ iS0{i0} ], bool\nOutputs:\n  T1_g[ iS1{i0} ], int\n"
    body = "\n%kernel_math {\nT1_g[ iS1{i0} ]\n   = where(T0_g[ iS0{i0} ]\n  , 3\n  , 5);\n}\n"
    text = f"Fusion before concretization:\n{listed}{body}Concretized Fusion:\n{body}"
    stages = read_text(f"{text}Fusion IR after pre-segmenter optimization passes:\n{listed}{body}")
    assert [stage.outputs[0].value.dtype for stage in stages] == ["int32"] * 3 and first_fault(stages) is None


def test_no_pass_is_blamed_for_what_was_broken_before(fuseir):
    ran = fuseir("check", stdin=CAT.read_text().replace("iS9{", "iS0{"))
    assert ran.code == 1 and "broken before the first pass" in ran.err and "faulty" not in ran.out + ran.err


def test_no_pass_is_named_where_the_stage_before_it_is_damaged(fuseir):
    text = spoilt(CAT, "MovePadPass", r"= relu\(", "= abs(")
    before, header, after = text.partition("Fusion after pass: MoveSplitCatPass\n")
    ran = fuseir(
        "check", "--json", stdin=before + header + after.replace("= relu(T1_g_float[", "= relu(T1_g_float[ @ ", 1)
    )
    report = json.loads(ran.out)
    assert [one["pass"] for one in report["faulty_passes"]] == [None]
    assert "may be older" in ran.out and "pass-unchecked" in ran.out


def test_check_needs_torch_only_for_values_and_says_so_without_it():
    program = "import sys; sys.modules['torch'] = None; from fuseir.cli import app; app()"

    def check(path):
        return subprocess.run([sys.executable, "-c", program, "check", path], capture_output=True, text=True)

    plain, idle, changing = map(check, (DUMPS[0], HEADS, CAT))
    assert [ran.returncode for ran in (plain, idle, changing)] == [0, 0, 0]
    assert ["need torch" in ran.stderr for ran in (plain, idle, changing)] == [False, False, True]


@pytest.mark.release
@pytest.mark.parametrize("name", ["cat_nested", "rotate_half", "tiled_heads", "running_mean", "pad_fill"])
def test_what_the_newest_release_prints_for_a_healthy_fusion_has_no_fault(name):
    runner = real.runner(real.release(), CompileOnly())
    outcome = runner.run(api.emit(api.read(CORPORA / f"{name}.py")), env={"NVFUSER_DUMP": "pre_segmenter_logging"})
    stages = stages_in(outcome.dump)
    assert len(passes_in(stages)) > 15 and first_fault(stages, values=True) is None
