"""A mismatch names where the wrong elements lie and what they hold, and no pattern that does not hold."""

import math

import pytest
import torch
from judging import expectation, randn, unwritten, verdict

X = randn(8, 8)
CUBE = randn(3, 4, 5)


def put(x, at, values):
    changed = x.clone()
    changed[at] = values[at] if isinstance(values, torch.Tensor) else values
    return changed


def message(right, got):
    return verdict(expectation("out(o.set(x))", x=right), got.contiguous()).difference


NOISE = randn(8, 8, seed=1)
AT = torch.arange(64).view(8, 8)
PATTERNS = {
    "every element": (X, NOISE),
    "the last column": (X, put(X, (..., -1), NOISE)),
    "rows 4 to 7, all zeros": (X, put(X, slice(4, 8), 0)),
    "columns 1 to 7 in steps of 2": (X, put(X, (..., slice(1, 8, 2)), NOISE)),
    "columns 2 and 5 of the first row, all NaN": (X, put(X, (0, [2, 5]), math.nan)),
    "only at [2, 3], zero": (X, put(X, (2, 3), 0)),
    "the last 11 elements in row-major order, holding uninitialized memory": (X, put(X, AT >= 53, unwritten(X))),
    "all within rows 0 to 2": (X, put(X, (AT < 24) & (AT % 5 > 0), NOISE)),
    "position 1 of axis 0, all 7": (CUBE, put(CUBE, 1, 7)),
    "every element, shifted by 1 along axis 1": (X, put(X.roll(1, 1), (..., 0), NOISE)),
    "every element, shifted by -2 along axis 0": (X, X.roll(-2, 0)),
    "rows 4 to 7, shifted by 1 along axis 1": (X, put(X, slice(4, 8), X.roll(1, 1))),
    "every element, shifted by 1": (X[0], X[0].roll(1)),
    "transposed": (X, X.T),
    "axes 1 and 2 transposed in memory": (CUBE, CUBE.mT.reshape(CUBE.shape)),
    "all but the first row, repeats the first row": (X, X[:1].expand(8, 8)),
    "every element, reversed along axis 1": (X, X.flip(1)),
    "the first row, the right values in another order": (X, put(X, 0, X[:, [2, 3, 7, 6, 0, 1, 5, 4]])),
    "every element, of the wrong sign": (X, -X),
    "every element, 2 times the right values": (X, 2 * X),
    "every element, too low by 0.5": (X, X - 0.5),
    "every element, off in the last bits": (X, X.nextafter(2 * X)),
    "every element, too high by 1": (AT**2, AT**2 + 1),
    "the last row, holding uninitialized memory": (
        X > 0,
        put(X > 0, -1, False).view(torch.uint8).index_fill(0, AT[0, -1], 0xF9),
    ),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_is_named(pattern):
    right, got = PATTERNS[pattern]
    assert message(right, got.view(right.dtype)).splitlines()[0].partition(": ")[2] == pattern


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.complex64, torch.int32])
def test_unwritten_memory_is_known_in_each_dtype(dtype):
    right = (X * 9).to(dtype)
    first, _, row, *_ = message(right, unwritten(right)).splitlines()
    assert first.endswith("every element, holding uninitialized memory")
    assert "unwritten" in row


@pytest.mark.parametrize("got", [X.roll(1, 1), X.T, X[:1].expand(8, 8), X.flip(1), 2 * X, X - 0.5, -X, 0 * X])
def test_one_exception_is_enough_to_drop_a_pattern(got):
    assert message(X, put(got, (3, 5), 9.0)).splitlines()[0].partition(": ")[2] in (
        "",
        "every element",
        "all but the first row",
    )


def test_scattered_errors_have_no_pattern():
    assert message(X, put(X, NOISE > 0.5, NOISE)).splitlines()[0].endswith(" of 64 elements")


def test_a_single_number_has_no_place():
    assert message(torch.tensor(1.0), torch.tensor(3.0)).splitlines() == [
        "output T1 differs in 1 of 1 element",
        "  at  nvFuser  torch",
        "  []  3        1",
    ]


def test_the_table_is_for_the_output_that_is_plainly_wrong():
    x = torch.arange(7.0)
    expected = expectation("out(o.add(x, 1.0))\nout(o.exp(x))", x=x)
    assert verdict(expected, put(x + 1, 0, 1.0001), x.exp().roll(1)).difference.splitlines() == [
        "output T2 differs in 7 of 7 elements: every element, shifted by 1",
        "  at   nvFuser  torch    float64  allowed",
        "  [0]  403.429  1        1        1 +- 5e-07",
        "  [1]  1        2.71828  2.71828  2.71828 +- 1e-06",
        "  [2]  2.71828  7.38906  7.38906  7.38905 to 7.38906",
        "  [3]  7.38906  20.0855  20.0855  20.0855 +- 1e-05",
        "  [4]  20.0855  54.5981  54.5982  54.5981 to 54.5982",
        "  and 2 more",
        "output T1 differs in 1 of 7 elements: the first element",
    ]
