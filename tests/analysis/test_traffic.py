"""The bytes that kernels move, from what real releases printed."""

from pathlib import Path

import pytest
import real
from real import NEWEST, OLD

from fuseir.analysis.sizes import sized
from fuseir.analysis.traffic import Launch, traffic
from fuseir.probe.devices import choose_device
from fuseir.read import read_text
from fuseir.workflows.stages import compilations_in

CORPORA = Path(__file__).parents[2] / "corpora"
X = "x = fd.define_tensor([-1, -1], contiguity=True, dtype=DataType.Float)"
WHOLE = 64 * 32 * 4


def measured(lines, inputs, release=NEWEST):
    body = "".join(f"    {line}\n" for line in lines)
    (fusion,) = read_text(f"import torch\nwith FusionDefinition() as fd:\n{body}fd.execute([{inputs}])\n")
    outcome = real.attempt(real.runner(real.release(release), choose_device("compile")), fusion, keep=("output",))
    return traffic(compilations_in(outcome.dump)[0][-1], sized(fusion))


def on_x(*lines, **keywords):
    return measured([X, *lines], "torch.randn(64, 32, device='cuda')", **keywords)


@pytest.mark.release
@pytest.mark.parametrize("release", [OLD, NEWEST])
def test_a_cut_writes_and_reads_once_more(release):
    found = on_x("fd.add_output(fd.ops.sum(fd.ops.segment_set(fd.ops.exp(x)), [1]))", release=release)
    assert sorted(found.launches) == [Launch("pointwise", WHOLE, WHOLE), Launch("reduction", WHOLE, 64 * 4)]
    assert (found.kernels, found.bytes) == (2, 3 * WHOLE + 64 * 4)


@pytest.mark.release
@pytest.mark.parametrize("release", [OLD, NEWEST])
def test_views_move_nothing(release):
    found = on_x(
        "y = fd.ops.exp(fd.ops.segment_set(fd.ops.reshape(x, [32, 64])))",
        "fd.add_output(y)",
        "fd.add_output(fd.ops.permute(y, [1, 0]))",
        release=release,
    )
    assert (found.kernels, found.bytes) == (1, 2 * WHOLE)


@pytest.mark.release
def test_a_slice_reads_its_part():
    found = on_x("fd.add_output(fd.ops.exp(fd.ops.slice(fd.ops.neg(x), [0, 0], [64, 8])))")
    assert (found.kernels, found.bytes) == (1, WHOLE // 2)


@pytest.mark.release
def test_an_expanded_input_is_read_once():
    row = "row = fd.define_tensor([64, 32], contiguity=[None, True], dtype=DataType.Float)"
    inputs = "torch.randn(64, 32, device='cuda'), torch.randn(32, device='cuda').as_strided((64, 32), (0, 1))"
    assert measured([X, row, "fd.add_output(fd.ops.add(x, row))"], inputs).bytes == 2 * WHOLE + 32 * 4


@pytest.mark.release
def test_a_copy_into_an_input_takes_a_kernel():
    lines = ["unused = fd.define_scalar(2.0)", X, f"y{X[1:]}", "fd.add_output(fd.ops.set(x), y)"]
    found = measured(lines, "torch.randn(64, 32, device='cuda'), torch.randn(64, 32, device='cuda')")
    assert (found.kernels, found.bytes) == (1, 2 * WHOLE)


@pytest.mark.parametrize("release", ["0.2.6", "0.2.22", "0.2.36"])
def test_every_recorded_dump_is_measured(release):
    for path in sorted((CORPORA / "dumps" / release).glob("*.log")):
        given = sized(read_text((CORPORA / f"{path.stem}.py").read_text())[0])
        found = traffic(compilations_in(path.read_text())[0][-1], given)
        assert found.bytes is not None and bool(found.bytes) == bool(found.kernels), path.name


def test_it_says_when_it_does_not_know():
    given = sized(read_text((CORPORA / "cat_sum.py").read_text())[0])
    assert traffic(None, given).kernels is traffic(given.fusion, given).bytes is None
    printed = compilations_in((CORPORA / "dumps/0.2.36/two_reductions.log").read_text())[0][-1]
    found = traffic(printed, given)
    assert found.kernels and found.bytes is None
