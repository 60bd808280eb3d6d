"""The line of each input: where it is from, and that nothing else depends on it."""

import io
import json
from pathlib import Path

import pytest

from fuseir.analysis.diff import diff
from fuseir.emit.json import emit_json
from fuseir.read import iter_fusions

CORPORA = Path(__file__).parents[2] / "corpora"


def read(text):
    return list(iter_fusions(io.BytesIO(text.encode())))


@pytest.mark.parametrize("release", ["0.2.6", "0.2.22", "0.2.36"])
def test_a_dump_gives_the_line_that_lists_each_input(release):
    text = (CORPORA / "dumps" / release / "cat_sum.log").read_text()
    segments_alone = text[text.rindex("Segmented_Fusion{") :]
    for source in (text, segments_alone):
        for fusion in read(source):
            listed = [source.split("\n")[fusion.input_lines[value.name] - 1] for value in fusion.inputs]
            assert [line.strip()[:4] for line in listed] == ["T0_g", "T1_g"]
            assert not any("=" in line for line in listed)


def test_a_script_gives_the_line_that_defines_each_input():
    (fusion,) = read((CORPORA / "cat_sum.py").read_text())
    assert fusion.input_lines == {"T0": 11, "T1": 12}


def test_json_keeps_them_and_is_the_same_fusion_without_them():
    (fusion,) = read((CORPORA / "cat_sum.py").read_text())
    stored = json.loads(emit_json([fusion]))
    assert read(json.dumps(stored))[0].input_lines == fusion.input_lines
    del stored["fusions"][0]["input_lines"]
    (older,) = read(json.dumps(stored))
    assert older.input_lines == {}
    assert (older == fusion, older != fusion, hash(older)) == (True, False, hash(fusion))
    assert older != fusion._replace(name="other")
    assert diff(older, fusion).same
