"""A span holds whatever its op gives for operands within their own spans."""

import pytest
import torch
from judging import expectation, randn
from samples import SAMPLES, sample_fusion

from fuseir.analysis.reference.interpreter import Machine, evaluate, random_inputs, sized_for
from fuseir.analysis.reference.leeway import evaluate_leeway, rule_for, step
from fuseir.analysis.reference.leeway.span import Span, is_inexact, is_open
from fuseir.analysis.reference.leeway.step import History, Step
from fuseir.analysis.reference.patterns import within
from fuseir.analysis.sizes import sized
from fuseir.ops import SPECS
from fuseir.ops.spec import Unsupported

COMPUTABLE = [sample for sample in SAMPLES if not isinstance(sample.values[0].reference, Unsupported)]


def spans_between(given, lows, highs):
    """The spans of the outputs, for inputs that are known only to lie between two ends."""
    low, high, history = Machine(given, lows), Machine(given, highs), History.of(given.fusion, 0.0)
    low.tensors |= {name: high.tensors[name] for name, x in low.tensors.items() if not is_inexact(x)}
    high.env = low.env
    for op in given.fusion.ops:
        if not op.results:
            low.step(op)
            continue
        spans = rule_for(op.kind)(Step(op, low, high, history))
        for tensor, span in zip(op.results, [spans] if isinstance(spans, Span) else spans, strict=True):
            low.tensors[tensor.name], high.tensors[tensor.name] = span
    return list(map(Span, low.results().outputs, high.results().outputs))


def moved_by(inputs, distance):
    def moved(x):
        if not isinstance(x, torch.Tensor) or not is_inexact(x):
            return x
        return (x + (torch.complex(distance(x), distance(x)) if x.is_complex() else distance(x))).to(x.dtype)

    return list(map(moved, inputs))


def assert_holds(fusion, inputs, width):
    generator = torch.Generator().manual_seed(0)
    ends = (moved_by(inputs, lambda x, by=by: torch.full(x.shape, by)) for by in (-width, width))
    spans = spans_between(sized_for(fusion, inputs), *ends)
    for _ in range(6):
        drawn = moved_by(inputs, lambda x: width * (1.8 * torch.rand(x.shape, generator=generator) - 0.9))
        for result, span in zip(evaluate(fusion, drawn).outputs, spans, strict=True):
            assert (within(result, span) | is_open(span)).all()
    return spans


def test_each_op_that_torch_can_compute_has_a_rule():
    assert all(rule_for(kind) for kind, spec in SPECS.items() if not isinstance(spec.reference, Unsupported))


@pytest.mark.parametrize(("spec", "sample"), COMPUTABLE)
def test_a_span_holds_the_results_of_its_op(spec, sample):
    fusion = sample_fusion(sample)
    inputs = random_inputs(sized(fusion))
    # The errors of products are taken to be unrelated, and well within their bounds.
    assert_holds(fusion, inputs, 0.0 if spec.family in ("matmul", "attention") else 0.3)


@pytest.mark.parametrize("kind", [kind for kind, spec in SPECS.items() if spec.family == "unary" and spec.samples])
def test_a_span_that_is_wider_than_a_functions_domain_holds_its_results(kind):
    fusion = sample_fusion(SPECS[kind].samples[0])
    assert_holds(fusion, random_inputs(sized(fusion)), 4.0)


@pytest.mark.parametrize(
    "body",
    [
        "out(o.tan(o.mul(x, 3.0)))",
        "out(o.sin(o.mul(x, 9.0)))",
        "out(o.sqrt(o.mul(x, x)))",
        "out(o.eq(o.floor(x), o.floor(y)))",
        "out(o.bitwise_xor(o.cast(o.mul(x, 4.0), DataType.Int), 5))",
        "out(o.div(7, o.add(o.cast(o.abs(x), DataType.Int), 1)))",
        "out(o.take_along_axis(y, o.argsort(x, 1, False, True), 1))",
        "out(o.scatter(x, o.argsort(y, 0, True, True), y, 0))",
        "out(o.max(o.log(x), [1]))",
        "out(o.where(o.gt(x, 0.0), o.log(x), y))",
        "out(o.cast(o.cast(o.log(x), DataType.Float8_e5m2), DataType.Float))",
        "out(o.cast(o.cast(x, DataType.Bool), DataType.Float))",
        "out(o.cat([o.neg(x), o.exp(y)], 1))",
    ],
)
def test_spans_pass_through_jumps(body):
    expected = expectation(body, x=randn(40, 6), y=randn(40, 6, seed=1))
    (span,) = assert_holds(expected.given.fusion, expected.inputs, 0.1)
    assert "scatter" in body or not is_open(span).all()


@pytest.mark.parametrize(
    "body",
    [
        "out(o.mul(o.exp(x), o.sum(x, [0], True)))",
        "out(o.sum(o.exp(x), [0, 2]))",
        "out(o.cumsum(x, -1))",
        "for t in o.var_mean(o.tanh(x), [1], 1): out(t)",
    ],
)
def test_blocks_give_what_the_whole_does(body, monkeypatch):
    expected = expectation(body, x=randn(5, 7, 6))
    whole = evaluate_leeway(expected.given, expected.inputs)
    monkeypatch.setattr(step, "_BLOCK", 50)
    parts = evaluate_leeway(expected.given, expected.inputs)
    for end in (0, 1):
        torch.testing.assert_close(parts[end].outputs, whole[end].outputs, rtol=2e-7, atol=0)
