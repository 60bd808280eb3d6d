"""What a right kernel may give passes, and the least that it may not is a mismatch."""

import math

import pytest
import torch
from judging import expectation, fusion_over, randn, unwritten, verdict

from fuseir.analysis.reference.draws import count_draws, expectations
from fuseir.analysis.reference.interpreter import NEVER, Deadline, evaluate
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.ops import SPECS
from fuseir.records import Evaluation

X, Y = randn(6, 8), randn(6, 8, seed=1)
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def with_element(x, at, value):
    changed = x.clone()
    changed[at] = value
    return changed


def next_up(x):
    return x.nextafter(torch.full_like(x, math.inf))


def in_turn(terms):
    """A sum as one thread makes it, along the first axis."""
    total = torch.zeros_like(terms[0])
    for term in terms:
        total += term
    return total


@pytest.mark.parametrize(
    "body",
    [
        "o.permute(x, [1, 0])",
        "o.cat([o.neg(x), o.abs(y)], 1)",
        "o.max(o.relu(x), [0], True)",
        "o.add(x, y)",
        "o.mul(x, 0.375)",
        "o.div(x, y)",
        "o.cast(o.mul(x, y), DataType.BFloat16)",
        "o.cast(o.cast(x, DataType.Half), DataType.Float)",
        "o.sum(o.round(o.mul(x, 8.0)), [1], True)",
        "o.matmul(o.round(x), o.permute(o.round(y), [1, 0]))",
    ],
)
@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_an_exact_op_gets_no_slack(body, dtype):
    expected = expectation(f"out({body})", x=X.to(dtype), y=Y.to(dtype))
    (right,) = expected.own().outputs
    assert verdict(expected, right.clone()) == (None, False, ())
    is_rounded_again = "Half" in body
    found = verdict(expected, with_element(right, (0, 0), X[0, 0] if is_rounded_again else next_up(right[0, 0])))
    assert "differs in 1 of" in found.difference


def test_integers_are_exact_beyond_the_digits_of_a_double():
    expected = expectation("out(o.add(x, 1))", x=torch.tensor([2**60, 5]))
    assert "differs in 1 of 2" in verdict(expected, torch.tensor([2**60, 6])).difference


@pytest.mark.parametrize("body", ["o.exp(x)", "o.sum(o.mul(x, x), [1], True)", "o.var_mean(x, [1], 1, True)[0]"])
def test_one_in_two_thousand_is_a_mismatch(body):
    expected = expectation(f"out({body})", x=randn(4, 3000))
    (right,) = expected.own().outputs
    assert verdict(expected, next_up(right)).difference is None
    assert "differs in 1 of" in verdict(expected, with_element(right, (2, 0), right[2, 0] * 1.0005)).difference


def test_a_small_element_does_not_hide_among_large_ones():
    x = randn(8, 100) * 1e6
    x[3] *= 1e-12
    expected = expectation("out(o.sum(x, [1]))", x=x)
    (right,) = expected.own().outputs
    assert "element 3" in verdict(expected, with_element(right, 3, right[3] * 1.01)).difference


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["mixed", "positive", "equal", "cancelling"])
def test_a_long_sum_may_be_added_in_turn(dtype, kind):
    x = randn(2000, 16)
    x = {"mixed": x, "positive": x.abs(), "equal": x[:1].expand(2000, 16), "cancelling": torch.cat([x * x, -x * x])}[
        kind
    ]
    x, wide = x.to(dtype).contiguous(), torch.promote_types(dtype, torch.float32)
    body = "out(o.sum(x, [0]))"
    if dtype != wide:
        name = "Half" if dtype == torch.float16 else "BFloat16"
        body = f"out(o.cast(o.sum(o.cast(x, DataType.Float), [0]), DataType.{name}))"
    assert verdict(expectation(body, x=x), in_turn(x.to(wide)).to(dtype)).difference is None


def test_a_sum_that_loses_a_term_is_a_mismatch():
    x = randn(5000, 4).abs() + 1
    assert "every element" in verdict(expectation("out(o.sum(x, [0]))", x=x), x[1:].sum(0)).difference


def test_a_scan_in_half_precision_may_round_each_step():
    x = randn(1500, 4, dtype=torch.float16).abs()
    running = x.clone()
    for at in range(1, len(x)):
        running[at] += running[at - 1]
    assert verdict(expectation("out(o.cumsum(x, 0))", x=x), running).difference is None


def test_a_product_may_be_fused_with_a_sum_that_cancels_it():
    expected = expectation("p = o.mul(x, y)\nout(o.sub(p, z))", x=X, y=Y, z=X * Y)
    fused = (X.double() * Y.double() - (X * Y).double()).float()
    assert fused.any()
    assert verdict(expected, fused).difference is None
    assert verdict(expected, fused + 1e-5).difference


def test_a_square_root_may_be_the_nearest_though_torchs_is_not():
    x = randn(5000).abs()
    assert verdict(expectation("out(o.sqrt(x))", x=x), x.double().sqrt().float()).difference is None


@pytest.mark.parametrize("body", ["o.ge(e, 1.0)", "o.floor(e)", "o.cast(e, DataType.Int32)", "o.fmod(e, 1.0)"])
def test_a_jump_may_go_either_way_only_on_its_edge(body):
    x = torch.tensor([0.0, 0.5])
    expected = expectation(f"e = o.exp(x)\nout({body})", x=x)
    after = fusion_over(f"out({body})", e=x)
    (on_the_edge,), (far_off,) = (evaluate(after, [x.exp() * by]).outputs for by in (1 - 1e-7, 0.5))
    (right,) = expected.own().outputs
    assert on_the_edge[0] != right[0]
    assert verdict(expected, with_element(right, 0, on_the_edge[0])).difference is None
    assert "the last element" in verdict(expected, with_element(right, 1, far_off[1])).difference


def test_rounding_to_a_narrow_float_may_fall_either_way_only_at_a_tie():
    x = torch.tensor([65520.0, 3.0]).log()
    expected = expectation("out(o.cast(o.exp(x), DataType.Half))", x=x)
    for largest in (65504, math.inf):
        assert verdict(expected, torch.tensor([largest, 3]).half()).difference is None
    assert "the last element" in verdict(expected, torch.tensor([65504, 3.002]).half()).difference


def test_ties_may_come_in_any_order_unless_the_sort_is_stable():
    x = torch.tensor([2.0, 1.0, 2.0, 3.0])
    loose, stable = (expectation(f"out(o.argsort(x, 0, False, {flag}))", x=x) for flag in (False, True))
    found = verdict(loose, torch.tensor([1, 2, 0, 3]))
    assert found.difference is None
    assert "2 of 4 elements open" in found.unchecked[0]
    assert verdict(stable, torch.tensor([1, 2, 0, 3])).difference
    assert verdict(loose, torch.tensor([3, 0, 2, 1])).difference


def test_either_write_of_a_scatter_may_win():
    tensors = {"x": torch.zeros(3), "at": torch.tensor([1, 1]), "y": torch.tensor([4.0, 5.0])}
    expected = expectation("out(o.scatter(x, at, y, 0))", **tensors)
    differences = [verdict(expected, torch.tensor([0.0, value, 0.0])).difference for value in (4, 5, 9)]
    assert list(map(bool, differences)) == [False, False, True]


def test_nan_must_be_where_it_belongs():
    x = torch.tensor([-1.0, 4.0])
    expected = expectation("out(o.log(x))", x=x)
    assert verdict(expected, x.log()).difference is None
    assert "the first element" in verdict(expected, x.abs().log()).difference
    assert "the last element, NaN" in verdict(expected, torch.full((2,), math.nan)).difference
    assert (
        "the first element, holding uninitialized memory"
        in verdict(expected, with_element(x.log(), 0, unwritten(x)[0])).difference
    )


def test_an_overflow_in_torch_lets_only_the_true_value_pass():
    x = torch.tensor([1e30])
    expected = expectation("out(o.div(o.mul(x, x), x))", x=x)
    assert [bool(verdict(expected, torch.tensor([got])).difference) for got in (math.inf, 1e30, 1e29)] == [0, 0, 1]


def test_both_parts_of_a_complex_number_count():
    z = randn(20, dtype=torch.complex64)
    expected = expectation("out(o.mul(o.exp(z), z))", z=z)
    assert verdict(expected, (z.cdouble().exp() * z).cfloat()).difference is None
    assert "conjugated" in verdict(expected, (z.exp() * z).conj().resolve_conj()).difference


def test_layers_in_bfloat16_may_round_partial_sums_but_not_lose_an_element():
    x, w = randn(32, 128, dtype=torch.bfloat16), (randn(128, 128, seed=1) / 11).bfloat16()
    expected = expectation("for _ in range(6): x = o.matmul(x, w)\nout(x)", x=x, w=w)
    for _ in range(6):
        x = sum((a.float() @ b.float()).bfloat16().float() for a, b in zip(x.split(32, 1), w.split(32), strict=True))
        x = x.bfloat16()
    assert verdict(expected, x) == (None, False, ())
    at = tuple(((x.abs() > 0.4) & (x.abs() < 0.5)).nonzero()[0].tolist())
    assert "differs in 1 of" in verdict(expected, with_element(x, at, 0)).difference


def test_random_numbers_must_be_possible_and_are_said_to_be_open():
    expected = expectation("out(o.add(o.rand_like(x), x))", x=X)
    found = verdict(expected, X + 0.5)
    assert (found.difference, len(found.unchecked)) == (None, 1)
    assert "every element" in verdict(expected, X + 1.5).difference
    assert "holding uninitialized memory" in verdict(expected, unwritten(X)).difference


def test_an_option_for_speed_loosens_only_what_computes():
    expected = expectation("out(o.tanh(x))\nout(o.neg(x))", x=X)
    rough = X.tanh() + 2e-4
    assert verdict(expected, rough, -X).difference
    assert verdict(expected, rough, -X, coarseness=2**-10).difference is None
    assert verdict(expected, rough, next_up(-X), coarseness=2**-10).difference


def test_an_input_must_stay_as_it_was_unless_it_is_updated():
    expected = expectation("out(o.exp(x), x)", x=X, y=Y)
    assert expected.judge(Evaluation([], [next_up(X.exp()), Y])).difference is None
    assert expected.judge(Evaluation([], [X, Y])).difference.startswith("input T0 afterwards differs in 48 of 48")
    assert expected.judge(Evaluation([], [X.exp(), next_up(Y)])).difference.startswith("input T1 afterwards")


@pytest.mark.parametrize(("largest", "may_overflow"), [(1e30, False), (1e38, True)])
def test_attentions_gradient_may_overflow_early_only_near_the_end_of_its_range(largest, may_overflow):
    x, state = randn(1, 1, 4, 8, dtype=torch.bfloat16), torch.zeros(2, dtype=torch.int64)
    body = "for y in o.sdpfa_bwd(g, x, x, x, x, lse, None, None, state, state, None): out(y)"

    def with_statistics(logsumexp):
        return expectation(body, g=x.flip(-1), x=x, lse=torch.full((1, 1, 4), logsumexp), state=state)

    expected = with_statistics(math.log(with_statistics(0.0).own().outputs[0].abs().max().item() / largest))
    first, *others = expected.own().outputs
    found = verdict(expected, with_element(first, (0, 0, 0, 0), math.inf), *others)
    assert first.isfinite().all() and (found.difference is None) == may_overflow


def test_a_wrong_shape_is_of_another_kind():
    found = verdict(expectation("out(o.neg(x))", x=X), -X[:1])
    assert found[:2] == ("output T1 is torch.float32 [1, 8], not torch.float32 [6, 8]", True)


def test_a_cat_whose_pads_were_cut_off_is_the_sum_that_its_script_makes():
    fusion = fusion_over("out(o.cat([x, y], 0))", x=torch.zeros(2), y=torch.zeros(2))
    cat = fusion.ops[-1]
    operands = torch.tensor([-0.0, 1.0, -0.0, 2.0]), torch.tensor([3.0, 5.0, 0.0, -0.0])
    joined = SPECS["cat"].reference({"xs": operands}, cat)
    assert str(joined.tolist()) == "[3.0, 6.0, -0.0, 2.0]"


def test_only_a_small_fusion_that_can_hide_an_element_gets_more_draws():
    def draws(body, x):
        return count_draws(sized(fusion_over(f"out({body})", x=x)))

    assert draws("o.relu(x)", X) == draws("o.max(x, [0])", X) == draws("o.neg(x)", X.long()) == 8
    assert draws("o.sum(o.exp(x), [0])", X) == draws("o.relu(x)", torch.empty(1000, 1000)) == 1
    given = sized(fusion_over("out(o.relu(x))", x=X))
    assert len({drawn.inputs[0][0, 0].item() for drawn in expectations(given, None, 0, NEVER)}) == 8
    assert len(expectations(given, [X], 0, NEVER)) == 1


def test_the_reference_gives_up_at_its_deadline():
    with pytest.raises(FuseirError, match="torch took more than 5 s"):
        expectation("out(o.neg(x))", x=X).own(Deadline(5, -math.inf))
