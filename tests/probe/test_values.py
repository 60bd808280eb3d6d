"""Real kernels on the CPU device, judged against torch."""

from contextlib import closing

import pytest
import real
import torch
from judging import fusion_over, randn

from fuseir.analysis.reference import draws
from fuseir.probe.devices import choose_device
from fuseir.probe.runner import Runner

pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def runner():
    with closing(Runner(real.release(), choose_device("cpu"))) as running:
        yield running


def test_long_sums_and_jumps_after_inexact_ops_are_no_false_alarm(runner):
    x = (randn(3, 20_000) + 2).half()
    body = """
y = o.cast(x, DataType.Float)
out(o.cast(o.sum(y, [1]), DataType.Half))
variance, mean = o.var_mean(y, [1], 1, True)
z = o.mul(o.sub(o.mul(o.tanh(y), y), mean), o.rsqrt(variance))
out(z); out(o.cast(z, DataType.BFloat16)); out(o.floor(o.mul(z, 100.0))); out(o.sqrt(o.abs(z)))
"""
    outcome = real.attempt(runner, fusion_over(body, x=x), tensors=[x], compare=True)
    assert (outcome.kind, outcome.message) == ("ok", "")


def test_a_call_that_asks_for_fast_math_gets_its_leeway(runner):
    made = "torch.randn(4000, device='cuda')"
    body = f"out(o.div(o.tanh(x), o.exp(x)))\nfd.execute([{made}], _enable_options=['fast_math'])"
    outcome = real.attempt(runner, fusion_over(body, x=randn(4000)), compare=True)
    assert outcome.kind == "ok", outcome.message


def test_an_ok_says_what_was_left_open(runner):
    outcome = real.attempt(runner, fusion_over("out(o.rand_like(x))", x=randn(16)), compare=True)
    assert outcome.kind == "ok"
    assert "leave 16 of 16 elements open" in outcome.message


def test_a_wrong_element_behind_a_relu_shows_on_a_later_draw(runner, monkeypatch):
    """This release takes two views of x that are shifted and have one size for the same."""
    fusion = fusion_over("out(o.relu(o.add(x, o.pad(x, [1, -1]))))", x=torch.zeros(2))
    hidden = [torch.tensor([-1.0, -2.0])]
    assert real.attempt(runner, fusion, tensors=hidden, compare=True).kind == "ok"
    monkeypatch.setattr(draws, "random_inputs", lambda given, seed: hidden)
    outcome = real.attempt(runner, fusion, compare=True, keep=("results",))
    assert (outcome.kind, outcome.signature) == ("mismatch", "values differ from torch")
    assert "differs in 1 of 2 elements: the last element" in outcome.message
    assert "It shows on draw" in outcome.message
    assert not torch.equal(real.results_of(outcome).inputs_after[0], hidden[0])
