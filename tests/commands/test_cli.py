import json
import subprocess
import sys

import pytest
import torch
from samples import CORPORA, one

NEW = CORPORA / "dumps" / "0.2.36"
LOG = (NEW / "cat_relu.log").read_text()
FIRST = LOG[: LOG.index("} // %kernel_math")] + "}\n"
CUT = FIRST[: FIRST.index("= relu")]
UNDEFINED = FIRST.replace("= relu(T1_", "= relu(T9_")


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


@pytest.mark.parametrize(
    "command", [["parse"], ["emit"], ["run"], ["rewrite", "--pad-hoist"]], ids=lambda words: words[0]
)
@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("", ":1: error: the input is empty, so it holds no dump. To make one"),
        ("epoch 1\nloss 0.3\n", "found no nvFuser dump or script in 2 lines of text. To make one"),
        (bytes(range(256)) * 4, ":1: error: this is binary data"),
        (CUT, f":{CUT.count(chr(10))}: error: the dump that starts on line 2 is cut off"),
        (UNDEFINED, f":{line_of(UNDEFINED, '= relu') - 1}: error: T9 is used, but it is not an input"),
        ('{"version": 99, "fusions": []}', "has version 99"),
        ('{"version": 1, "fusions": [{"inputs": []}]}', "fusion 0 in this JSON lacks 'ops'"),
        ('{"version": 1, "fusions": [', "not valid JSON"),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03", "the compressed data is cut off"),
        ("def f(fd):\n    x = fd.define_tensor([-1,\n", "error: the script is not valid Python, or is cut off"),
        ("x = fd.define_tensor([-1], True)\ny = fd.ops.sum(x, [3])", ":2: error: nvFuser would reject this call"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_input_is_named(fuseir, command, data, said):
    ran = fuseir(*command, stdin=data)
    assert (ran.code, said in ran.err) == (2, True), ran.err


def test_no_cut_gives_another_fusion_silently(fuseir):
    whole = fuseir("emit", stdin=FIRST).out
    for end in range(0, len(FIRST), 7):
        ran = fuseir("emit", stdin=FIRST[:end])
        assert ran.code == 2 or ran.out == whole, FIRST[:end]


def test_a_log_cut_later_gives_its_first_fusion_and_a_warning(fuseir):
    ran = fuseir("emit", stdin=LOG + CUT)
    assert (ran.code, ran.out) == (0, fuseir("emit", stdin=LOG).out)
    assert "warning: the dump that starts" in ran.err
    assert "--fusion N picks 1 (concretized)" in ran.err


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["missing.log"], "missing.log: error: cannot read it"),
        ([NEW], "error: cannot read it"),
        ([NEW / "cat_relu.log", "--fusion", 40], "there is no fusion 40"),
        ([NEW / "cat_relu.log", "--segment", 40], "no segment 40"),
        ([NEW / "cat_relu.log", "--shape", "T7=1"], "T7 is not an input. The inputs are T0, T1"),
        ([NEW / "cat_relu.log", "--shape", "T0=a"], "takes whole numbers"),
        ([NEW / "cat_relu.log", "--shape", "T0=2,3"], "T0 has 3 axes"),
        ([NEW / "cat_relu.log", "--shape", "T0=2,3,4", "--shape", "T1=5,3,4"], "do not fit"),
        ([NEW / "cat_relu.log", "--fill", "T2=1"], "T2 is not made by a pad"),
        ([NEW / "cat_relu.log", "--alias", "T1=T0"], "T1 is not an output"),
        ([NEW / "cat_relu.log", "--inputs", NEW / "cat_relu.log"], "cat_relu.log:1: error: this is not valid JSON"),
        ([NEW / "cat_relu.log", "-o", NEW / "cat_relu.log"], "is also an input"),
        ([NEW / "cat_relu.log", "-o", "/missing/folder/a.py"], "cannot write /missing/folder/a.py"),
    ],
)
def test_bad_option_is_named(fuseir, args, said):
    ran = fuseir("emit", *args)
    assert (ran.code, said in ran.err) == (2, True), ran.err


def test_supplied_facts_end_the_warning_and_reach_the_result(fuseir, tmp_path):
    log, saved = NEW / "pad_fill.log", tmp_path / "saved.pt"
    torch.save({"inputs": [torch.zeros(1 + 1, 2)]}, tmp_path / "inputs.pt")
    assert "warning: a dump does not print the fill" in fuseir("run", log).err
    assert fuseir("emit", log).out.startswith("# Note: a dump does not print the fill")
    ran = fuseir("run", log, "--fill", "-inf", "--inputs", tmp_path / "inputs.pt", "--save", saved)
    assert "warning" not in ran.err
    assert torch.load(saved)["outputs"][0][0].tolist() == [-torch.inf, 1, 1, -torch.inf, -torch.inf]


def test_alias_turns_an_output_into_an_update(fuseir):
    listed = json.loads(fuseir("parse", NEW / "running_mean.log", "--json").out)["fusions"][0]["outputs"][0]["name"]
    assert f"fd.add_output({listed}, T0)" in fuseir("emit", NEW / "running_mean.log", "--alias", f"{listed}=T0").out


def test_described_inputs_set_sizes_strides_and_scalars(fuseir, tmp_path):
    described = [
        {"shape": [3, 5], "stride": [1, 3], "dtype": "float16", "note": 1},
        {"shape": [5]},
        {"scalar": "1e-07"},
    ]
    (tmp_path / "inputs.json").write_text(json.dumps({"inputs": described}), encoding="utf-8-sig")
    math = fuseir("parse", CORPORA / "layer_norm.py", "--format", "ir").out
    fusion = one(fuseir("emit", "--inputs", tmp_path / "inputs.json", stdin=math).out)
    assert [(example.stride, example.value) for example in fusion.examples] == [
        ((1, 3), None),
        ((1,), None),
        (None, 1e-7),
    ]
    assert fusion.layouts["T0"].stride_order == (0, 1)


def test_one_shape_resizes_the_inputs_that_must_agree(fuseir):
    script = fuseir("emit", CORPORA / "cat_relu.py", "--shape", "T0=7,9,4").out
    assert [example.shape[:2] for example in one(script).examples] == [(7, 9), (7, 9)]


def test_a_segment_runs_on_what_the_whole_would_give_it(fuseir, tmp_path):
    log, inputs = NEW / "two_reductions.log", tmp_path / "inputs.pt"
    torch.save([torch.randn(5, 7), torch.randn(7)], inputs)
    last = len(json.loads(fuseir("parse", log, "--json").out)["fusions"][-1]["segments"]) - 1
    for name, options in (("whole", []), ("part", ["--segment", last])):
        assert fuseir("run", log, "--inputs", inputs, "--save", tmp_path / name, *options).code == 0
    whole, part = (torch.load(tmp_path / name)["outputs"] for name in ("whole", "part"))
    assert any(a.shape == b.shape and torch.allclose(a, b) for a in whole for b in part)


def test_constants_keep_every_digit_and_names_stay(fuseir):
    script = fuseir("emit", NEW / "split_heads.log").out
    assert "T3 = fd.ops.mul(T2, 0.123456789012345)" in script
    assert "fuseir" not in script


def test_a_closed_pipe_is_silent():
    command = [sys.executable, "-m", "fuseir", "parse", "--format", "ir", "-"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=CORPORA.parent
    ) as child:
        child.stdout.close()
        child.stdin.write(LOG.encode())
        child.stdin.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


@pytest.mark.parametrize(
    "args", [["parse"], ["check"], ["emit"], ["rewrite", "--pad-hoist"], ["diff", "corpora/cat_relu.py"]]
)
def test_torch_is_imported_only_to_compute(args):
    command = [sys.executable, "-X", "importtime", "-m", "fuseir", *args, NEW / "cat_relu.log"]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=CORPORA.parent)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "lark" in imported
    assert "torch" not in imported
