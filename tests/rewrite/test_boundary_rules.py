"""slice-product, share-reads and store-permuted: on random shapes, and what real nvFuser makes of them."""

import math
import random

import pytest
import real
from rules import GOLDEN

from fuseir.analysis.reference.verify import verify
from fuseir.read import read_text
from fuseir.rewrite.driver import apply_rule


def fusion_of(*lines):
    return read_text("with FusionDefinition() as fd:\n" + "".join(f"    {line}\n" for line in lines))[0]


def sliced_product(rng):
    rows = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
    parts = [rng.randint(1, 3) for _ in range(rng.randint(1, 3))]
    parts[-1] += 1
    columns, shape = math.prod(parts), [*rows, *parts]
    order = rng.sample(range(len(shape)), len(shape))
    spans = [sorted(rng.sample(range(shape[dim] + 1), 2)) for dim in order]
    shapes = {"x": [*rows, 5], "w": [columns, 5], "b": [5, columns], "bias": [columns]}
    product = rng.choice(["linear(x, w)", "linear(x, w, bias)", "matmul(x, b)"])
    return fusion_of(
        *(f"{name} = fd.define_tensor({sizes}, True, DataType.Float)" for name, sizes in shapes.items()),
        f"y = fd.ops.permute(fd.ops.reshape(fd.ops.{product}, {shape}), {order})",
        f"fd.add_output(fd.ops.slice(y, {[start for start, _ in spans]}, {[stop for _, stop in spans]}))",
    )


def test_any_slice_of_a_product_keeps_its_values():
    changed = 0
    for seed in range(60):
        before = sliced_product(random.Random(seed))
        result = apply_rule(before, "slice-product")
        assert verify(before, result.fusion, reorders_sums=True).difference is None, seed
        changed += result.changed
    assert changed >= 45


def test_a_guessed_permutation_is_not_passed():
    before = read_text((GOLDEN / "slice-product/some_heads.before.txt").read_text())[0]
    ops = tuple(op._replace(assumed=("dims",)) if op.kind == "permute" else op for op in before.ops)
    assert not apply_rule(before._replace(ops=ops), "slice-product").changed


def kernels(outcome):
    assert outcome.kind == "ok", outcome.message
    return sum(segment.scheduler != "expr_eval" for segment in outcome.segments)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rule", "lines"),
    [
        (
            "share-reads",
            ["y = fd.ops.mul(a, b)", "fd.add_output(y)", "fd.add_output(fd.ops.squeeze(y, [0]))"],
        ),
        (
            "store-permuted",
            [
                "heads = fd.ops.sum(fd.ops.reshape(a, [2, 4, 16, 32]), [1])",
                "fd.add_output(fd.ops.reshape(fd.ops.permute(heads, [1, 0, 2]), [16, 64]))",
            ],
        ),
    ],
)
def test_a_kernel_is_saved(rule, lines):
    inputs = [f"{name} = fd.define_tensor([1, 8, 16, 32], [None, True, True, True], DataType.Float)" for name in "abc"]
    before = fusion_of(*inputs, *lines, "fd.add_output(fd.ops.mul(b, c))")
    after = apply_rule(before, rule).fusion
    old, new = (kernels(real.attempt(real.value_runner(), fusion, compare=True)) for fusion in (before, after))
    assert new == old - 1


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["some_heads", "last_token", "matmul_keeps_its_batch"])
def test_nvfuser_computes_a_sliced_product(case):
    before = read_text((GOLDEN / f"slice-product/{case}.before.txt").read_text())[0]
    after = apply_rule(before, "slice-product").fusion
    assert real.attempt(real.value_runner(), after, compare=True).kind == "ok"
