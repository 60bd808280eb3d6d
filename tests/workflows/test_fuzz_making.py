"""What `fuzz` makes, and how it steers. Nothing here needs nvFuser."""

import contextlib
import functools
from collections import Counter
from random import Random

import pytest
from samples import CORPORA, SCRIPTS, one

from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.frontend import CALLS
from fuseir.frontend.overloads import Function
from fuseir.ir import Scalar
from fuseir.ir.graph import tensors
from fuseir.ops import SPECS
from fuseir.ops.inference import Mismatch
from fuseir.ops.target import Target
from fuseir.workflows.fuzz.calls import add_as_sampled, add_varied
from fuseir.workflows.fuzz.candidates import Source
from fuseir.workflows.fuzz.draft import Draft
from fuseir.workflows.fuzz.generate import Palette, generate, pair
from fuseir.workflows.fuzz.mutate import mutant
from fuseir.workflows.fuzz.steering import Knowledge, Parent, Steering, coverage, features
from fuseir.workflows.fuzz.style import MOST_ELEMENTS, Style
from fuseir.workflows.reduce.case import Case

DIRECT = Target("direct")
PLAIN = Style((2, 4, 8), ("float32",), MOST_ELEMENTS, 0, 0)
NOTHING = Knowledge(Counter())


@functools.cache
def cases():
    return [Case(generate(Random(seed), {}).fusion, DIRECT) for seed in range(200)]


def test_each_call_fits_and_torch_evaluates_nearly_all():
    evaluated = 0
    for case in cases():
        assert all(replay.reference for replay in case.calls)
        with contextlib.suppress(FuseirError):
            evaluated += bool(evaluate(case.as_written().fusion))
    assert evaluated >= 0.93 * len(cases())


ODDITIES = {
    "a size of 0": lambda case: any(0 in case.sizes.shape_of(x) for x in case.fusion.input_tensors),
    "a size of 1": lambda case: any(1 in case.sizes.shape_of(x) for x in case.fusion.input_tensors),
    "an odd size": lambda case: any(17 in case.sizes.shape_of(x) for x in case.fusion.input_tensors),
    "a symbolic size": lambda case: any(isinstance(n, Scalar) for x in case.fusion.input_tensors for n in x.shape),
    "a transposed input": lambda case: any(layout.stride_order for layout in case.fusion.layouts.values()),
    "an input with gaps": lambda case: any(False in layout.contiguity for layout in case.fusion.layouts.values()),
    "an expanded input": lambda case: any(axis.is_expanded for x in case.fusion.input_tensors for axis in x.dims),
    "half precision": lambda case: any(x.dtype == "bfloat16" for x in case.fusion.input_tensors),
    "integers": lambda case: any(x.dtype == "int32" for x in case.fusion.input_tensors),
    "an update in place": lambda case: any(output.into for output in case.fusion.outputs),
    "a second call": lambda case: len({replay.call.examples for replay in case.calls}) == 2,
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_some_fusions_have_it_and_most_do_not(oddity):
    assert 2 <= sum(map(ODDITIES[oddity], cases())) <= 0.6 * len(cases())


@pytest.mark.parametrize("spec", [spec for spec in SPECS.values() if spec.samples], ids=lambda spec: spec.kind)
def test_every_op_with_a_sample_can_be_made(spec):
    made = set()
    for seed in range(8):
        with contextlib.suppress(Mismatch):
            add_as_sampled(draft := Draft(Random(seed), PLAIN), spec)
            made |= {op.kind for op in draft.ops}
    assert spec.kind in made


def test_a_new_op_is_fuzzed_with_no_more_work(monkeypatch):
    spec = SPECS["cos"]._replace(kind="twist", family="new", samples=("fd.ops.twist(x, 3)",))
    monkeypatch.setitem(SPECS, "twist", spec)
    monkeypatch.setitem(CALLS, "twist", Function(lambda fd, arg, turns: fd.add("set", x=arg), "arg:tensor turns:int"))
    twisted, model = [], CALLS["twist"].model
    monkeypatch.setattr(CALLS["twist"], "model", lambda fd, **given: twisted.append(given) or model(fd, **given))
    for seed in range(60):
        generate(Random(seed), {})
    assert len({given["arg"].shape for given in twisted}) > 3 and {given["turns"] for given in twisted} == {3}


@pytest.mark.parametrize("kind", ["pad", "slice", "reshape", "permute", "expand", "reduction"])
def test_arguments_are_drawn_for_the_tensor(kind):
    shapes = set()
    for seed in range(30):
        draft = Draft(Random(seed), PLAIN)
        with contextlib.suppress(Mismatch):
            shapes.add(draft.shape(add_varied(draft, SPECS[kind], draft.new_input([4, 6, 10], "float32"))[0]))
    assert len(shapes) >= 5


def test_a_pair_that_has_not_been_seen_is_drawn_more_often():
    def share(seen):
        return sum(Palette(Random(seed), seen).after("slice").kind == "pad" for seed in range(300))

    everything = {pair("slice", name): 100 for name in (*SPECS, "unary", "binary")}
    assert share(everything | {pair("slice", "pad"): 0}) > 2 * share(everything)


def test_a_fusion_depends_on_its_seed_and_number_alone():
    def scripts(seed, numbers):
        return {number: Source(seed, DIRECT).candidate(number, NOTHING).case.script for number in numbers}

    first = scripts(7, range(12))
    assert first == scripts(7, reversed(range(12))) and len({*first.values(), *scripts(8, range(12)).values()}) == 24


def test_knowledge_does_not_depend_on_the_order_of_results():
    def played(workers):
        steering, chance, known, under_way = Steering(), Random(workers), {}, []
        while len(known) < 700 or under_way:
            while len(under_way) < workers and len(known) < 700 and (own := steering.knowledge_for(len(known))):
                under_way.append(len(known))
                known[len(known)] = own
            number = under_way.pop(chance.randrange(len(under_way)))
            found = [f"scheduler {Random(number).randrange(200)}"]
            steering.add(number, found, f"script {number}" if steering.may_be_parent(found) else None)
        return known

    alone = played(1)
    assert alone == played(5) == played(100)
    assert not alone[63].seen and sum(alone[64].seen.values()) == 32 and len(alone[699].parents) > 100


def test_a_parent_counts_for_less_as_what_it_showed_becomes_common():
    parents = Parent("a", ("pass Rare",)), Parent("b", ("pass Common",))
    assert Knowledge(Counter({"pass Rare": 1, "pass Common": 50}), parents).weights() == [1, 0.02]


def test_features_come_from_a_real_dump():
    dump = (CORPORA / "dumps/0.2.36/cat_relu.log").read_text()
    found = features(one((CORPORA / "cat_relu.py").read_text()), dump)
    assert {"pair pad cat", "pair unary pad"} <= set(found) and coverage(found)["schedulers"] >= 1


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_mutants_are_valid_and_differ(path):
    parent = Case(one(path.read_text()), DIRECT)
    mutants = [mutant(Random(seed), parent, {}) for seed in range(6)]
    assert len({parent.key, *(case.key for case in mutants)}) >= 6
    kinds = {op.kind for op in parent.fusion.ops}
    assert all(kinds & {op.kind for op in case.as_written().fusion.ops} for case in mutants)


def test_a_mutant_of_a_real_sized_fusion_is_small():
    lines = ["with FusionDefinition() as fd:", "    x = fd.define_tensor([4096, 8192], True)"]
    lines += ["    x = fd.ops.add(fd.ops.neg(x), x)"] * 60 + ["    fd.add_output(x)"]
    case = mutant(Random(0), Case(sized(one("\n".join(lines))).fusion, DIRECT), {})
    assert case.size.calls < 60 and all(max(case.sizes.shape_of(x), default=0) < 4096 for x in tensors(case.fusion))
