"""The eager form gives what the reference gives, and reads as a person would write it."""

import math
import warnings

import pytest
import torch
from random_fusions import random_fusion
from samples import DUMPS, SAMPLES, SCRIPTS, one, sample_fusion, sample_script

import fuseir
from fuseir.analysis.reference.compare import depends_on_chance, first_difference
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate, sized_for
from fuseir.analysis.reference.judge import Expectation
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.emit.eager.function import SPELLINGS
from fuseir.emit.formats import Request, write
from fuseir.ops import SPECS
from fuseir.ops.spec import Unsupported
from fuseir.records import Evaluation


def emitted(fusion, said=None):
    return write(fusion, "torch", Request(([] if said is None else said).extend))


def loaded(fusion):
    scope = {"__name__": "eager"}
    exec(emitted(fusion), scope)
    return scope


def assert_as_the_reference(fusion, inputs=None):
    """Judge the function as a device's results are judged."""
    scope = loaded(fusion)
    inputs = make_inputs(sized(fusion).sizes.examples) if inputs is None else inputs
    copies = [x.clone() if isinstance(x, torch.Tensor) else x for x in inputs]
    got = Evaluation(scope["fusion"](*copies), copies)
    assert type(got.outputs) is list
    if any(depends_on_chance(fusion)):
        assert first_difference(fusion, got, evaluate(fusion, inputs)) is None
    else:
        assert Expectation(sized_for(fusion, inputs), inputs).judge(got).difference is None, emitted(fusion)
    return got


def body_of(fusion):
    return [line.strip() for line in emitted(fusion).partition("def fusion")[2].partition("\n\n")[0].split("\n")[1:]]


def definition(body, *inputs):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    return one(f"with FusionDefinition() as fd:\n{lines}" + (f"fd.execute([{', '.join(inputs)}])\n" if inputs else ""))


def test_each_op_with_a_reference_has_a_spelling():
    assert set(SPELLINGS) == {kind for kind, spec in SPECS.items() if not isinstance(spec.reference, Unsupported)}


@pytest.mark.parametrize(("spec", "sample"), SAMPLES)
def test_each_sample(spec, sample):
    assert_as_the_reference(sample_fusion(sample))


A, B = "T0_g_float[iS0{2}, bS1{1}, iS2{3}]", "T1_g_float[bS3{1}, iS4{4}, iS5{3}]"
MATRICES = ("T0_g_float[iS0{4}, iS1{3}]", "T1_g_float[iS2{2}, iS3{3}, iS4{5}]", "T2_g_int[iS5{2}]")
WHOLE, PAIRS = "T0_g_int[iS0{9}]", "T0_g_std::complex<float>[iS0{9}]"
PRINTED = {
    "eye": ((), "T0_g_float[iS0{2}, iS1{3}]", "eye(2, float);"),
    "repeat": ((A,), "T1_g_float[iS3{2}, iS4{4}, iS5{3}]", "repeat( {} )"),
    "mma": ((A, B), "T2_g_float[iS6{2}, iS7{4}, rS8{3}]", "mma({},\n{})"),
    "ceil_div": ((WHOLE,), "T1_g_int[iS1{9}]", "ceilDiv({}, 4);"),
    "bit_ceil": ((WHOLE,), "T1_g_int[iS1{9}]", "bit_ceil({});"),
    "bit_cast": ((WHOLE,), "T1_g_float[iS1{9}]", "bit_cast({});"),
    "print": ((WHOLE,), "T1_g_int[iS1{9}]", "print({});"),
    "view_as_scalar": ((PAIRS,), "T1_g_float[iS1{9}, vS2{2}]", "view_as_scalar( {}, vS2{{2}} )"),
    "grouped_mm": (MATRICES, "T3_g_float[iS6{4}, iS7{5}, rS8{3}]", "GroupedMmaOp(mat1={}, mat2={}, offsets={})"),
    "index_put_accumulate": (
        ("T0_g_float[iS0{4}]", "T1_g_int64_t[iS1{6}]", "T2_g_float[iS2{6}]"),
        "T3_g_float[iS3{4}]",
        "indexPutAccumulate( {}, {}, {} )",
    ),
}


def test_each_op_without_a_sample_is_tested_from_a_dump():
    assert set(PRINTED) == {kind for kind in SPELLINGS if not SPECS[kind].samples}


@pytest.mark.parametrize("kind", PRINTED)
def test_op_that_only_a_dump_holds(kind):
    inputs, output, call = PRINTED[kind]
    listed = "\n".join(inputs)
    fusion = one(f"Inputs:\n{listed}\nOutputs:\n{output}\n%kernel_math {{\n{output} = {call.format(*inputs)}\n}}\n")
    assert [op.kind for op in fusion.ops] == [kind]
    assert_as_the_reference(fusion)


@pytest.mark.parametrize("seed", range(60))
def test_random_fusion(seed):
    assert_as_the_reference(random_fusion(seed))


@pytest.mark.parametrize("path", [*SCRIPTS, *DUMPS], ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_corpus_runs_on_its_own_inputs(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fusion = fuseir.read(path)
    assert_as_the_reference(fusion, loaded(fusion)["inputs"])


NEGATED = "fd.ops.neg(count)"
ODD_CALLS = [
    f"fd.ops.div({NEGATED}, two)",
    f"fd.ops.div(two, {NEGATED})",
    f"fd.ops.mod({NEGATED}, two)",
    f"fd.ops.remainder({NEGATED}, two)",
    f"fd.ops.fmod(two, {NEGATED})",
    "fd.ops.pow(count, -1)",
    "fd.ops.pow(-2.0, count)",
    "fd.ops.bitwise_left_shift(two, count)",
    "fd.ops.sub(mask, mask)",
    "fd.ops.add(count, quarter)",
    "fd.ops.add(half, 1e10)",
    "fd.ops.where(mask, half, -1e10)",
    "fd.ops.where(mask, x, -1e300)",
    "fd.ops.where(mask, quarter, scale)",
    "fd.ops.where(fd.ops.lt(scale, quarter), x, y)",
    "fd.ops.where(mask, fd.ops.cast(count, DataType.Int32), 2**40 + 1)",
    "fd.ops.clamp(fd.ops.cast(count, DataType.Int32), 2, 2**31)",
    "fd.ops.clamp(half, None, quarter)",
    "fd.ops.threshold(fd.ops.full([3], 0.1, DataType.Float), 0.1, 7.0)",
    "fd.ops.maximum(quarter, x)",
    "fd.ops.sign(x)",
    "fd.ops.mul(x, fd.ops.exp(scale))",
    "fd.ops.mul(x, fd.ops.reciprocal(fd.ops.sub(scale, scale)))",
    "fd.ops.mul(count, fd.ops.div(fd.ops.sub(two, count.size(1)), 3))",
    "fd.ops.mul(count, fd.ops.cast(fd.ops.mul(scale, -5.0), DataType.Int))",
    "fd.ops.mul(fd.ops.cast(x, DataType.Double), fd.ops.cast(fd.ops.div(scale, 7.0), DataType.Float))",
    "fd.ops.sum(fd.ops.cast(count, DataType.Int32), [0], dtype=DataType.Int32)",
    "fd.ops.prod(cube, [0, 2])",
    "fd.ops.max(fd.ops.slice(x, [0, 0], [4, 0]), [1])",
    "fd.ops.var_mean(z, [1], 0)",
    "fd.ops.welford(x, [1])[2]",
    "fd.ops.cummax(half, 0)",
    "fd.ops.cumsum(fd.ops.cast(count, DataType.Int32), 1)",
    "fd.ops.topk(x, two, 0, False, True)",
    "fd.ops.pad(x, [-8, 9], quarter)",
    "fd.ops.pad(count, [1, 0], fd.define_scalar(2**60 + 1))",
    "fd.ops.pad(z, [1, 0], fd.define_scalar(1j))",
    "fd.ops.pad(fd.ops.cast(x, DataType.Float8_e4m3fn), [1, 0], quarter)",
    "fd.ops.cat([fd.ops.pad(x, [0, 2]), fd.ops.pad(y, [2, 0])], 1, True)",
    "fd.ops.cat([x, column], 0)",
    "fd.ops.squeeze(fd.ops.broadcast_in_dim(row, [3, 6], [1]), [0], True)",
    "fd.ops.reshape(fd.ops.slice(x, [0, 0], [1, 1]), [])",
    "fd.ops.index_select(x, fd.ops.max(picks), 1)",
    "fd.ops.gather(column, count, 0)",
    "fd.ops.scatter(x, order, quarter, 0)",
    "fd.ops.iota(x.size(0), scale, quarter, DataType.Half)",
    "fd.ops.linear(x, row)",
    "fd.ops.sdpfa_fwd(heads, heads, heads, mask=fd.ops.gt(fd.ops.slice(heads, [0] * 4, [2, 2, 8, 8]), 0.0))[:2]",
]


@pytest.mark.parametrize("call", ODD_CALLS)
def test_where_the_plain_call_of_torch_means_something_else(call):
    assert_as_the_reference(sample_fusion(call))


EDGES = [0.0, -0.0, 0.25, 0.75, -1.5, 2.5, 5.0, 500.0, -7e4, 3e9, -3e9, 1e19, 1e30, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("source", ["Float", "Double", "BFloat16"])
@pytest.mark.parametrize(
    "target", ["Int32", "Int", "UInt64", "Bool", "Float8_e4m3fn", "Float8_e5m2", "Float8_e8m0fnu", "Float4_e2m1fn"]
)
def test_casts_saturate_as_on_a_gpu(source, target):
    cast = f"fd.ops.cast(fd.define_tensor([16], True, DataType.{source}), DataType.{target})"
    fusion = definition(f"fd.add_output({cast})")
    x = torch.tensor(EDGES, dtype={"Float": torch.float32, "Double": torch.float64}.get(source, torch.bfloat16))
    ((got,), (want,)) = loaded(fusion)["fusion"](x), evaluate(fusion, [x]).outputs
    assert got.dtype == want.dtype and torch.equal(got.view(torch.uint8), want.view(torch.uint8))


def test_fp4_inputs_are_unpacked_and_updated():
    body = "x = fd.define_tensor([2, 8], True, DataType.Float4_e2m1fn); y = fd.ops.cast(x, DataType.Float)"
    assert_as_the_reference(definition(f"{body}; fd.add_output(y); fd.add_output(fd.ops.neg(y), x)"))


def test_sizes_stay_symbolic():
    calls = [
        "fd.ops.reshape(x, [x.size(1), -1])",
        "fd.ops.slice(x, [1, 0], [9, fd.ops.sub(x.size(1), two)])",
        "fd.ops.cat([x, column], 1)",
        "fd.ops.var(x, [0], 1)",
        "fd.ops.broadcast_in_dim(column, x.shape(), [0, 1])",
        "fd.ops.triu(x, 1)",
        "fd.ops.pad(x, [x.size(0), 0])",
    ]
    assert_as_the_reference(sample_fusion(*calls), [torch.randn(11, 3), torch.randn(11, 1)])


XY = "x = fd.define_tensor([2, 3], True); y = fd.define_tensor([2, 3], True)"
UPDATES = {
    "swap": "fd.add_output(y, x); fd.add_output(x, y)",
    "returned too": "fd.add_output(fd.ops.neg(y), x); fd.add_output(x)",
    "a view shows it": "fd.add_output(fd.ops.neg(y), x); fd.add_output(fd.ops.permute(x, [1, 0]))",
    "a copy does not": "fd.add_output(fd.ops.reshape(fd.ops.permute(x, [1, 0]), [6])); fd.add_output(y, x)",
    "nor a row": "fd.add_output(fd.ops.select(x, fd.define_scalar(1), 0)); fd.add_output(fd.ops.neg(x), x)",
    "from a view of itself": "fd.add_output(fd.ops.reshape(fd.ops.reshape(x, [6]), [2, 3]), y); fd.add_output(y, x)",
    "of another dtype": "fd.add_output(fd.ops.cast(y, DataType.Half), x)",
}


@pytest.mark.parametrize("case", UPDATES)
def test_in_place_updates(case):
    fusion = definition(f"{XY}; {UPDATES[case]}")
    got = assert_as_the_reference(fusion)
    assert not torch.equal(got.inputs_after[0], make_inputs(sized(fusion).sizes.examples)[0])


@pytest.mark.parametrize("output", ["fd.ops.stride_order(y, [0, 2, 1])", "y, stride_order=[0, 2, 1]"])
def test_stride_orders(output):
    fusion = definition(f"y = fd.ops.neg(fd.define_tensor([2, 3, 4], True)); fd.add_output({output})")
    assert assert_as_the_reference(fusion).outputs[0].stride() == (1, 8, 2)


def test_all_that_it_makes_is_on_the_device_of_its_inputs():
    calls = ["fd.ops.triu(x, 1)", "fd.ops.rand_like(x)", "fd.ops.where(mask, quarter, scale)", "fd.ops.atan2(x, scale)"]
    calls.append("fd.ops.mul(x, fd.define_tensor([], [], is_cpu=True))")
    scope = loaded(one(sample_script(*calls).replace(", 0.75]", ", 0.75, torch.tensor(2.0)]")))
    *inputs, on_cpu = scope["inputs"]
    outputs = scope["fusion"](*(x.to("meta") if isinstance(x, torch.Tensor) else x for x in inputs), on_cpu)
    assert [x.device.type for x in outputs] == ["meta"] * 5


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("fd.ops.cat([x, fd.ops.relu(y)], -1)", ["T2 = torch.relu(T1)", "T5 = torch.cat([T0, T2], -1)"]),
        ("fd.ops.slice(x, [0, 2], [x.size(0), 5])", ["T1 = T0[:, 2:5]"]),
        ("fd.ops.mul(half, quarter)", ["T1 = T0.float()", "T2 = T1 * 0.25"]),
        ("fd.ops.pad(x, [1, 2])", ["T1 = torch.nn.functional.pad(T0, (1, 2))"]),
        ("fd.ops.broadcast_in_dim(row, [3, row.size(0)], [1])", ["T2 = T0.unsqueeze(0).expand(3, -1)"]),
        ("fd.ops.reshape(x, [two, -1])", ["T1 = T0.reshape(2, -1)"]),
        ("fd.ops.div(fd.ops.sum(x, [1]), x.size(1))", ["T1 = T0.sum(1)", "T2 = T1 / T0.size(1)"]),
    ],
)
def test_it_is_what_a_person_would_write(call, expected):
    fusion = sample_fusion(call)
    assert body_of(fusion)[:-1] == expected
    assert emitted(fusion).count("def ") == emitted(fusion).count("import ") == 1


def test_a_long_chain_of_scalars_stays_short():
    doubled = "; ".join(["s = fd.ops.add(s, s)"] * 200)
    fusion = definition(
        f"x = fd.define_tensor([2]); s = fd.define_scalar(); {doubled}; fd.add_output(fd.ops.mul(x, s))"
    )
    assert len(emitted(fusion)) < 10_000
    assert_as_the_reference(fusion)


@pytest.mark.parametrize(
    "call",
    [
        "fd.ops.rand_like(x)",
        "fd.ops.topk(x, two)",
        "fd.ops.sdpfa_fwd(heads, heads, heads, dropout_p=quarter)[0]",
        "fd.ops.sdpfa_fwd(heads, heads, heads)[2]",
    ],
)
def test_it_says_where_it_differs(call):
    text = emitted(sample_fusion(call), said := [])
    assert [(found.severity, found.code) for found in said] == [("warning", "eager-differs")]
    assert text.startswith(f"# Note: {said[0].message[:60]}")


def test_an_op_with_no_reference_is_refused_unless_it_is_dead():
    body = "x = fd.define_tensor([128, 128], True); q, scales = fd.ops.nv_block_quantize(x)"
    with pytest.raises(FuseirError, match=r"cannot write eager PyTorch for .*block_quantize"):
        emitted(definition(f"{body}; fd.add_output(q)"))
    assert body_of(definition(f"{body}; fd.add_output(fd.ops.neg(x))")) == ["T3 = -T0", "return [T3]"]
