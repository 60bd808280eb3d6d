"""The rules on cuts and reductions, on random normalizations. FUSEIR_TEST_CASES sets how many."""

import math
import os
import random
from collections import Counter
from itertools import islice

import pytest
import real
from rules import GOLDEN

from fuseir.analysis.reference.verify import verify
from fuseir.analysis.sizes import sized
from fuseir.analysis.traffic import traffic
from fuseir.analysis.validate import validate
from fuseir.ir import Example
from fuseir.probe.devices import choose_device
from fuseir.read import read_text
from fuseir.rewrite.driver import RULES, apply, apply_rule, offers
from fuseir.rewrite.kernels.dataflow import Dataflow
from fuseir.rewrite.kernels.frontier import cheapest_frontier
from fuseir.workflows.stages import compilations_in

CASES = int(os.environ.get("FUSEIR_TEST_CASES", "80")) // 4
NAMES = [name for name, rule in RULES.items() if ".kernels." in rule.candidates.__module__]
SHAPES = [[4, 6, 16], [1, 24, 16], [4, 2, 3, 16], [4, 96], [4, 6, 1, 16], [6, 4, 16], [4, 6, 4, 4]]


def script(lines):
    return read_text("def fusion(fd):\n" + "".join(f"    {line}\n" for line in lines))[0]


def normalization(seed):
    """Reductions that are broadcast back, between reshapes, weights, casts and the odd cut."""
    rng, lines, values = random.Random(seed), [], []
    is_symbolic = seed % 4 == 0

    def made(call):
        lines.append(f"v{len(lines)} = {call}")
        return f"v{len(lines) - 1}"

    def given(shape):
        sizes = [-1 if is_symbolic and size > 1 else size for size in shape]
        order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.2 else range(len(shape))[::-1]
        tensor = made(f"fd.define_tensor({sizes}, True, DataType.BFloat16, stride_order={list(order)})")
        return made(f"fd.ops.cast({tensor}, DataType.Float)")

    def spread(small, x, shape, kept):
        return made(f"fd.ops.broadcast_in_dim({small}, {f'{x}.shape()' if is_symbolic else shape}, {kept})")

    values.append((given(shape := rng.choice(SHAPES)), shape))
    for _ in range(rng.randint(4, 10)):
        x, shape = rng.choice(values[-3:])
        dims = sorted(rng.sample(range(len(shape)), rng.randint(1, len(shape) - 1)))
        kept = [dim for dim in range(len(shape)) if dim not in dims]
        kind = rng.choice(["norm", "norm", "sum", "weight", "both", "reshape", "permute", "round", "cut"])
        if kind in ("norm", "sum"):
            total = made(
                rng.choice(["fd.ops.sum({}, {})", "fd.ops.max({}, {})", "fd.ops.var_mean({}, {}, 0)[0]"]).format(
                    x, dims
                )
            )
            if kind == "sum":
                lines.append(f"fd.add_output({total})")
                continue
            x = made(f"fd.ops.sub({x}, {spread(total, x, shape, kept)})")
        elif kind == "weight":
            x = made(f"fd.ops.mul({x}, {spread(given([shape[dim] for dim in kept]), x, shape, kept)})")
        elif kind == "both":
            x = made(f"fd.ops.add({x}, {rng.choice([given(shape), *(y for y, own in values if own == shape)])})")
        elif kind == "reshape" and not is_symbolic:
            x = made(f"fd.ops.reshape({x}, {(shape := rng.choice(SHAPES))})")
        elif kind == "permute":
            x, shape = made(f"fd.ops.permute({x}, {dims + kept})"), [shape[dim] for dim in dims + kept]
        elif kind == "round":
            x = made(f"fd.ops.cast(fd.ops.cast({x}, DataType.BFloat16), DataType.Float)")
        else:
            x = made(f"fd.ops.segment_set({x})" if kind == "cut" else f"fd.ops.neg({x})")
        values.append((x, shape))
    lines += [f"fd.add_output({x})" for x in sorted({values[-1][0], rng.choice(values)[0]})]
    return script(lines)


def with_size(fusion, size):
    """Every symbolic size alike, which fits whichever of them must be equal."""
    shapes = (tuple(getattr(own, "value", size) for own in tensor.shape) for tensor in fusion.inputs)
    return fusion.called_once(tuple(Example(shape) for shape in shapes))


def test_two_offers_in_turn_keep_the_values_at_other_sizes():
    fired = Counter()
    for seed in range(CASES):
        before, rng = with_size(normalization(seed), 8), random.Random(seed)
        for name in NAMES:
            for offer in rng.sample(found := list(islice(offers(before, name), 6)), min(len(found), 1)):
                after = apply_rule(apply(name, offer, before), second := rng.choice(NAMES)).fusion
                reorders = RULES[name].reorders_sums or RULES[second].reorders_sums
                checked = verify(with_size(before, 3), with_size(after, 3), reorders_sums=reorders)
                assert checked.difference is None, (seed, name, offer.site, second)
                fired[name] += 1
    print(fired)
    assert {"split-kernel", "insert-segment-set", "recompute", "plain-axes", "cut-input-views"} <= set(fired)


@pytest.mark.parametrize(("inputs", "read"), [(1, ["T0"]), (3, ["T0", "T1", "T2"]), (5, ["T20"])])
def test_a_frontier_takes_the_inputs_or_the_value_whichever_moves_less(inputs, read):
    """Passing a float costs 8 bytes an element, and reading a bfloat16 input 2."""
    lines = [f"T{at} = fd.define_tensor([64], True, DataType.BFloat16)" for at in range(inputs)]
    lines += ["total = fd.ops.exp(T0)", *(f"total = fd.ops.add(total, T{at})" for at in range(1, inputs))]
    fusion = script([*lines, "T20 = fd.ops.neg(total)", "fd.add_output(fd.ops.sum(T20, [0]))"])
    flow = Dataflow(validate(fusion))
    found = cheapest_frontier(flow, [flow.made_by["T20"].out], lambda op: True)
    assert sorted(tensor.name for tensor in found.read) == read
    assert found.bytes == 64 * min(8, 2 * inputs)


def test_no_rule_cuts_around_an_embedding_that_changes_its_table():
    fusion = script(
        [
            "table = fd.define_tensor([16, 32], True, DataType.Float)",
            "index = fd.define_tensor([16], True, DataType.Int)",
            "rows = fd.ops.embedding_fwd(index, table, None, fd.define_scalar(1.0))",
            "both = fd.ops.mul(rows, fd.ops.exp(table))",
            "fd.add_output(fd.ops.sum(both, [0]))",
            "fd.add_output(fd.ops.sum(both, [1]))",
        ]
    )
    assert not any(apply_rule(fusion, name).changed for name in NAMES)
    assert "changes" in apply_rule(fusion, "split-kernel").steps[0].message


def golden(name, case):
    return read_text((GOLDEN / name / f"{case}.before.txt").read_text())[0]


def launches(fusion):
    outcome = real.attempt(real.runner(real.release(), choose_device("compile")), fusion, keep=("output",))
    return traffic(compilations_in(outcome.dump)[0][-1], sized(fusion)).launches


@pytest.mark.release
@pytest.mark.parametrize(
    ("name", "case", "schedulers", "bytes_an_element"),
    [
        ("split-kernel", "outer_reduction", ["inner_persistent", "reduction"], 10),
        ("cut-input-views", "reshape", ["reduction"], 2),
        ("insert-segment-set", "at_the_narrowest_dtype", ["pointwise", "pointwise"], 12),
        ("move-segment-set", "before_an_upcast", ["pointwise", "reduction"], 8),
        ("remove-segment-set", "between_ops", ["reduction"], 4),
        ("transpose-input", "one_of_two", ["pointwise", "reduction"], 8),
    ],
)
def test_nvfuser_cuts_where_the_rule_means_it_to(name, case, schedulers, bytes_an_element):
    found = launches(apply_rule(golden(name, case), name).fusion)
    assert sorted(launch.scheduler for launch in found) == schedulers
    assert math.floor(sum(launch.read + launch.written for launch in found) / 512) == bytes_an_element


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "case"),
    [("split-kernel", "outer_reduction"), ("plain-axes", "groups"), ("transpose-input", "one_of_two")],
)
def test_nvfuser_computes_the_result_rightly(name, case):
    outcome = real.attempt(real.value_runner(), apply_rule(golden(name, case), name).fusion, compare=True)
    assert outcome.kind == "ok", outcome.message


@pytest.mark.release
def test_separate_upcasts_spares_the_segmenter_its_failure():
    """Each chain fails in some orders of nvFuser's objects, so eight of them nearly always do."""
    lines = ["x = fd.define_tensor([8, 16, 8], True, DataType.BFloat16)", "y = fd.define_tensor([8, 16], True)"]
    lines.append("total = fd.ops.segment_set(y)")
    for at in range(8):
        lines.append(f"wide = fd.ops.cast(fd.ops.slice(x, [0, 0, {at}], [8, 16, {at + 1}]), DataType.Float)")
        lines.append("column = fd.ops.squeeze(wide, [2])")
        lines.append("total = fd.ops.add(fd.ops.mul(column, total), fd.ops.mul(column, y))")
    fusion, runner = script([*lines, "fd.add_output(total)"]), real.runner(real.release(), choose_device("cpu"))
    assert "replicated upcast" in real.attempt(runner, fusion).message
    assert real.attempt(runner, apply_rule(fusion, "separate-upcasts").fusion, compare=True).kind == "ok"
