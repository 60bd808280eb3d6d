import io
import os
import pickle
import re
import threading
from collections.abc import Mapping

import pytest
import torch
from printed import RARE_STATEMENTS, body, body_with
from samples import CORPORA, DUMPS, SCRIPTS, one

from fuseir.analysis.reference.compare import first_difference
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.sizes import sized
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import FuseirError
from fuseir.emit.json import emit_json
from fuseir.emit.text import emit_text
from fuseir.read import iter_fusions, read_text
from fuseir.read.context import with_context
from fuseir.workflows.select.segment import segment_of

each_dump = pytest.mark.parametrize("path", DUMPS, ids=lambda path: f"{path.parent.name}/{path.stem}")
NEW = CORPORA / "dumps" / "0.2.36"


def tokens(text):
    return re.findall(r"\w+|[^\s,;]", text.replace("// %kernel_math", ""))


def warnings_of(fusion):
    return [found.code for found in (*fusion.diagnostics, *assumptions(fusion)) if found.severity != "note"]


@each_dump
def test_finds_every_body_segment_and_edge(path):
    text = path.read_text()
    fusions = read_text(text)
    assert len(fusions) == text.count("\n%kernel")
    assert sum(len(fusion.segments) for fusion in fusions) == text.count("\ng{(")
    assert sum(len(fusion.edges) for fusion in fusions) == text.count("e{ ")
    assert [found for fusion in fusions for found in fusion.diagnostics if found.severity != "note"] == []
    assert read_text(emit_json(fusions)) == fusions


@each_dump
def test_math_bodies_print_as_they_were_read(path):
    for text in re.findall(r"^Inputs:\n(?:  .*\n|Outputs:\n)*\n%kernel_math \{\n(?:.+\n)*?\}", path.read_text(), re.M):
        assert tokens(emit_text(one(emit_json([one(text)])))) == tokens(text)
    last = read_text(path.read_text())[-1]
    assert emit_text(one(emit_text(last))) == emit_text(last)


@each_dump
def test_every_stage_computes_what_the_script_does(path):
    script = (CORPORA / f"{path.stem}.py").read_text()
    wanted = one(script)
    inputs = make_inputs(sized(wanted).sizes.examples)
    log = read_text(path.read_text() + script)
    for at in range(len(log) - 1):
        assert first_difference(wanted, evaluate(with_context(log, at), inputs), evaluate(wanted, inputs)) is None


@each_dump
def test_segments_in_turn_compute_the_whole(path):
    whole = read_text(path.read_text())[-1]
    whole = whole._replace(examples=one((CORPORA / f"{path.stem}.py").read_text()).examples)
    inputs = make_inputs(sized(whole).sizes.examples)
    values = dict(zip((value.name for value in whole.inputs), inputs, strict=True))
    for at in range(len(whole.segments)):
        part = segment_of(whole, at, [])
        given = [values[value.name] for value in part.inputs]
        assert [example.shape for example in part.examples] == [getattr(x, "shape", None) for x in given]
        values |= zip((output.value.name for output in part.outputs), evaluate(part, given).outputs, strict=True)
    got = [values[output.value.name] for output in whole.outputs]
    assert first_difference(whole, (got, inputs), evaluate(whole, inputs)) is None


def frozen(part):
    """The same data, with each mapping as a tuple of its items."""
    if isinstance(part, Mapping):
        part = tuple(part.items())
    return tuple(map(frozen, part)) if isinstance(part, tuple) else part


@pytest.mark.parametrize("path", [*DUMPS[::5], *SCRIPTS], ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_fusion_holds_only_hashable_and_picklable_values(path):
    fusions = read_text(path.read_text())
    for fusion in map(frozen, (*fusions, *read_text(emit_json(fusions)))):
        assert hash(pickle.loads(pickle.dumps(fusion))) == hash(fusion)


def test_keeps_what_the_text_says():
    fusion = read_text((CORPORA / "dumps/0.2.6/cat_relu.log").read_text())[0]
    pad = next(op for op in fusion.ops if op.kind == "pad")
    assert (pad.out.dtype, pad.out.axes[2].kind, pad.out.axes[2].rf, pad.assumed) == ("float32", "?", True, ())
    assert (CORPORA / "dumps/0.2.6/cat_relu.log").read_text().split("\n")[pad.line - 1].startswith(pad.out.name)


def test_an_unprinted_fill_is_a_warning_and_a_computed_one_is_found():
    assert warnings_of(read_text((NEW / "pad_fill.log").read_text())[0]) == ["assumed-fill"]
    x, out = "T0_g_float[iS0{2}]", "T1_g_float[iS2{3}rf]"
    fusion = one(body([x, "d1"], [out], "d2 = d1 * d1;", f"{out} = pad( {x}, {{1, 0}} )"))
    assert warnings_of(fusion) == []
    assert evaluate(fusion, [torch.zeros(2), 3.0]).outputs[0].tolist() == [9, 0, 0]


@pytest.mark.parametrize(
    ("axes", "dims", "warned"),
    [
        ("iS5{4}, iS3{4}, iS4{4}", (2, 0, 1), False),  # Fresh numbers give the order.
        ("iS20{4}, iS3{4}, iS31{4}", (1, 0, 2), True),  # A pass has renumbered them.
        ("iS3{4}, iS4{4}, iS5{4}", (0, 1, 2), True),
    ],
)
def test_permutation_of_equal_sizes(axes, dims, warned):
    x, out = "T0_g_float[iS0{4}, iS1{4}, iS2{4}]", f"T1_g_float[{axes}]"
    fusion = one(body([x], [out], f"{out} = Set.Permute( {x} )"))
    assert (fusion.ops[0].args["dims"], warnings_of(fusion)) == (dims, ["assumed-dims"] * warned)


def test_a_later_stage_gives_the_layout():
    log = read_text((NEW / "split_heads.log").read_text())
    bare = log[0]._replace(layouts={}, stage="math")
    assert with_context([bare, *log], 0).layouts["T0"].contiguity == (False, False)


def test_an_unknown_op_stays_and_is_named_only_when_needed(fuseir):
    x, dead, out = "T0_g_float[iS0{i0}]", "T1_l_float[iS1{i0}]", "T2_g_float[iS2{i0}]"
    statement = f"{dead} = wobble( {x}, by = 3 )"
    text = body([x], [out], statement, f"{out} = -{x};")
    assert tokens(statement) == tokens(emit_text(one(emit_json([one(text)]))).split("\n")[6])
    assert [fuseir(*args, stdin=text).code for args in (["parse"], ["parse", "--strict"], ["emit"])] == [0, 1, 0]
    refused = fuseir("emit", stdin=text.replace(f"-{x}", f"-{dead}"))
    assert refused.code == 2
    assert "<stdin>:7: error: fuseir does not know the op `wobble`" in refused.err


@pytest.mark.parametrize(
    ("tensor", "why"),
    [
        ("T1_g_float[iblockIdx.x9{( ceilDiv(i0, 128) )}, ithreadIdx.x8{128}_p] ca_pos( 2 )", "scheduled"),
        ("T1_g_float[ideviceIdx.x1{i0}] (DeviceMesh{0 1})", "sharded"),
    ],
)
def test_scheduled_ir_is_shown_but_not_run(fuseir, tensor, why):
    text = body(["T0_g_float[iS0{i0}]"], [tensor], f"{tensor} = -T0_g_float[iS0{{i0}}];")
    assert tensor in fuseir("parse", "--strict", "--format", "ir", stdin=text).out
    with pytest.raises(FuseirError, match=why):
        evaluate(one(text))


@pytest.mark.parametrize("statement", RARE_STATEMENTS)
def test_rare_statements_print_as_they_were_read(statement):
    text = body_with(statement)
    assert tokens(emit_text(one(emit_json([one(text)])))) == tokens(text)


def test_repeats_are_parsed_once_and_counted(fuseir):
    text = "step\n" + (NEW / "cat_relu.log").read_text()
    once, thrice = read_text(text), read_text(text * 3)
    assert [fusion.ops for fusion in thrice[len(once) : 2 * len(once)]] == [fusion.ops for fusion in once]
    assert thrice[-1].ops is thrice[len(once) - 1].ops
    assert thrice[-1].line == once[-1].line + 2 * text.count("\n")
    assert f"{len(thrice)} fusions, {len(once)} distinct" in fuseir("parse", stdin=text * 3).out


def test_a_pipe_is_read_as_it_arrives():
    reading, writing = os.pipe()
    first = []
    with open(reading, "rb") as source, open(writing, "wb", buffering=0) as sink:
        sink.write((NEW / "cat_relu.log").read_bytes())
        waiting = threading.Thread(target=lambda: first.append(next(iter_fusions(source))))
        waiting.start()
        waiting.join(30)
        assert [fusion.stage for fusion in first] == ["before-concretization"]


def test_any_chunking_gives_the_same_result():
    class Trickle(io.BytesIO):
        def read1(self, size):
            return self.read(37)

    data = (NEW / "two_reductions.log").read_bytes().replace(b"\n", b"\r\n") * 2
    assert list(iter_fusions(Trickle(data))) == list(iter_fusions(io.BytesIO(data)))


def test_a_copy_of_a_scalar_takes_two_lines():
    x, y = "T0_g_float[iS0{i0}]", "T1_g_float[iS2{( i0 + ( i1 ) )}rf]"
    text = body([x, "i1"], [y], "i5", "   = Set( i1, cache_op=Streaming )", y, f"   = pad( {x}, {{0, i5}} )")
    fusion = one(text)
    assert fusion.diagnostics == () and tokens(emit_text(fusion)) == tokens(text)
    assert evaluate(fusion, [torch.ones(2), 3]).outputs[0].tolist() == [1, 1, 0, 0, 0]
    assert [found.code for found in one(text.replace("i5\n", "i7\ni5\n")).diagnostics] == ["foreign-line"]


def test_statements_that_are_only_shown_are_known():
    a, b, c, d, e, f = (f"T{n}_l_float[ithreadIdx.x{n}{{128}}] ca_pos( 1 )" for n in range(6))
    merged = f"{d}(Avg),\n{e}(Var),\n{f}(Count)\n = Welford ( {a}(Avg)\n  {b}(Var)\n  {c}(Count)"
    initial = "\n  initial value = float(0)(Avg)\n  float(0)(Var)\n  0(N)"
    statements = {
        f"{merged}\n  allreduce = false )": "merge_welford",
        f"{merged}{initial}\n  allreduce = true )": "merge_welford",
        f"{d} = waitForPriorGrid({a}, {b})": "wait_for_grid",
        f"{d} = launchDependentGrid({a})": "launch_grid",
        f"{d}\n = preprocessGroupedMatmulInputSf(\n input = {a},\n input_offsets = {b},\n output_offsets = {c},\n"
        " layout = Block128x4\n)": "scale_layout",
        f"{d} = CutlassNvfp4GroupedMmaOp(mat1={a}, mat2={b}, scale1={c}, scale2={c}, alpha={c}, problem_sizes={c}, "
        f"expert_offsets={c}, sf_offsets={c})": "nvfp4_grouped_mm",
    }
    for statement, kind in statements.items():
        text = body([a, b, c], [d], statement)
        fusion = one(emit_json([one(text)]))
        assert ([op.kind for op in fusion.ops], fusion.diagnostics) == ([kind], ())
        assert tokens(emit_text(fusion)) == tokens(text)


def test_a_dump_that_another_thread_broke_into_says_how_to_avoid_it():
    x, y = "T0_g_float[iS0{i0}]", "T1_g_float[iS1{i0}]"
    text = body([x], [y], y, f"   = -{x};")
    broken, whole = read_text(text[: text.index("   = ")] + text)
    assert "parallel_compile" in broken.diagnostics[0].message and whole.diagnostics == ()
