"""The patterns that nvFuser is likely to get wrong. What fuseir warns of, against what real releases do."""

import pytest
import real
from samples import one

import fuseir
from fuseir.analysis.check.suspects import NEWEST_TRIED, SUSPECTS
from fuseir.probe.devices import choose_device
from fuseir.read import read_text

SHIFT, CYCLE, OFFSET = "version-self-shift", "version-resize-cycle", "version-slice-offset"
STRIDE, LOST, KEPT = "version-slice-stride", "version-lost-expansion", "version-kept-expansion"

MERGED = "o.reshape(o.slice(o.reshape(x, [3, 5]), [0, 1], [3, 4]), [9])"
ROW = "o.slice(x, [1, 0, 0], [2, 3, 8])"
CHANNEL = "o.slice(x, [0, 0, 0], [4, 6, 1])"
COLUMNS = "o.broadcast_in_dim(x, [4, 8], [0])"
TILED = "o.reshape(o.broadcast_in_dim(x, [4, 8, 4, 16], [1, 3]), [4, 8, 64])"
HALVES = "o.slice(x, [0, 0], [4, 8])", "o.slice(x, [0, 8], [4, 16])"
STACKED = [f"o.broadcast({half}, [False, True, False])" for half in HALVES]
PARTS = [f"o.squeeze(o.slice(o.reshape(x, [4, 2, 8]), [0, {at}, 0], [4, {at + 1}, 8]), [1])" for at in (0, 1)]
COPIES = "o.broadcast_in_dim(x, [4, 2, 16], [0, 2])"
CUT_HALF = f"o.segment_set({HALVES[1]})"
TWICE = f"o.reshape(o.broadcast_in_dim({HALVES[1]}, [4, 2, 8], [0, 2]), [4, 16])"

# Each case is the shape of the inputs x and y, the outputs, and the warning.
SMALLEST = {
    "shift": ([4, 16], "o.add(x, o.pad(x, [1, -1]))", SHIFT),
    "cycle": ([15], f"o.add(x, o.pad({MERGED}, [3, 3]))", CYCLE),
    "split": ([4, 16], f"o.add(o.reshape(x, [4, 2, 8]), {STACKED[1]})", CYCLE),
    "row": ([2, 3, 8], f"o.abs({ROW})", OFFSET),
    "channel": ([4, 6, 3], f"o.abs(o.permute({CHANNEL}, [2, 0, 1]))", STRIDE),
    "reduction": ([4], f"o.sum({COLUMNS}, [0])", LOST),
    "repeat": ([8, 16], f"o.abs({TILED})", "version-repeat-expansion"),
    "keepdim": ([4], f"o.max({COLUMNS}, [1], True)", KEPT),
}
WORKAROUNDS = {
    "shift by a slice and a pad": ([4, 16], "o.add(x, o.pad(o.slice(x, [0, 0], [4, 15]), [1, 0]))", None),
    "cycle that is cut": ([15], f"o.add(x, o.pad(o.segment_set({MERGED}), [3, 3]))", None),
    "split that is cut": (
        [4, 16],
        f"o.add(o.reshape(x, [4, 2, 8]), o.broadcast({CUT_HALF}, [False, True, False]))",
        None,
    ),
    "row that is cut off": ([2, 3, 8], f"o.abs(o.segment_set({ROW}))", None),
    "channel that is cut off": ([4, 6, 3], f"o.abs(o.permute(o.segment_set({CHANNEL}), [2, 0, 1]))", None),
    "reduction and a set": ([4], f"o.set(o.sum({COLUMNS}, [0]))", None),
    "repeat and a set": ([8, 16], f"o.abs(o.set({TILED}))", None),
    "keepdim that is cut": ([4], f"o.broadcast(o.segment_set(o.max({COLUMNS}, [1])), [False, True])", None),
}
OTHERS = {
    "rotary by one pad": ([4, 16], "o.add(x, o.sub(o.pad(x, [8, -8]), o.pad(x, [-8, 8])))", SHIFT),
    "rotary with one half by one pad": (
        [4, 16],
        f"o.add(o.mul(x, y), o.sub(o.pad({HALVES[0]}, [8, 0]), o.pad(x, [-8, 8])))",
        SHIFT,
    ),
    "rotary by a cat": ([4, 16], f"o.add(x, o.cat([o.neg({HALVES[1]}), {HALVES[0]}], 1))", None),
    "shift that meets another input": ([4, 16], "o.add(y, o.pad(x, [1, -1]))", None),
    "shift that meets through another input": ([16], "o.add(y, o.pad(x, [1, -1])), o.add(x, y)", SHIFT),
    "shift that meets after reshapes": (
        [4, 8],
        "o.add(o.reshape(x, [32]), o.reshape(o.pad(x, [1, -1]), [32]))",
        SHIFT,
    ),
    "shift that is cut off": ([16], "o.add(x, o.segment_set(o.pad(x, [1, -1])))", None),
    "shifts that meet each other": ([16], "o.add(o.pad(x, [-1, 1]), o.pad(x, [1, -1]))", None),
    "slices that meet each other": ([16], "o.add(o.slice(x, [1], [16]), o.slice(x, [0], [15]))", None),
    "merge that meets another input": ([15], f"o.add(y, o.pad({MERGED}, [3, 3]))", None),
    "half that is repeated": ([4, 16], f"o.add(x, {TWICE})", CYCLE),
    "half that is repeated for another input": ([4, 16], f"o.add(y, {TWICE})", None),
    "halves that are stacked": (
        [4, 16],
        f"o.add(x, o.reshape(o.cat([{STACKED[1]}, {STACKED[0]}], 1), [4, 16]))",
        None,
    ),
    "halves that are unstacked": ([4, 16], f"o.add(x, o.cat([o.neg({PARTS[1]}), {PARTS[0]}], 1))", None),
    "repeat that is sliced": ([4, 16], f"o.add(x, o.slice(o.reshape({COPIES}, [8, 16]), [4, 0], [8, 16]))", CYCLE),
    "part that is padded": ([4, 16], f"o.add(o.pad(o.reshape(x, [4, 2, 8]), [8, 0]), {COPIES})", CYCLE),
    "slices that are flattened": (
        [4, 16],
        f"o.add(o.reshape({HALVES[1]}, [32]), o.reshape(o.slice(x, [2, 0], [4, 16]), [32]))",
        CYCLE,
    ),
    "halves that are flattened": ([4, 16], f"o.add(o.reshape({HALVES[1]}, [32]), o.reshape({HALVES[0]}, [32]))", None),
    "first row": ([2, 3, 8], "o.abs(o.slice(x, [0, 0, 0], [1, 3, 8]))", None),
    "row of a matrix": ([3, 8], "o.abs(o.slice(x, [1, 0], [2, 8]))", None),
    "row by a pad": ([2, 3, 8], "o.abs(o.pad(x, [0, 0, 0, 0, -1, 0]))", OFFSET),
    "row of a view": ([2, 24], "o.abs(o.slice(o.reshape(x, [2, 3, 8]), [1, 0, 0], [2, 3, 8]))", None),
    "row that is summed": ([2, 3, 8], f"o.sum({ROW}, [2])", None),
    "row that is expanded": ([2, 3, 8], f"o.abs(o.broadcast_in_dim({ROW}, [5, 3, 8], [0, 1, 2]))", OFFSET),
    "channel that is permuted later": ([4, 6, 3], f"o.abs(o.permute(o.neg({CHANNEL}), [2, 0, 1]))", STRIDE),
    "channel that is transposed": ([4, 6, 3], f"o.abs(o.permute({CHANNEL}, [2, 1, 0]))", None),
    "vectorized reduction": ([8], "o.sum(o.broadcast_in_dim(x, [2, 8], [1]), [1])", None),
    "reduction of an odd length": ([33], "o.sum(o.broadcast_in_dim(x, [2, 33], [1]), [1])", LOST),
    "reduction of a pad": ([6], "o.sum(o.broadcast_in_dim(o.pad(x, [1, 1]), [2, 8], [1]), [1])", LOST),
    "unrolled reduction": ([33, 4], "o.sum(o.broadcast_in_dim(x, [33, 2, 4], [0, 2]), [0])", None),
    "reduction after a reshape": ([6], "o.sum(o.reshape(o.broadcast_in_dim(x, [6, 8], [0]), [2, 3, 8]), [1])", LOST),
    "sum with keepdim": ([4], f"o.sum({COLUMNS}, [1], True)", None),
    "keepdim and a permute": ([4], f"o.permute(o.max({COLUMNS}, [1], True), [1, 0])", KEPT),
}
CASES = SMALLEST | WORKAROUNDS | OTHERS


def fusion_of(name, dtype="Float", is_symbolic=False, has_inputs=True):
    shape, outputs, _ = CASES[name]
    declared = [-1] * len(shape) if is_symbolic else shape
    return one(
        f"o = fd.ops\nx, y = (fd.define_tensor({declared}, True, DataType.{dtype}) for _ in range(2))\n"
        f"for value in [{outputs}]:\n    fd.add_output(value)\n"
        + f"fd.execute([torch.randn({shape}, device='cuda') for _ in range(2)])"
        * has_inputs
    )


def warned(fusion, release=NEWEST_TRIED):
    return {found.code for found in fuseir.check(fusion, nvfuser=release) if found.code.startswith("version-")}


def expected(name):
    return {CASES[name][2]} - {None}


@pytest.mark.parametrize("name", CASES)
def test_check_names_the_cause_in_a_script_and_in_its_ir(name):
    fusion = fusion_of(name)
    assert warned(fusion) == expected(name)
    assert warned(one(fuseir.emit(fusion, format="ir"))) == expected(name)


@pytest.mark.parametrize("dtype", ["Double", "Int"])
@pytest.mark.parametrize("name", SMALLEST)
def test_the_dtype_makes_no_difference(name, dtype):
    assert warned(fusion_of(name, dtype, has_inputs=False)) == expected(name)


@pytest.mark.parametrize("has_inputs", [True, False])
@pytest.mark.parametrize("name", ["shift", "cycle", "reduction", "keepdim", "rotary by one pad", "rotary by a cat"])
def test_sizes_may_be_symbolic(name, has_inputs):
    assert warned(fusion_of(name, is_symbolic=True, has_inputs=has_inputs)) == expected(name)


@pytest.mark.parametrize(
    ("release", "is_warned"),
    [("0.2.22", False), ("2024-12-01", False), ("0.2.23", True), ("0.2.35", True), ("0.2.40", True)],
)
def test_only_releases_that_were_seen_to_be_sound_get_no_warning(release, is_warned):
    assert warned(fusion_of("shift"), release) == ({SHIFT} if is_warned else set())


def test_a_warning_gives_the_tensor_what_was_measured_and_a_workaround():
    (found,) = fuseir.check(fusion := fusion_of("shift"), nvfuser="0.2.36")
    assert found.values == (fusion.ops[0].out.name,) and found.line == fusion.ops[0].line
    assert all(part in found.message for part in SUSPECTS[0][3:])


@pytest.mark.parametrize("name", SMALLEST)
def test_a_script_still_runs_under_any_release(name):
    assert "version()" not in fuseir.emit(fusion_of(name))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_nvfuser_gets_just_those_wrong(name):
    # On a GPU the faults of slices come and go with nvFuser's addresses, which the CPU device fixes.
    for _ in range(8 if real.on() == "gpu" and expected(name) & {OFFSET, STRIDE} else 1):
        outcome = real.attempt(real.value_runner(), fusion_of(name), compare=True, keep=("output",))
        if outcome.kind != "ok":
            break
    assert outcome.kind == ("mismatch" if expected(name) else "ok")
    if name in ("shift", "cycle", "row", "channel", "reduction", "rotary by one pad", "rotary by a cat"):
        assert warned(read_text(outcome.dump)[0]) == expected(name)


@pytest.mark.release
@pytest.mark.parametrize("name", SMALLEST)
def test_an_older_release_gets_just_those_wrong_that_it_is_warned_of(name):
    release = real.release("0.2.23.dev20241201")
    outcome = real.attempt(real.runner(release, choose_device("cpu")), fusion := fusion_of(name), compare=True)
    assert (outcome.kind == "mismatch") == bool(warned(fusion, release.name))
