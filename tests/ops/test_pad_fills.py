"""Each result that hoisting takes for exact is what torch gives, and what nvFuser gives."""

import math
from itertools import product

import pytest
import real
import torch

from fuseir.analysis.reference.interpreter import evaluate
from fuseir.frontend.definition import DataType, Definition
from fuseir.ir import Example, dtypes
from fuseir.ops import SPECS
from fuseir.ops.exact import held, results, rounded
from fuseir.ops.spec import Unsupported

NUMBERS = (0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -2.5, 3.0, 2.0**-140, 2.0**100, math.inf, -math.inf)
DTYPES = ("float32", "float64", "int64", "complex64")
_NEEDS_SCALARS = ("clamp", "threshold")
_WHOLE_ONLY = ("mod", "gcd", "bitwise")
_DIVIDES = ("div", "mod", "fmod", "remainder")


def table(dtype):
    """A fusion with an output for each op, inputs that hold each pair of numbers, and what is claimed for them."""
    numbers = list({repr(x): x for x in (held(number, dtype) for number in NUMBERS) if x is not None}.values())
    is_whole = dtypes.category(dtype) == dtypes.INTEGER
    pairs = list(product(numbers, repeat=2))
    divisors = [(a, b or 1) for a, b in pairs] if is_whole else pairs
    fd, claims = Definition(), []
    a, b, divisor = (fd.define_tensor([len(pairs)], True, DataType(dtype)) for _ in range(3))
    for kind, spec in SPECS.items():
        if spec.family not in ("unary", "binary", "ternary") or isinstance(spec.emit, Unsupported):
            continue
        if kind == "where" or kind.startswith("logical") or (kind.startswith(_WHOLE_ONLY) and not is_whole):
            continue
        if is_whole and kind in ("ceil", "floor", "round", "trunc"):
            continue  # NVRTC finds these calls ambiguous.
        if spec.family == "unary":
            args, rows = {"x": a}, [pair[:1] for pair in pairs]
        elif spec.family == "binary":
            args, rows = ({"a": a, "b": divisor}, divisors) if kind in _DIVIDES else ({"a": a, "b": b}, pairs)
        elif kind in _NEEDS_SCALARS:
            low, high = (dtypes.coerce(bound, "int64" if is_whole else "float64") for bound in (0, 2))
            args = {"a": a, "b": fd.define_scalar(low), "c": fd.define_scalar(high)}
            rows = [(x, low, high) for x, _ in pairs]
        else:
            args, rows = {"a": a, "b": a, "c": b}, [(x, x, y) for x, y in pairs]
        claimed = [results(kind, row, dtype, spec.results[0].dtype(args)) for row in rows]
        if any(claimed):
            fd.add_output(fd.add(kind, **args))
            claims.append((kind, rows, claimed))
    columns = (*zip(*pairs, strict=True), [pair[1] for pair in divisors])
    inputs = [torch.tensor(column, dtype=getattr(torch, dtype)) for column in columns]
    return fd.finish()._replace(examples=(Example((len(pairs),)),) * 3), inputs, claims


def wrong_claims(claims, outputs):
    return [
        f"{kind}{row} is {value!r}, not one of {possible}"
        for (kind, rows, claimed), output in zip(claims, outputs, strict=True)
        for row, possible, value in zip(rows, claimed, output.tolist(), strict=True)
        if possible and repr(value) not in map(repr, possible)
    ]


@pytest.mark.parametrize("dtype", DTYPES)
def test_torch_agrees(dtype):
    fusion, inputs, claims = table(dtype)
    assert len(claims) > 10
    assert wrong_claims(claims, evaluate(fusion, inputs).outputs) == []


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_nvfuser_agrees(dtype):
    fusion, inputs, claims = table(dtype)
    runner = real.value_runner()
    tried = real.attempt(runner, fusion, tensors=inputs, keep=("results",))
    assert tried.kind == "ok", tried.message
    assert wrong_claims(claims, real.results_of(tried).outputs) == []


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])
def test_rounding_is_torchs(dtype):
    generator = torch.Generator().manual_seed(0)
    numbers = torch.randn(2000, generator=generator) * 2.0 ** torch.randint(-30, 6, (2000,), generator=generator)
    wanted = numbers.to(getattr(torch, dtype)).double().tolist()
    assert [repr(rounded(number, dtype)) for number in numbers.tolist()] == list(map(repr, wanted))


@pytest.mark.parametrize(
    ("kind", "values"),
    [("add", (1.0, 2.0**-30)), ("div", (1.0, 3.0)), ("mul", (0.0, math.inf)), ("exp", (1.0,)), ("mul", (0.0, None))],
)
def test_what_needs_rounding_or_may_be_nan_is_unknown(kind, values):
    assert results(kind, values, "float32", "float32") == ()
