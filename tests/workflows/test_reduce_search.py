"""The search and its moves, under oracles that look at the IR and run nothing."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from random_fusions import random_fusion

from benchmarks.reducers import buried
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.ir.graph import producers
from fuseir.ops.target import Target
from fuseir.read import read_text
from fuseir.workflows.reduce import axes, cuts
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.moves import minimise
from fuseir.workflows.reduce.search import Search
from fuseir.workflows.reduce.values import Values


def case_of(*statements):
    body = "".join(f"    {statement}\n" for statement in statements)
    return Case(read_text(f"with FusionDefinition() as fd:\n{body}")[0], Target())


def tensor(name, shape, dtype="Float", contiguity=True):
    return f"{name} = fd.define_tensor(shape={shape}, contiguity={contiguity}, dtype=DataType.{dtype})"


def reduced(case, fails, jobs=1):
    """The result, and every case that was probed."""
    probed = []

    def oracle(candidate):
        probed.append(candidate)
        return fails(candidate)

    with ThreadPoolExecutor(jobs) as executor:
        search = Search(case, oracle, executor, jobs)
        minimise(search)
    return search.best, probed


def kinds(case):
    return [op.kind for op, _ in case.steps.values()]


def shapes(case):
    return [example.shape for example in case.sizes.examples]


def by_chance(case):
    return zlib.crc32(case.key.encode()) % 4 == 0


@pytest.mark.parametrize("seed", range(25))
def test_each_candidate_is_valid_smaller_and_new(seed):
    start = Case(random_fusion(seed), Target())
    best, probed = reduced(start, by_chance)
    assert probed
    assert len({case.key for case in probed}) == len(probed)
    assert best is ([start] + [case for case in probed if by_chance(case)])[-1]
    for case in probed:
        assert case.size < start.size
        # The script is what gets probed, so read that back and compute it.
        evaluate(read_text(case.script)[0])


@pytest.mark.parametrize("seed", range(8))
def test_the_number_of_jobs_does_not_change_the_result(seed):
    start = Case(random_fusion(seed), Target())
    best, probed = reduced(start, by_chance, jobs=4)
    assert best.script == reduced(start, by_chance)[0].script
    assert len({case.key for case in probed}) == len(probed)


def test_a_pattern_in_the_middle_of_one_connected_graph():
    core = "r = fd.ops.cos(fd.ops.div(fd.ops.exp(a), fd.ops.atan2(b, c)))"

    def fails(case):
        made_by = producers(case.fusion.ops)
        feeding = ([getattr(made_by.get(x.name), "kind", None) for x in op.tensors] for op in case.fusion.ops)
        return ["exp", "atan2"] in feeding

    best, probed = reduced(Case(read_text(buried(core, 500))[0], Target()), fails)
    assert sorted(kinds(best)) == ["atan2", "div", "exp"]
    assert len(probed) <= 80


def test_a_long_chain_between_two_ops_that_matter():
    chain = ["x = fd.ops.neg(x)"] * 200
    start = case_of(tensor("x", [4]), "x = fd.ops.exp(x)", *chain, "x = fd.ops.log(x)", "fd.add_output(x)")

    def fails(case):
        return {"exp", "log"} <= set(kinds(case)) and len(cuts.connected_parts(case)) == 1

    best, probed = reduced(start, fails)
    assert kinds(best) == ["exp", "log"]
    assert len(probed) <= 60


def test_axes_sizes_dtypes_and_strides_become_plain():
    start = case_of(
        tensor("x", [6, -1, 40], "BFloat16", False),
        "fd.add_output(fd.ops.cast(fd.ops.sum(fd.ops.permute(x, [2, 0, 1]), [0]), DataType.BFloat16))",
    )
    best, _ = reduced(start, lambda case: "reduction" in kinds(case))
    assert "fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)" in best.script
    assert best.size.calls == 1


def test_what_the_failure_needs_stays():
    start = case_of(tensor("x", [6, -1, 4096], "Half", False), "fd.add_output(fd.ops.set(fd.ops.set(x)))")

    def fails(case):
        wanted = ("DataType.Half", "-1", "False")
        return all(word in case.script for word in wanted) and max(shapes(case)[0]) >= 100

    best, _ = reduced(start, fails)
    assert "shape=[-1, 128], contiguity=[False, False], dtype=DataType.Half" in best.script


def test_an_unused_input_stays_only_if_it_matters():
    start = case_of(tensor("x", [4]), tensor("y", [4], "Int"), "fd.add_output(fd.ops.exp(fd.ops.neg(x)))")
    needing, _ = reduced(start, lambda case: "exp" in kinds(case) and "DataType.Int" in case.script)
    assert (kinds(needing), len(shapes(needing))) == (["exp"], 2)
    assert len(shapes(reduced(start, lambda case: "exp" in kinds(case))[0])) == 1


def test_sizes_shrink_through_slices_cats_and_reshapes():
    start = case_of(
        tensor("x", [8, 64]),
        "halves = [fd.ops.slice(x, [0, 32], [8, 64]), fd.ops.slice(x, [0, 0], [8, 32])]",
        "fd.add_output(fd.ops.reshape(fd.ops.mul(fd.ops.cat(halves, 1), x), [512]))",
    )
    small = Case(axes.with_short_axes(4, start), Target())
    (x,) = inputs = make_inputs(small.sizes.examples)
    assert x.shape == (4, 4)
    assert torch.equal(evaluate(small.fusion, inputs).outputs[0], (x.roll(2, 1) * x).flatten())


def test_dropping_an_axis_renumbers_the_others():
    start = case_of(tensor("x", [2, 3, 4, 5]), "fd.add_output(fd.ops.sum(fd.ops.permute(x, [3, 1, 0, 2]), [3]))")
    small = Case(axes.without_axis((start.fusion.inputs[0].name, 1), start), Target())
    (x,) = inputs = make_inputs(small.sizes.examples)
    assert x.shape == (2, 4, 5)
    torch.testing.assert_close(evaluate(small.fusion, inputs).outputs[0], x.sum(1).T)


def test_a_cat_loses_operands():
    start = case_of(*(tensor(name, [3, 2]) for name in "abcd"), "fd.add_output(fd.ops.cat([a, b, c, d], 0))")
    best, _ = reduced(start, lambda case: "cat" in kinds(case))
    assert shapes(best) == [(2,), (2,)]


def test_in_place_updates_survive_with_their_targets():
    updates = "t = fd.ops.neg(x2)\nfd.add_output(t, x0)\nfd.add_output(t, x1)"
    start = Case(read_text(buried("r = fd.ops.add(fd.ops.add(a, b), c)", 60, outputs=updates))[0], Target())
    best, _ = reduced(start, lambda case: sum(output.into is not None for output in case.fusion.outputs) == 2)
    assert (best.size.calls, len(best.fusion.outputs), shapes(best)) == (0, 2, [(), (), ()])


def test_the_users_values_follow_a_cut_and_a_shorter_axis():
    start = case_of(tensor("T0", [8]), "T1 = fd.ops.neg(T0)", "fd.add_output(fd.ops.exp(T1))")
    cut = Case(cuts.without_ops({"T1"}, start), Target())
    values = Values(start, [torch.arange(8.0)])
    assert values.inputs_of(Case(axes.with_short_axes(2, cut), Target()))[0].tolist() == [0, -1]
