"""Packed fp4 and the block-scaled ops: read from scripts and dumps, and emitted, as a real release defines them."""

import json
import math
import textwrap
from contextlib import closing

import pytest
import real
import torch
from samples import one

from fuseir.analysis.check.checker import check
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.sizes import sized
from fuseir.analysis.validate import assumptions
from fuseir.check.guard import guard
from fuseir.diagnostics import FuseirError
from fuseir.emit.json import emit_json
from fuseir.emit.script import emit_script
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.runner import Runner

HEAD = """\
import torch
from nvfuser_direct import DataType, FusionDefinition
with FusionDefinition() as fd:
    o, out = fd.ops, fd.add_output
    def tensor(shape, dtype="Float", order=()):
        return fd.define_tensor(shape, True, DTYPES[dtype], stride_order=order)
    DTYPES = {"Float": DataType.Float, "fp4": DataType.Float4_e2m1fn, "packed": DataType.Float4_e2m1fn_x2,
              "fp8": DataType.Float8_e4m3fn, "e8m0": DataType.Float8_e8m0fnu, "int": DataType.Int32}
"""
M = "[-1, -1]"
# The body of each fusion, and the dtypes and the shapes that its outputs have in the fusion.
CASES = {
    "packed to float": ("out(o.cast(tensor([128, 64], 'packed'), DataType.Float))", [("float32", (128, 128))]),
    "packed by columns": ("out(o.cast(tensor([32, 64], 'packed', [0, 1]), DataType.Half))", [("float16", (64, 64))]),
    "float to fp4": ("out(o.cast(tensor([8, 32]), DataType.Float4_e2m1fn))", [("float4_e2m1fn", (8, 32))]),
    "e8m0 scales": ("out(o.mul(tensor([8, 32]), tensor([8, 1], 'e8m0')))", [("float32", (8, 32))]),
    "nvfp4 product": (
        f"a, b, scales = tensor({M}, 'fp4'), tensor({M}, 'fp4', [0, 1]), [tensor({M}, 'fp8') for _ in 'ab']\n"
        "out(o.scaled_mm(a, b, *scales, tensor([]), dtype=DataType.Half)[0])",
        [("float16", (128, 128))],
    ),
    "fp8 product by rows": (
        f"a, b = tensor({M}, 'fp8'), tensor({M}, 'fp8', [0, 1])\n"
        "out(o.scaled_mm(a, b, tensor([-1, 1]), tensor([1, -1]))[0])",
        [("bfloat16", (128, 128))],
    ),
    "grouped product with scales": (
        "a, b, ends = tensor([64, 32], 'fp8'), tensor([2, 32, 16], 'fp8'), tensor([2], 'int')\n"
        "out(o.grouped_mm(a, b, ends, tensor([64, 1]), tensor([2, 1, 16]))[0])",
        [("bfloat16", (64, 16))],
    ),
    "experts": (
        f"a, b = tensor({M}, 'fp4'), tensor([4, -1, -1], 'fp4', [2, 0, 1])\n"
        f"scales = tensor({M}, 'fp8'), tensor([-1, -1, -1], 'fp8'), tensor([-1])\n"
        f"out(o.cutlass_nvfp4_grouped_mm(a, b, *scales, tensor({M}, 'int'), tensor([-1], 'int'), tensor([-1], 'int')))",
        [("bfloat16", (128, 128))],
    ),
    "nvfp4": (
        "for result in o.nv_block_quantize(tensor([8, 64])): out(result)",
        [("float4_e2m1fn", (8, 64)), ("float8_e4m3fn", (8, 4))],
    ),
    "nvfp4 with a global scale, swizzled": (
        f"for result in o.nv_block_quantize(tensor({M}), o.segment_set(o.abs(tensor([]))), True): out(result)",
        [("float4_e2m1fn", (128, 128)), ("float8_e4m3fn", (128, 8))],
    ),
    "nvfp4 of fixed sizes, swizzled": (
        "for result in o.nv_block_quantize(tensor([256, 64]), swizzle_block_scales=True): out(result)",
        [("float4_e2m1fn", (256, 64)), ("float8_e4m3fn", (256, 4))],
    ),
    "mxfp8": (
        "for result in o.nv_block_quantize(tensor([8, 64]), None, False, 32, DataType.Float8_e4m3fn): out(result)",
        [("float8_e4m3fn", (8, 64)), ("float8_e8m0fnu", (8, 2))],
    ),
    "nvfp4 in groups": (
        "offsets = tensor([2], 'int'), tensor([2], 'int')\n"
        "for result in o.nv_grouped_block_quantize(tensor([8, 64]), *offsets): out(result)",
        [("float4_e2m1fn", (8, 64)), ("float8_e4m3fn", (8, 4))],
    ),
    "scales laid out in groups": (
        "out(o.preprocess_grouped_matmul_input_sf(tensor([8, 4], 'fp8'), tensor([2], 'int'), tensor([2], 'int')))",
        [("float8_e4m3fn", (8, 4))],
    ),
}
each_case = pytest.mark.parametrize("name", CASES)


def script_of(body):
    return HEAD + textwrap.indent(body, "    ") + "\n"


def types_of(fusion):
    fusion, sizes = sized(fusion)
    return [(value.dtype, sizes.shape_of(value)) for value, _, _ in fusion.outputs]


@each_case
def test_a_script_is_read_and_emitted(name):
    fusion = one(script_of(CASES[name][0]))
    assert one(emit_json([fusion])) == fusion
    again = one(emit_script(sized(fusion)))
    assert types_of(fusion) == types_of(again) == CASES[name][1]
    assert [(op.kind, list(op.args)) for op in again.ops] == [(op.kind, list(op.args)) for op in fusion.ops]


@pytest.fixture(scope="module")
def blackwell():
    with closing(Runner(real.release(), CompileOnly("B200", nvrtc=False))) as runner:
        yield runner


def real_math(runner, script, path):
    """What real nvFuser prints for the fusion that a script defines."""
    defining = script.partition("torch.manual_seed")[0]
    runner.run(f"{defining}\nopen({json.dumps(str(path))}, 'w').write(fd.fusion.print_math())")
    return path.read_text()


@pytest.mark.release
@each_case
def test_a_real_release_defines_the_same_from_the_script_and_from_its_dump(blackwell, name, tmp_path):
    script = script_of(CASES[name][0])
    math = real_math(blackwell, script, tmp_path / "filed")
    dump = one(math)
    assert [found for found in (*dump.diagnostics, *assumptions(dump), *check(dump)) if found.severity != "note"] == []
    assert types_of(dump) == CASES[name][1]
    for source in (one(script), dump):
        emitted = one(real_math(blackwell, emit_script(sized(source)), tmp_path / source.stage))
        assert types_of(emitted) == CASES[name][1]
        assert _arguments(emitted) == _arguments(dump)


def _arguments(fusion):
    return [(op.kind, {name: getattr(arg, "dtype", arg) for name, arg in op.args.items()}) for op in fusion.ops]


@pytest.mark.release
@pytest.mark.parametrize("name", [name for name in CASES if "product" not in name and name != "experts"])
def test_a_real_release_compiles_what_is_emitted(blackwell, name):
    outcome = blackwell.run(emit_script(sized(one(script_of(CASES[name][0])))))
    assert outcome.kind == "ok", outcome.message


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fp8 product by rows", "grouped product with scales"])
def test_nvfuser_runs_a_product_on_picked_inputs(name):
    runner = real.value_runner()
    outcome = runner.run(emit_script(sized(one(script_of(CASES[name][0])))))
    assert outcome.kind == "ok", outcome.message
    assert list(outcome.outputs) == [(shape, dtype) for dtype, shape in CASES[name][1]]


def test_a_global_scale_that_a_dump_leaves_open_is_a_warning():
    x, scale = "T0_g_float[iS0{8}, iS1{64}]", "T1_g_float[]"
    data, scales = "T2_g___e2m1[iS2{8}, iS3{64}]", "T3_g___e4m3[iS4{8}, iS5{4}]"
    body = f"({scales},\n {data})\n = block_quantize({x})"
    dump = one(f"Inputs:\n{x}\n{scale}\nOutputs:\n{data}\n{scales}\n%kernel_math {{\n{body}\n}}\n")
    assert [found.code for found in assumptions(dump)] == ["assumed-scale"]
    assert "global_scale=T1" in emit_script(sized(dump))


def packed(*rows):
    return torch.tensor(rows, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)


def test_the_reference_unpacks_the_innermost_axis_low_half_first():
    given = packed([0x21, 0xF7], [0x08, 0x5C])
    wanted = [[0.5, 1, 6, -6], [-0.0, 0, -2, 3]]
    by_rows = one(script_of(f"out(o.cast(tensor({M}, 'fp4'), DataType.Float))"))
    by_columns = one(script_of(f"out(o.cast(tensor({M}, 'fp4', [0, 1]), DataType.Float))"))
    assert evaluate(by_rows, [given]).outputs[0].tolist() == wanted
    assert evaluate(by_columns, [given.T]).outputs[0].T.tolist() == wanted


def test_the_reference_rounds_to_fp4_with_ties_to_even_and_saturates():
    given = torch.tensor([0.25, 0.75, 1.25, 2.5, 3.5, 5.0, -5.1, math.inf])
    (got,) = evaluate(one(script_of("out(o.cast(tensor([8]), DataType.Float4_e2m1fn))")), [given]).outputs
    assert (got.dtype, got.view(torch.uint8).tolist()) == (torch.float4_e2m1fn_x2, [0x20, 0x42, 0x66, 0x7F])


def test_the_reference_rounds_a_scale_up_to_a_power_of_two():
    fusion = one(script_of("out(o.cast(o.cast(tensor([4]), DataType.Float8_e8m0fnu), DataType.Float))"))
    assert evaluate(fusion, [torch.tensor([1.0, 1.1, 0.3, math.inf])]).outputs[0].tolist() == [1, 2, 0.5, 2.0**127]


def test_inputs_are_given_and_guarded_as_torch_packs_them():
    fusion = one(script_of(CASES["packed to float"][0]))
    (example,) = sized(fusion).sizes.examples
    assert (example.shape, example.dtype) == ((128, 64), "float4_e2m1fn_x2")
    for columns, faults in ((64, []), (128, ["guard-size"])):
        given = torch.empty(128, columns, dtype=torch.float4_e2m1fn_x2)
        assert [found.code for found in guard(fusion, [given]) if found.code != "guard-device"] == faults


def test_an_odd_number_of_fp4_elements_is_refused():
    with pytest.raises(FuseirError, match="must be even"):
        sized(one(script_of("out(o.cast(tensor([3], 'fp4'), DataType.Float))")))
