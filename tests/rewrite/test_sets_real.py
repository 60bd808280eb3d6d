"""The repairs under real nvFuser. They are judged by values, and by which outputs share storage."""

import pytest
import real
import torch
from rules import insert_sets
from updates import HAZARDS, SAFE, fusion_of, observe

from fuseir.analysis.reference.interpreter import evaluate
from fuseir.probe.devices.compile_only import CompileOnly

SIZE = 2048
"""Large enough that a kernel's blocks do not all run at once, so that a race shows."""
INPUTS = 4
DTYPES = {
    "Bool": torch.bool,
    "Int32": torch.int32,
    "Int": torch.int64,
    "Float8_e4m3fn": torch.float8_e4m3fn,
    "Float8_e5m2": torch.float8_e5m2,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Float": torch.float32,
    "Double": torch.float64,
    "ComplexFloat": torch.complex64,
    "ComplexDouble": torch.complex128,
}


def is_separate(storages):
    return storages == list(range(INPUTS, INPUTS + len(storages)))


def whole_numbers():
    """Sums and products of these are exact in any order."""
    generator = torch.Generator().manual_seed(0)
    return [*(torch.randint(-3, 4, (SIZE, SIZE), generator=generator).float() for _ in range(3)), torch.tensor(2.0)]


def wrong_cases(api, names, folder, change):
    """The names of the cases whose values are wrong or whose outputs share storage."""
    fusions = [fusion_of(HAZARDS[name][0] if name in HAZARDS else SAFE[name], SIZE) for name in names]
    inputs = whole_numbers()
    seen = observe(real.value_runner(api), api, list(map(change, fusions)), folder, inputs)
    faults = []
    for name, fusion, (storages, (outputs, after)) in zip(names, fusions, seen, strict=True):
        expected = evaluate(fusion, inputs)
        wanted = [*expected.outputs, *expected.inputs_after]
        is_right = len(outputs) == len(expected.outputs) and all(map(torch.equal, [*outputs, *after], wanted))
        if not (is_right and is_separate(storages)):
            faults.append(name)
    return faults


@pytest.mark.release
def test_outputs_share_storage_before_the_repair_and_not_after(tmp_path):
    names = ["t into x and returned", "t returned through two sets", "y returned through casts"]
    before = [fusion_of(HAZARDS[name][0]) for name in names]
    runner = real.runner(real.release(), CompileOnly())
    seen = observe(runner, "direct", before + [insert_sets(fusion).fusion for fusion in before], tmp_path)
    assert [is_separate(storages) for storages, _ in seen] == [False] * 3 + [True] * 3


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
def test_every_repair_gives_right_values_in_separate_storage(api, tmp_path):
    assert wrong_cases(api, list(HAZARDS), tmp_path, lambda fusion: insert_sets(fusion).fusion) == []


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
def test_the_hazards_are_real(api, tmp_path):
    names = ["swap", "t into x and y", "t into x and returned", "t returned twice", "y returned", "product into x"]
    assert wrong_cases(api, names, tmp_path, lambda fusion: fusion) == names


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
def test_what_the_checker_passes_is_right_as_written(api, tmp_path):
    assert wrong_cases(api, list(SAFE), tmp_path, lambda fusion: fusion) == ["view of an input"]


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
@pytest.mark.parametrize("dtypes", [list(DTYPES)[:6], list(DTYPES)[6:]], ids=["narrow", "wide"])
def test_copies_keep_every_bit(api, dtypes, tmp_path):
    """Random bits hold NaNs with payloads, denormals and, in the narrow dtypes, infinities and -0.0."""
    generator = torch.Generator().manual_seed(0)

    def bits(dtype, *shape):
        size = (*shape, dtype.itemsize)
        raw = torch.randint(0, 2 if dtype is torch.bool else 256, size, dtype=torch.uint8, generator=generator)
        return raw.view(dtype).reshape(shape)

    def same(a, b):
        return torch.equal(a.contiguous().view(torch.uint8), b.view(torch.uint8))

    runner = real.value_runner(api)
    for name in dtypes:
        x, y, z, _ = inputs = [*(bits(DTYPES[name], 512, 512) for _ in range(3)), bits(DTYPES[name])]
        repaired = insert_sets(fusion_of("out(y, x); out(x, y); out(z)", 512, name)).fusion
        ((storages, (outputs, after)),) = observe(runner, api, [repaired], tmp_path, inputs)
        assert is_separate(storages), name
        assert same(after[0], y) and same(after[1], x) and same(outputs[0], z), name
