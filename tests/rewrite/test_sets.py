"""Aliasing hazards, and the passes that add and remove sets. FUSEIR_TEST_CASES raises the number of random cases."""

import os

import pytest
import torch
from random_fusions import random_fusion
from rules import fix_rfactor, insert_sets, remove_sets
from updates import HAZARDS, SAFE, fusion_of, random_update, script

from fuseir.analysis.check.checker import check
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.sizes import sized
from fuseir.ir import Tensor
from fuseir.ir.graph import live_ops, map_values

CASES = int(os.environ.get("FUSEIR_TEST_CASES", "150"))


def findings(fusion, *severities):
    return [found.code for found in check(fusion) if found.severity in (severities or ("error", "warning"))]


def kinds(fusion):
    return [op.kind for op in live_ops(fusion)]


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_is_found_and_gets_only_the_ops_that_it_needs(name):
    body, code, added = HAZARDS[name]
    fusion = fusion_of(body)
    assert code in findings(fusion, "warning")
    repaired = insert_sets(fusion).fusion
    assert sorted(kinds(repaired)) == sorted(kinds(fusion) + added)
    assert findings(repaired) == []
    assert findings(remove_sets(repaired).fusion) == []


@pytest.mark.parametrize("name", SAFE)
def test_a_safe_fusion_is_left_alone(name):
    fusion = fusion_of(SAFE[name])
    assert findings(fusion) == []
    assert insert_sets(fusion) == (fusion, (), (), ())


def test_a_scan_is_written_by_a_kernel_of_its_own():
    fusion = fusion_of("out(o.cumsum(y, 1), x)")
    assert findings(fusion) == ["lost-write"]
    assert kinds(insert_sets(fusion).fusion) == ["scan", "segment_set", "set"]


def test_two_writes_into_one_input_are_reported_and_not_repaired():
    fusion = fusion_of("out(o.neg(y), x); out(o.abs(y), x)")
    result = insert_sets(fusion)
    assert findings(fusion) == ["target-written-twice"]
    assert (result.changed, len(result.steps)) == (False, 1)


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("out(o.set(o.add(x, y)), x)", ["add"]),
        ("out(o.set(o.neg(o.set(o.set(x)))))", ["neg"]),
        ("t = o.neg(z); out(o.set(t), x); out(o.set(t), y)", ["neg", "set"]),
        ("t = o.neg(z); out(o.set(t), x); out(o.set(t))", ["neg", "set"]),
        ("out(o.set(o.set(y)), x)", ["set"]),
        ("out(o.set(y))", ["set"]),
        ("out(o.cast(o.set(o.cast(y, DataType.Double)), DataType.Float))", ["cast", "cast", "set"]),
        ("out(o.set(o.matmul(y, z)), x)", ["matmul", "set"]),
        ("out(o.set(o.segment_set(o.neg(z))), x)", ["neg", "segment_set", "set"]),
        ("out(o.stride_order(o.neg(z), [0, 1]))", ["neg", "set"]),
    ],
)
def test_remove_sets_keeps_those_with_a_job(body, left):
    assert sorted(kinds(remove_sets(fusion_of(body)).fusion)) == left


def test_the_repaired_script_passes_check(fuseir):
    swap = script(HAZARDS["swap"][0])
    assert fuseir("check", stdin=swap).code == 1
    repaired = fuseir("rewrite", "--insert-sets", "--verify", stdin=swap)
    assert repaired.code == 0, repaired.err
    assert fuseir("check", stdin=repaired.out).code == 0


def same_bits(a, b):
    if not isinstance(a, torch.Tensor):
        return repr(a) == repr(b)
    return (a.shape, a.dtype) == (b.shape, b.dtype) and repr(a.tolist()) == repr(b.tolist())


def assert_laws(fusion, rewrite):
    """The result is valid, gives the same values, and is left as it is by a second application."""
    result = rewrite(fusion)
    after = result.fusion
    assert findings(after, "error") == []
    again = rewrite(after)
    assert not again.changed and again.fusion == after
    if result.changed:
        inputs = make_inputs(sized(fusion).sizes.examples)
        old, new = evaluate(fusion, inputs), evaluate(after, inputs)
        pairs = zip([*old.outputs, *old.inputs_after], [*new.outputs, *new.inputs_after], strict=True)
        assert all(same_bits(a, b) for a, b in pairs)
    else:
        assert after is fusion
    return after


def random_cases():
    return ((seed, random_update(seed) if seed % 2 else random_fusion(seed)) for seed in range(CASES))


def test_laws_of_the_set_passes():
    inserted = removed = 0
    for seed, fusion in random_cases():
        repaired, bare = assert_laws(fusion, insert_sets), assert_laws(fusion, remove_sets)
        assert findings(repaired) == findings(remove_sets(repaired).fusion) == [], seed
        assert findings(fusion) or (repaired is fusion and not findings(bare)), seed
        inserted, removed = inserted + (repaired is not fusion), removed + (bare is not fusion)
    print(f"{CASES} cases: insert_sets changed {inserted}, remove_sets {removed}")
    assert inserted > CASES // 5 and removed > CASES // 20


def with_borrowed_axes(fusion, seed):
    """One pointwise op's output takes its operand's axis numbers, and on odd seeds an rf flag."""
    ops = [op for op in live_ops(fusion) if op.kind in ("neg", "add", "mul", "cast", "set", "relu") and op.tensors]
    ops = [op for op in ops if op.out.rank]
    if not ops:
        return None
    op = ops[seed % len(ops)]
    pairs = zip(op.out.axes, op.tensors[0].dims, strict=True)
    broken = op.out._replace(axes=tuple(a._replace(number=b.number, flags="rf" * (seed % 2)) for a, b in pairs))
    return map_values(fusion, lambda value: broken if isinstance(value, Tensor) and value == op.out else value)


def test_laws_of_fix_rfactor():
    repaired = 0
    for seed, fusion in random_cases():
        assert fix_rfactor(fusion).fusion is fusion, seed
        if broken := with_borrowed_axes(fusion, seed // 2):
            assert "shared-axis" in findings(broken, "error"), seed
            assert_laws(broken, fix_rfactor)
            repaired += 1
    print(f"{CASES} cases: fix_rfactor repaired {repaired}")
    assert repaired > CASES // 3
