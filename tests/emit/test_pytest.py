"""The pytest form fails while nvFuser is wrong, and passes whatever a right kernel may give."""

import contextlib
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import real
import torch
from repros import LOST_EXPANSION, NEG, PRODUCT, call, repro
from samples import SAMPLES, one, sample_fusion

from fuseir.analysis.reference import tolerances
from fuseir.analysis.reference.inputs import input_code, make_inputs
from fuseir.analysis.reference.interpreter import evaluate, sized_for
from fuseir.analysis.reference.judge import Expectation
from fuseir.emit.formats import Request, write
from fuseir.ir import Example
from fuseir.probe.job import Job
from fuseir.probe.perform import perform
from fuseir.records import Evaluation


def emitted(fusion, said=None, **choices):
    return write(fusion, "pytest", Request(([] if said is None else said).extend, **choices))


def definition(body, *shapes):
    inputs = [f"{name} = fd.define_tensor({list(shape)}, True)" for name, shape in zip("xy", shapes, strict=False)]
    return one("with FusionDefinition() as fd:\n" + "".join(f"    {line}\n" for line in [*inputs, *body.split("; ")]))


def run_with(text, kernel):
    """Run a test on the CPU, with `kernel` in place of nvFuser, so that its results can be chosen."""

    def execute(inputs, **_):
        outputs, after = kernel([x.clone() if torch.is_tensor(x) else x for x in inputs])
        for x, value in zip(inputs, after, strict=True):
            if torch.is_tensor(x) and 0 not in x.stride():
                x.copy_(value)
        return outputs

    fd = mock.Mock(execute=execute)
    module = SimpleNamespace(DataType=mock.Mock(), FusionDefinition=lambda: contextlib.nullcontext(fd))
    text = re.sub(r"^ +fusion_func\(fd\)$", "        pass", text.replace('"cuda"', '"cpu"'), flags=re.MULTILINE)
    sys.modules["nvfuser_direct"] = module
    try:
        exec(text, {"__name__": "__main__"})
    finally:
        del sys.modules["nvfuser_direct"]


def at_end_of_span(fusion, end):
    def kernel(inputs):
        results = [
            span[end] if torch.is_tensor(own) else own
            for own, span in Expectation(sized_for(fusion, inputs), inputs).spans()
        ]
        return Evaluation(results[: len(results) - len(inputs)], results[len(results) - len(inputs) :])

    return kernel


def spoilt(fusion, spoil):
    def kernel(inputs):
        spoil(results := evaluate(fusion, inputs))
        return results

    return kernel


@pytest.fixture
def one_draw(monkeypatch):
    monkeypatch.setattr("fuseir.analysis.reference.draws._MOST_DRAWS", 1)


@pytest.mark.parametrize(("spec", "sample"), SAMPLES)
def test_each_sample_passes_at_both_ends_of_its_span(spec, sample, one_draw):
    text = emitted(fusion := sample_fusion(sample))
    for end in (0, 1):
        run_with(text, at_end_of_span(fusion, end))


SOFTMAX = "e = fd.ops.exp(x); fd.add_output(fd.ops.div(e, fd.ops.sum(e, [1], keepdim=True)))"
UPDATE = "fd.add_output(fd.ops.sin(y)); fd.add_output(fd.ops.neg(y), x)"
FAULTS = {
    "one element is 1 in 10,000 off": (SOFTMAX, lambda r: r.outputs[0][3, 5].mul_(1.0001)),
    "one element is NaN": (SOFTMAX, lambda r: r.outputs[0][0, 0].fill_(torch.nan)),
    "a NaN is a number": ("fd.add_output(fd.ops.log(x))", lambda r: r.outputs[0].nan_to_num_()),
    "a moved element is an ulp off": (
        "fd.add_output(fd.ops.pad(x, [1, 0]))",
        lambda r: r.outputs[0][1, 1].mul_(1 + 2**-23),
    ),
    "a shape that would broadcast": (SOFTMAX, lambda r: r.outputs[0].unsqueeze_(0)),
    "another dtype": (SOFTMAX, lambda r: r.outputs.append(r.outputs.pop().double())),
    "one output too many": (SOFTMAX, lambda r: r.outputs.append(r.outputs[0])),
    "an update is wrong": (UPDATE, lambda r: r.inputs_after[0][2, 2].add_(1)),
    "an input is overwritten": (SOFTMAX, lambda r: r.inputs_after[0][2, 2].add_(1)),
    "an input beside an update is overwritten": (UPDATE, lambda r: r.inputs_after[1][2, 2].add_(1)),
    "a random number is out of range": ("fd.add_output(fd.ops.rand_like(x))", lambda r: r.outputs[0][0, 0].fill_(2)),
    "a random number is NaN": ("fd.add_output(fd.ops.rand_like(x))", lambda r: r.outputs[0][0, 0].fill_(torch.nan)),
    "fp8": (
        "fd.add_output(fd.ops.cast(x, DataType.Float8_e4m3fn))",
        lambda r: r.outputs[0].view(torch.uint8)[0, 0].add_(1),
    ),
    "fp4": (
        "fd.add_output(fd.ops.cast(x, DataType.Float4_e2m1fn))",
        lambda r: r.outputs[0].view(torch.uint8)[0, 0].add_(1),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_fails_if(fault):
    body, spoil = FAULTS[fault]
    text = emitted(fusion := definition(body, (8, 16), (8, 16)))
    run_with(text, spoilt(fusion, lambda results: None))
    with pytest.raises(AssertionError):
        run_with(text, spoilt(fusion, spoil))


def test_elements_at_a_jump_are_let_off_and_no_more(one_draw):
    fusion = definition("fd.add_output(fd.ops.cast(fd.ops.mul(fd.ops.exp(x), 1e3), DataType.Int))", (5000,))
    loose = int(re.search(r"atol=0, loose=(\d+)", text := emitted(fusion))[1])
    assert 0 < loose < 50
    run_with(text, at_end_of_span(fusion, 1))
    run_with(text, spoilt(fusion, lambda r: r.outputs[0][:loose].add_(1)))
    with pytest.raises(AssertionError, match=f"{loose + 1} of 5000 elements differ"):
        run_with(text, spoilt(fusion, lambda r: r.outputs[0][: loose + 1].add_(1)))


@pytest.mark.parametrize(
    "example",
    [
        Example((5, 8), (8, 1), "bfloat16"),
        Example((5, 8), (1, 0), "float64"),
        Example((20,), (2,), "float16", bounds=(-0.1, 9)),
        Example((20,), (1,), "complex64"),
        Example((20,), (1,), "int32"),
        Example((20,), (1,), "bool"),
        Example((20,), (1,), "float8_e5m2"),
        Example((20,), (1,), "float8_e8m0fnu"),
        Example((4, 5), (1, 4), "int64", pattern=("order", 1)),
    ],
    ids=lambda example: example.dtype,
)
def test_its_inputs_are_those_that_the_tolerances_were_measured_on(example):
    (want,) = make_inputs([example := example._replace(device="cpu")], 7)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(7)
        got = eval(input_code(example, on_host=True))
    assert (got.dtype, got.stride(), got.tolist()) == (want.dtype, want.stride(), want.tolist())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("fd.add_output(fd.ops.rand_like(x))", "only their range is checked"),
        ("fd.add_output(fd.ops.sqrt(fd.ops.sub(-1.0, fd.ops.abs(x))))", "it is all NaN"),
        ("s = fd.ops.sin(x); fd.add_output(fd.ops.gt(s, fd.ops.set(s)))", "leave 16,384 of its 16,384 elements open"),
        ("n = fd.ops.cast(x, DataType.Int); fd.add_output(fd.ops.div(n, n))", "no value is checked"),
        ("fd.add_output(fd.ops.nv_block_quantize(x)[1])", "only the shape and the dtype of T"),
    ],
)
def test_it_says_what_it_does_not_check(body, words, one_draw):
    text = emitted(definition(body, (128, 128)), said := [])
    (found,) = (found for found in said if found.code == "values-unchecked")
    assert found.severity == "warning" and words in found.message
    assert f"# Note: {found.message[:40]}" in text


def test_outputs_beside_one_with_no_reference_are_compared():
    fusion = definition("fd.add_output(fd.ops.nv_block_quantize(x)[1]); fd.add_output(fd.ops.neg(x))", (128, 128))
    text, scales = emitted(fusion), torch.zeros(128, 8).to(torch.float8_e4m3fn)
    run_with(text, lambda inputs: ([scales, -inputs[0]], inputs))
    for outputs in (lambda x: [scales, x], lambda x: [scales[1:], -x], lambda x: [scales.float(), -x]):
        with pytest.raises(AssertionError):
            run_with(text, lambda inputs, outputs=outputs: (outputs(inputs[0]), inputs))


def test_a_large_fusion_is_not_evaluated_and_says_that_it_guessed():
    emitted(definition(SOFTMAX, (1 << 20, 1 << 16)), said := [])
    assert [found.code for found in said] == ["tolerances-guessed"]
    emitted(definition("fd.add_output(fd.ops.pad(x, [1, 0]))", (1 << 20, 1 << 16)), said := [])
    assert not said


def test_guessed_tolerances_tell_right_from_wrong(monkeypatch):
    monkeypatch.setattr(tolerances, "_MOST_WORK", -1)
    run_with(emitted(empty := definition(SOFTMAX, (0, 16))), at_end_of_span(empty, 1))
    text = emitted(fusion := definition(SOFTMAX, (8, 16)))
    assert "rtol=0.001, atol=0.001 * typical(eager_out[0])" in text
    run_with(text, at_end_of_span(fusion, 1))
    with pytest.raises(AssertionError):
        run_with(text, spoilt(fusion, lambda r: r.outputs[0][3, 5].add_(0.01)))


def test_options_are_set_before_nvfuser_starts_and_widen_the_tolerance():
    script = repro(PRODUCT, call(8, 8, more='_disable_options=["matmul_expr_eval"]'))
    text = emitted(one(script), release=real.OLD, environment={"NVFUSER_DISABLE": "fma"})
    assert text.index('os.environ["NVFUSER_DISABLE"] = "fma,matmul_expr_eval"') < text.index("from nvfuser import")
    assert 'fd.execute(inputs, _disable_options=["matmul_expr_eval"])' in emitted(one(script))
    fusion = definition("fd.add_output(fd.ops.exp(x))", (16,))
    plain, fast = (emitted(fusion, environment={"NVFUSER_ENABLE": option}) for option in ("", "fast_math"))
    assert float(re.search(r"rtol=([^,]+)", plain)[1]) < 1e-5 < 1e-3 < float(re.search(r"rtol=([^,]+)", fast)[1])


def test_each_call_is_checked():
    fusion = one(repro(NEG, call(3, 4), call(6, 2), call(6, 2)))
    text, shapes = emitted(fusion), []
    run_with(text, spoilt(fusion, lambda r: shapes.append(tuple(r.inputs_after[0].shape))))
    assert shapes == [(3, 4), (6, 2), (6, 2)]
    with pytest.raises(AssertionError):
        run_with(text, spoilt(fusion, lambda r: r.outputs[0][4:].add_(1)))


@pytest.mark.parametrize(("file", "name"), [("test_issue 12.py", "test_issue_12"), ("é'.py", "test_fusion")])
def test_it_is_named_after_its_file(file, name):
    assert f"\ndef {name}():\n" in emitted(one(repro(NEG, call(3, 4))), path=Path(file))


def test_it_reads_back_as_the_same_fusion():
    fusion = definition(UPDATE, (8, 16), (8, 16))
    inputs = [torch.randn(8, 16), torch.randn(8, 16)]
    torch.testing.assert_close(evaluate(one(emitted(fusion)), inputs), evaluate(fusion, inputs))


def outcome_of(fusion, api):
    runner = real.value_runner(api)
    text = emitted(fusion, api=api)
    return perform(Job(runner.release.name, runner.device, scripts=((api, text),)), runner)


SWAP = "fd.add_output(fd.ops.set(y), x); fd.add_output(fd.ops.set(x), y)"
BUGS = {
    "a shape": (one(repro(LOST_EXPANSION, call(5, 4))), "'shape' do not match"),
    "values": (definition("fd.add_output(fd.ops.add(x, fd.ops.pad(x, [1, -1])))", (4, 8)), "Mismatched elements"),
    "an update": (definition(SWAP, (4, 8), (4, 8)), "Mismatched elements"),
}


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
@pytest.mark.parametrize("bug", BUGS)
def test_real_nvfuser_fails_it_where_it_gets_wrong(bug, api):
    fusion, words = BUGS[bug]
    outcome = outcome_of(fusion, api)
    assert outcome.kind == "error" and words in outcome.message


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
def test_real_nvfuser_passes_it_where_it_is_right(api):
    halves = "fd.ops.cast(x, DataType.BFloat16), fd.ops.cast(fd.ops.permute(x, [1, 0]), DataType.BFloat16)"
    outputs = [
        f"fd.ops.tanh(fd.ops.matmul({halves}))",
        "fd.ops.mul(fd.ops.gt(fd.ops.rand_like(x), 0.5), x)",
        "fd.ops.log(x)",
    ]
    body = "; ".join([SOFTMAX, *(f"fd.add_output({one})" for one in outputs), "fd.add_output(fd.ops.exp(y), y)"])
    outcome = outcome_of(definition(body, (16, 64), (5,)), api)
    assert outcome.kind == "ok", outcome.message
