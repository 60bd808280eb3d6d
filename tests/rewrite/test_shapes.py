"""The rules on slices, cats, views and casts, on random fusions of those. FUSEIR_TEST_CASES sets how many."""

import os
from collections import Counter

import torch
from random_shapes import random_shapes

from fuseir.analysis.reference.interpreter import evaluate, random_inputs
from fuseir.analysis.reference.verify import input_sets, verify
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.emit.script import emit_script
from fuseir.ir.arithmetic import constant
from fuseir.rewrite.driver import RULES, apply_rule

CASES = int(os.environ.get("FUSEIR_TEST_CASES", "36"))
NAMES = [name for name, rule in RULES.items() if rule.candidates.__module__.startswith("fuseir.rewrite.shapes.")]


def resized(fusion, inputs, change):
    """Inputs whose symbolic sizes are others."""
    for tensor, given in zip(fusion.inputs, inputs, strict=True):
        axes = list(zip(tensor.dims, given.shape, strict=True))
        shape = [size if constant(axis.size) is not None else change(size) for axis, size in axes]
        stored = [1 if axis.is_expanded else size for axis, size in zip(tensor.dims, shape, strict=True)]
        yield torch.randn(stored, generator=torch.Generator().manual_seed(0)).to(given.dtype).expand(shape)


def admitted_inputs(fusion):
    """Inputs of the fusion's own sizes, and of those nearby for which it is defined too."""
    own = random_inputs(sized(fusion))
    yield own
    for change in (lambda size: size + 1, lambda size: 1, lambda size: 0):
        others = list(resized(fusion, own, change))
        try:
            if [x.shape for x in others] != [x.shape for x in own] and evaluate(fusion, others):
                yield others
        except FuseirError:
            pass


def test_each_rule_keeps_the_values_and_comes_to_an_end():
    changed, resized_runs = Counter(), 0
    for seed in range(CASES):
        before = random_shapes(seed)
        inputs = list(admitted_inputs(before))
        for name in NAMES:
            result = apply_rule(before, name)
            assert not result.diagnostics, (seed, name)
            if result.changed:
                changed[name] += 1
                resized_runs += len(inputs) - 1
                emit_script(sized(result.fusion))
                for values in inputs:
                    assert verify(before, result.fusion, values, result.reorders_sums).difference is None, (seed, name)
    print(changed, resized_runs)
    assert set(changed) == set(NAMES)
    assert resized_runs


def test_special_values_are_the_same_all_along_an_expanded_axis():
    given = torch.arange(1.0, 65.0).expand(3, 64)
    _, *special = (values[0] for _, values in input_sets([given], ""))
    assert [(x.shape, x.stride(0), x.equal(given)) for x in special] == [(given.shape, 0, False)] * 2
