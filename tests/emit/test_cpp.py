"""The C++ form, as far as it can be checked without nvFuser's headers. docs/cpp.md says what was checked with them."""

import math
import re
import shutil
import subprocess

import pytest
import torch
from samples import CORPORA, DUMPS, SAMPLES, one, sample_fusion

import fuseir
from fuseir.diagnostics import FuseirError
from fuseir.emit.cpp import syntax
from fuseir.emit.cpp.aten import REFERENCES
from fuseir.emit.cpp.calls import NO_CALL, OWN_CALLS
from fuseir.emit.cpp.inputs import MOST_SPELLED, tensor_code
from fuseir.emit.formats import Request, write
from fuseir.ir import Example
from fuseir.ops import SPECS
from fuseir.ops.spec import Unsupported

MATRIX = "x = fd.define_tensor([-1, -1], True, DataType.Float)"
RANDOM = "torch.randn(4, 6, device='cuda')"
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


def script(*body, inputs=RANDOM, calls="fd.execute(inputs)"):
    return one(
        "\n".join(["with FusionDefinition() as fd:", *(f"    {line}" for line in body), f"inputs = [{inputs}]", calls])
    )


def dump(inputs, output, call):
    return one(f"Inputs:\n{inputs}\nOutputs:\n{output}\n%kernel_math {{\n{output} = {call}\n}}\n")


def unfolded(text):
    return re.sub(r"(?<=[({]) | (?=\.[a-z])", "", " ".join(text.split()))


def emitted(fusion, **request):
    """The test on one line, and the messages of its warnings by their codes."""
    said = []
    text = write(fusion, "cpp", Request(said.extend, **request))
    return unfolded(text), {found.code: found.message for found in said if found.severity == "warning"}


def assert_well_formed(text):
    """Brackets pair up, and each variable is declared before its use, and used: nvFuser builds with -Werror."""
    code = re.sub(r"//.*|/\*.*?\*/", "", text)
    assert all(code.count(start) == code.count(end) for start, end in ("()", "{}", "[]"))
    for name in set(re.findall(r"\b(?:tv|t|s|i|d|b)\d+\w*", code)):
        first = re.search(rf"(\[\[maybe_unused\]\] )?(auto (\[[\w, ]*)?|at::Tensor )?\b{name}\b", code)
        assert first[2], f"{name} is not declared"
        assert first[1] or first[3] or len(re.findall(rf"\b{name}\b", code)) > 1, f"{name} is not used"


@pytest.mark.parametrize(("spec", "sample"), SAMPLES)
def test_each_sample_is_written_and_checked(spec, sample):
    said = []
    text = write(sample_fusion(sample), "cpp", Request(said.extend))
    assert_well_formed(text)
    assert "fd." not in text
    assert max(map(len, text.splitlines())) <= syntax.WIDTH
    is_compared = re.search(r"testValidate|EXPECT_\w+\(\s*at::\w+\(\s*outputs", text)
    assert is_compared or "values-unchecked" in {found.code for found in said}


def test_each_op_has_a_call_or_a_reason():
    without_python = {kind for kind, spec in SPECS.items() if isinstance(spec.emit, Unsupported)}
    assert without_python <= OWN_CALLS.keys() | NO_CALL.keys()
    families = {SPECS[kind].family for kind in SPECS.keys() - REFERENCES.keys() - NO_CALL.keys()}
    assert families == {"random", "block-scaled", "attention", "matmul"}


@pytest.mark.filterwarnings("ignore::fuseir.FuseirWarning")
@pytest.mark.parametrize("path", DUMPS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_real_dumps(path):
    assert_well_formed(fuseir.emit(fuseir.read(path), format="cpp"))


A, B = "T0_g_float[iS0{2}, bS1{1}, iS2{3}]", "T1_g_float[bS3{1}, iS4{4}, iS5{3}]"
WHOLE = "T0_g_int[iS0{9}]"
ROWS = "T0_g_float[iS0{4}]", "T1_g_int64_t[iS1{6}]", "T2_g_float[iS2{6}]"


@pytest.mark.parametrize(
    ("inputs", "output", "call", "wanted"),
    [
        ("", "T0_g_float[iS0{2}, iS1{3}]", "eye(2, float);", "(3L), DataType::Float)"),
        (f"{A}\n{B}", "T2_g_float[iS6{2}, iS7{4}, rS8{3}]", f"mma({A},\n{B})", "fusedMultiplySum(tv0, tv1, {2})"),
        (WHOLE, "T1_g_float[iS1{9}]", f"bit_cast({WHOLE});", "bitCastOp(DataType::Float, tv0)"),
        (WHOLE, "T1_g_int[iS1{9}]", f"bit_ceil({WHOLE});", "bitceil(tv0)"),
        (
            "\n".join(ROWS),
            "T3_g_float[iS3{4}]",
            f"indexPutAccumulate( {', '.join(ROWS)} )",
            "Accumulate(tv0, tv1, tv2)",
        ),
    ],
)
def test_ops_that_the_direct_api_lacks(inputs, output, call, wanted):
    assert wanted in emitted(dump(inputs, output, call))[0]


def test_an_op_with_no_form_is_refused_at_its_line():
    with pytest.raises(FuseirError, match="frobnicate") as refusal:
        emitted(dump(WHOLE, "T1_g_int[iS1{9}]", f"frobnicate({WHOLE});"))
    assert refusal.value.diagnostic.line == 6


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ("[-1, -1], True, DataType.Float", "makeContigTensor(2)"),
        ("[-1, -1], False, DataType.Half", "makeSymbolicTensor(2, DataType::Half)"),
        ("[4, 1], [True, None], DataType.Int", "makeContigConcreteTensor({4, 1}, DataType::Int)"),
        ("[4, -1], False, DataType.Float", "makeConcreteTensor({4, -1})"),
        ("[4, 6], [False, True], DataType.Float", ".contiguity({false, true}).build()"),
        ("[4, 6], [None, True], DataType.Float", ".contiguity({std::nullopt, true}).expanded({true, false})"),
        ("[4, 6], [True, None], DataType.Float, stride_order=[0, 1]", ".expanded({true, false}).strideOrder({0, 1})"),
        ("[], [], DataType.Float, is_cpu=True", "makeContigTensor(0); tv0->setCpuScalar(true);"),
    ],
)
def test_layouts_of_inputs(arguments, wanted):
    fusion = script(f"x = fd.define_tensor({arguments})", "fd.add_output(fd.ops.neg(x))", inputs="", calls="")
    assert wanted in emitted(fusion)[0]


def test_the_layout_of_an_output():
    cube = "x = fd.define_tensor([2, 3, 4], True, DataType.Float)"
    text, _ = emitted(script(cube, "fd.add_output(fd.ops.stride_order(x, [0, 2, 1]))", inputs="", calls=""))
    assert "setAllocationDomain({tv1->axis(1), tv1->axis(2), tv1->axis(0)}, true)" in text


@pytest.mark.parametrize(
    ("example", "wanted"),
    [
        (Example((2, 3), dtype="bfloat16"), "at::randn({2, 3}).to(options.dtype(at::kBFloat16))"),
        (
            Example((2, 3), (1, 4), "float32"),
            "at::randn({10}).to(options.dtype(at::kFloat)).as_strided({2, 3}, {1, 4})",
        ),
        (Example((2,), dtype="int32", bounds=(0, 5)), "at::randint(0, 5, {2}, at::kLong).to(options.dtype(at::kInt))"),
        (Example((2,), dtype="float64", bounds=(-1, 2)), "at::rand({2}, at::kDouble).mul_(3.0).add_(-1.0).to("),
        (Example((2,), dtype="float32", device="cuda:1"), "options.dtype(at::kFloat).device(at::kCUDA, 1)"),
        (Example((2, 2), (0, 1), "int64", data=(7, 8, 7, 8)), ".slice(0, 0, 1)).as_strided({2, 2}, {0, 1})"),
    ],
)
def test_input_tensors(example, wanted):
    assert wanted in tensor_code(example, 0, on_host=True)


def test_the_users_values_are_spelled_out_or_said_to_be_lost():
    fusion = script(MATRIX, "fd.add_output(fd.ops.neg(x))", inputs="torch.randn(1, 2, device='cuda')")
    text, said = emitted(fusion, tensors=[torch.tensor([[0.5, math.nan]])])
    assert "std::vector<double>{0.5, std::numeric_limits<double>::quiet_NaN()}" in text
    assert not said
    # A NaN does not equal its copy.
    assert "at::equal" not in text
    large = script(MATRIX, "fd.add_output(fd.ops.neg(x))", inputs=f"torch.randn(2, {MOST_SPELLED}, device='cuda')")
    text, said = emitted(large, tensors=[torch.ones(2, MOST_SPELLED)])
    assert list(said) == ["values-dropped"]
    assert "// Note: random values stand in" in text


def test_nvfusers_validator_serves_only_where_its_tolerance_fits():
    assert "testValidate(" in emitted(sample_fusion("fd.ops.add(x, y)"))[0]
    # It would let a half be 0.4% off.
    moved, _ = emitted(sample_fusion("fd.ops.permute(half, [1, 0])"))
    assert "at::allclose(outputs[0].as<at::Tensor>().cpu(), t1, /*rtol=*/0, /*atol=*/0," in moved
    # It would fail a right product.
    product, _ = emitted(sample_fusion("fd.ops.prod(x, [0, 1])"))
    assert "testValidate" not in product
    assert 0 < float(re.search(r"rtol=\*/([^,]+)", product)[1]) < 1e-3


@pytest.mark.parametrize(
    ("sample", "wanted"),
    [
        ("fd.ops.div(count, two)", 'at::div(t0_cpu, 2, "trunc")'),
        ("fd.ops.frac(count)", "at::zeros_like(t0_cpu)"),
        ("fd.ops.round(z)", "t1 = t0_cpu;"),
        ("fd.ops.pad(row, [2, -7])", "at::constant_pad_nd(at::constant_pad_nd(t0_cpu, {2, 0}, 0.0), {0, -7}, 0.0)"),
    ],
)
def test_where_atens_own_op_would_not_serve(sample, wanted):
    assert wanted in emitted(sample_fusion(sample))[0]


def test_an_update_in_place_is_compared_and_other_inputs_must_stay():
    body = MATRIX, MATRIX.replace("x =", "y ="), "fd.add_output(fd.ops.add(x, y), x)"
    text, _ = emitted(script(*body, inputs=f"{RANDOM}, {RANDOM}"))
    assert "fusion->aliasOutputToInput(tv2, tv0, AllocationType::ReuseBuffer);" in text
    assert text.index("t0_cpu = t0.cpu()") < text.index("runFusionWithInputs") < text.index("(t0.cpu(), t0_after,")
    assert "at::equal(t1.cpu(), t1_cpu)" in text
    assert "at::equal(t0.cpu(), t0_cpu)" not in text


def test_what_has_no_reference_is_said():
    text, said = emitted(sample_fusion("fd.ops.uniform(quarter, scale, [64], dtype=DataType.Float)"))
    assert "only their range is checked" in said["values-unchecked"]
    assert re.search(r"EXPECT_GE\(.*min\(\).*, 0\.2\d*\); EXPECT_LE\(.*max\(\).*, 0\.75\d*\);", text)
    assert "no reference in ATen" in emitted(sample_fusion(*SPECS["sdpa_bwd"].samples))[1]["values-unchecked"]


def test_every_call_is_made_with_its_options():
    calls = "for _ in range(3): fd.execute(inputs, _enable_options=['id_model(all)'], profile=True)\n"
    fusion = script(MATRIX, "fd.add_output(fd.ops.exp(x))", calls=calls + "fd.execute([torch.randn(5, 7).cuda()])")
    text, said = emitted(fusion, environment={"NVFUSER_DISABLE": "fma"})
    assert "run < 3" in text
    assert "ElementsAre(5, 7)" in text
    assert text.count('set(stringToEnableOption("id_model").value(), {"all"})') == 1
    assert text.count('set(stringToDisableOption("fma").value())') == 2
    assert "`profile`" in said["options-dropped"]
    old = emitted(fusion, release="0.2.22.dev20241030")
    assert "stringTo" not in old[0]
    assert "run it with NVFUSER_ENABLE=id_model(all)" in old[0].replace("// ", "")


@pytest.mark.parametrize(
    ("release", "call", "inputs"),
    [
        ("0.2.6.dev20240709", "torch_gather(", "std::vector<c10::IValue> inputs"),
        ("0.2.22.dev20241030", "torchGather(", "std::vector<c10::IValue> inputs"),
        ("0.2.26.dev20250302", "torchGather(", "KernelArgumentHolder inputs"),
        (None, " gather(", "KernelArgumentHolder inputs"),
    ],
)
def test_each_release_gets_its_own_spelling(release, call, inputs):
    text, said = emitted(sample_fusion("fd.ops.gather(x, order, 0)"), release=release)
    assert call in text
    assert inputs in text
    assert not said


@pytest.mark.parametrize(("release", "why"), [("0.2.26", "changed during"), ("0.1.1", "not known to compile")])
def test_a_doubtful_release_gets_a_warning(release, why):
    assert why in emitted(sample_fusion("fd.ops.neg(x)"), release=release)[1]["cpp-release"]


def test_an_op_that_a_release_lacks_is_refused_or_said_to_be_left_out():
    with pytest.raises(FuseirError, match="`argsort` needs a build of nvFuser after 2025-06"):
        emitted(sample_fusion("fd.ops.argsort(x, 0)"), release="0.2.22")
    dead = script(MATRIX, "fd.ops.argsort(x, 0)", "fd.add_output(fd.ops.neg(x))")
    assert "[[maybe_unused]] auto tv1 = argsort(" in emitted(dead)[0]
    text, said = emitted(dead, release="0.2.22.dev20241030")
    assert "= argsort(" not in text
    assert "`argsort`" in said["dead-code-dropped"]


def compiled_output(folder, statements):
    includes = "".join(f"#include <{name}>\n" for name in ("cstdint", "cstdio", "limits"))
    (folder / "main.cpp").write_text(includes + "int main() {\n" + "\n".join(statements) + "\n}\n")
    subprocess.run(["g++", "-trigraphs", "-Wall", "-Werror", "main.cpp"], cwd=folder, check=True)
    return subprocess.run([folder / "a.out"], capture_output=True, check=True).stdout.decode()


@needs_compiler
def test_a_compiler_reads_numbers_as_they_were_meant(tmp_path):
    whole = [0, -1, 2**31, 2**63 - 1, -(2**63)]
    real = [0.1, -0.0, 1e300, 5e-324, 1e22, math.inf, -math.inf, math.nan]
    statements = [f'printf("%lld\\n", (long long){syntax.typed_literal(x)});' for x in whole]
    statements += [f'printf("%a\\n", {syntax.literal(x)});' for x in real]
    lines = compiled_output(tmp_path, statements).split()
    assert list(map(int, lines[: len(whole)])) == whole
    assert [repr(float.fromhex(line)) for line in lines[len(whole) :]] == list(map(repr, real))


ODD_TEXTS = ['say "hi"', "ends in \\", "ends in ??/", "two\nlines", "a\rb", "*/ x /*", "naïve 1", "%s, (", "\\" * 200]


@needs_compiler
def test_a_compiler_reads_text_as_text(tmp_path):
    lines = [line for text in ODD_TEXTS for line in (syntax.comment(text), f"puts({syntax.string(text)});")]
    folded = [part for line in lines for part in syntax.folded(line)]
    assert compiled_output(tmp_path, folded) == "".join(f"{text}\n" for text in ODD_TEXTS)


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_names_and_headers_stay_out_of_the_code(text):
    def code(fusion):
        lines = write(fusion, "cpp", Request(lambda _: None)).splitlines()
        assert not any(line.endswith(("\\", "??/")) for line in lines)
        return [re.sub(r"^TEST_F\(NVFuserTest, [A-Za-z0-9]+\) {$", "", line) for line in lines if line[:2] != "//"]

    plain = sample_fusion("fd.ops.neg(x)")
    assert code(plain._replace(name=text, gpu=text, release=text)) == code(plain)


def test_text_is_refused_where_a_number_or_a_name_belongs():
    with pytest.raises(FuseirError, match="where a number must"):
        syntax.literal("1; int x")
    with pytest.raises(FuseirError, match="where a tensor's name must"):
        syntax.variable("tv", "T1; int x")


def test_a_long_name_keeps_the_file_well_formed():
    text = write(sample_fusion("fd.ops.neg(x)")._replace(name="long_" * 30), "cpp", Request(lambda _: None))
    assert f"TEST_F(NVFuserTest, {'Long' * 30}) {{" in text


def test_the_commands_write_it(fuseir, tmp_path):
    path = tmp_path / "test_cat relu.cpp"
    assert fuseir("emit", CORPORA / "cat_relu.py", "--format", "cpp", "-o", path).code == 0
    assert "TEST_F(NVFuserTest, CatRelu) {" in path.read_text()
    rewritten = fuseir("rewrite", CORPORA / "cat_relu.py", "--pad-hoist", "--format", "cpp").out
    assert_well_formed(rewritten)
    assert rewritten.index("= pad(") < rewritten.index("= relu(")
