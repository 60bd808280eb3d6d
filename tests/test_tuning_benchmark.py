"""What the benchmark of `--tune` rests on, short of a GPU: its fusions, its blind search and its arithmetic."""

from pathlib import Path

import pytest
import real

import fuseir
from benchmarks.tuning import blind
from benchmarks.tuning.cases import boundary_bytes, of_block, of_test_module
from benchmarks.tuning.measure import Heats, Settings, search_blindly
from benchmarks.tuning.table import ratio, table
from fuseir.analysis.reference.verify import verify
from fuseir.analysis.sizes import sized
from fuseir.probe.service import Probes

CAT_NORM = Path(__file__).parents[1] / "corpora/cat_norm.py"
BLOCK = {case.name: case.fusion for case in of_block()}


def test_the_floor_counts_a_view_once():
    activation = 4096 * 14336 * 2
    assert boundary_bytes(BLOCK["backward_swiglu_up"]) == 5 * activation
    assert boundary_bytes(BLOCK["backward_squeeze"]) == 0


def test_only_fusions_with_large_inputs_are_taken(tmp_path):
    test = (
        "def test_{}():\n    with FusionDefinition() as fd:\n"
        "        fd.add_output(fd.ops.neg(fd.define_tensor([{}], True, DataType.Float)))\n"
    )
    (path := tmp_path / "test_some.py").write_text(test.format("under", 2_499_999) + test.format("over", 2_500_000))
    assert [case.name for case in of_test_module(path)] == ["over"]


def test_the_blind_cuts_are_spread_and_distinct():
    names = [name for name, _ in blind.candidates(BLOCK["forward_rotary_q"])]
    assert names[:2] == ["pad-hoist", blind.NO_RESIZE]
    assert len(set(names[2:])) == blind.PLACES


def test_each_blind_candidate_keeps_the_values():
    fusion = fuseir.read(CAT_NORM)
    found = dict(blind.candidates(fusion))
    assert all(verify(fusion, form).difference is None for form in found.values())
    cuts = [form for name, form in found.items() if name.startswith("a cut")]
    assert cuts and all([op.kind for op in form.ops].count("segment_set") == 1 for form in cuts)


def test_the_blind_search_keeps_the_fastest_that_is_right():
    fusion, row = fuseir.read(CAT_NORM), {}
    names = {form: name for name, form in blind.candidates(fusion)}
    results = {"pad-hoist": {"failure": "mismatch"}, blind.NO_RESIZE: {"microseconds": 5.0}}

    class Given:
        def run(self, forms, rounds):
            return [results.get(names.get(form), {"microseconds": 9.0}) for form in forms]

    assert names[search_blindly(Given(), fusion, 3, row)] == row["by"] == blind.NO_RESIZE
    assert len(row["tried"]) == len(names) + 1


@pytest.mark.gpu
def test_a_wrong_form_fails_and_those_after_it_still_run():
    text = (
        "with FusionDefinition() as fd:\n    fd.add_output(fd.ops.{}(fd.define_tensor([64], True, DataType.Float)))\n"
    )
    right, wrong = (sized(fuseir.read(text.format(op))).fusion for op in ("neg", "abs"))
    with Probes() as probes:
        heats = Heats(probes, right, Settings(real.on(), str(real.value_releases()[-1].python), 0, 1))
        assert [one.get("failure") for one in heats.run([wrong, right], 1)] == ["mismatch", None]


def row_of(name, written, **ways):
    machine = {"bytes_per_microsecond": 1000.0}
    known = {"group": "g", "name": name, "position": ord(name), "machine": machine, "bytes": 20_000}
    return known | {"written": {"microseconds": written}} | ways


def test_a_winner_that_turns_out_slower_counts_as_slower():
    assert ratio(row_of("a", 100.0, blind={"by": "a cut", "microseconds": 125.0}), "blind") == 0.8


def test_the_table():
    failed = {"failure": "FuseirError"}
    rows = [
        row_of("b", 1.0),
        row_of("b", 50.0, tuned=failed, blind={"by": ""}, compiled=failed),
        row_of("a", 200.0, tuned={"by": "x y=T1", "microseconds": 50.0}, compiled={"microseconds": 400.0}),
    ]
    lines = list(table(rows))
    assert lines[3] == "| all | 2 | 2.00 (least 1.00) | 1.00 (least 1.00) | 0.50 (least 0.50, of 1) |"
    assert lines[-2:] == [
        "| `a` | 200 | 50.0 | 20.0 | 4.00 | 1.00 | 0.50 | `x`, `y=T1` |",
        "| `b` | 50.0 | 50.0 | 20.0 | 1.00 (FuseirError) | 1.00 | (FuseirError) |  |",
    ]
