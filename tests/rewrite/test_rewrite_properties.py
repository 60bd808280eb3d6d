"""The laws of every rewrite, on random fusions. FUSEIR_TEST_CASES sets how many."""

import os
from itertools import islice

import pytest
from random_fusions import random_fusion
from rules import GOLDEN

from fuseir.analysis.check.checker import check
from fuseir.analysis.reference.verify import verify
from fuseir.analysis.sizes import sized
from fuseir.emit.json import emit_json
from fuseir.emit.script import emit_script
from fuseir.ir.graph import map_values, tensors
from fuseir.ops.target import Target
from fuseir.read import read_text
from fuseir.rewrite.driver import RULES, apply, apply_rule, offers, rewrite

CASES = int(os.environ.get("FUSEIR_TEST_CASES", "80"))
FLAGS = ["fix-rfactor", "remove-sets", "pad-hoist", "insert-sets"]


def with_shared_axes(fusion):
    """Gives each pointwise result the axes of its first operand, flags and all."""
    borrowed = {}
    for op in fusion.ops:
        if op.kind not in ("pad", "permute") and op.tensors and op.out.shape == op.tensors[0].shape:
            source = borrowed.get(op.tensors[0].name, op.tensors[0])
            if [axis.kind for axis in source.axes] == [axis.kind for axis in op.out.axes]:
                borrowed[op.out.name] = op.out._replace(axes=source.axes)
    return map_values(fusion, lambda value: borrowed.get(getattr(value, "name", None), value))


def codes(fusion, severity):
    return {found.code for found in check(fusion) if found.severity == severity}


@pytest.mark.parametrize("passes", [*([name] for name in FLAGS), FLAGS], ids="+".join)
def test_valid_same_values_and_idempotent(passes):
    changed = 0
    for seed in range(CASES):
        before = random_fusion(seed)
        before = with_shared_axes(before) if "fix-rfactor" in passes else before
        result = rewrite(before, passes)
        if not result.changed:
            assert result.fusion == before, seed
            continue
        changed += 1
        after = result.fusion
        assert codes(after, "error") == set(), seed
        assert codes(after, "warning") <= codes(before, "warning"), seed
        assert verify(before, after).difference is None, seed
        assert rewrite(after, passes).fusion == after, seed
    print(f"{'+'.join(passes)}: {changed} of {CASES} changed")
    assert changed >= CASES // 20


def assert_lawful(before, after, rule, case):
    assert codes(after, "error") == set(), case
    assert (after.inputs, after.layouts, after.examples) == (before.inputs, before.layouts, before.examples), case
    assert [out[1:] for out in after.outputs] == [out[1:] for out in before.outputs], case
    (again,) = read_text(emit_script(sized(after)))
    assert verify(before, after, reorders_sums=rule.reorders_sums).difference is None, case
    assert len(again.outputs) == len(after.outputs), case


@pytest.mark.parametrize("name", [name for name in RULES if name not in FLAGS])
def test_a_rules_offers_keep_the_values(name):
    """On its golden fusions too, since random ones lack what some rules look for."""
    rule, changed = RULES[name], 0
    own = {path.name: path for path in GOLDEN.glob(f"{name}/*.before.txt")}
    fusions = {case: read_text(path.read_text())[0] for case, path in own.items()}
    for case, before in (fusions | {seed: random_fusion(seed) for seed in range(CASES // 4)}).items():
        offered = list(islice(offers(before, name), 8))
        sites = [offer.site for offer in offered]
        assert len(set(sites)) == len(sites), case
        assert set(sites) <= {"", *(tensor.name for tensor in tensors(before))}, case
        for offer in offered[:2]:
            assert_lawful(before, apply(name, offer, before), rule, (case, offer.site))
        if offered and rule.repeats:
            result = apply_rule(before, name)
            assert not result.diagnostics and not apply_rule(result.fusion, name).changed, case
            assert_lawful(before, result.fusion, rule, case)
        changed += bool(offered)
    print(f"{name}: {changed} changed")
    assert changed


def test_a_hoisted_fusion_survives_each_format():
    for seed in range(CASES // 2):
        before = random_fusion(seed)
        after = rewrite(before, ["pad-hoist"]).fusion
        assert (after.inputs, after.layouts, after.examples) == (before.inputs, before.layouts, before.examples)
        assert list(tensors(read_text(emit_json([after]))[0])) == list(tensors(after)), seed
        for api in ("direct", "legacy"):
            (again,) = read_text(emit_script(sized(after), Target(api)))
            assert verify(before, again).difference is None, (seed, api)
