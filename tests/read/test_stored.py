"""Files that an earlier fuseir wrote still open, with nothing lost. Never regenerate them: add new ones.

Commit 42a6aa0 wrote these, from the files of the same names in corpora/:

    json/*.dump.json       fuseir parse --json, on the segmented part of the dump of nvFuser 0.2.36
    json/*.script.json     fuseir parse --json
    capture/*.direct.json  fuseir dump --segments --on compile --nvfuser 0.2.36.dev20260301
    capture/*.legacy.json  fuseir dump --on compile --nvfuser 0.2.22.dev20241030
"""

import json
from pathlib import Path

import pytest

from fuseir.emit.json import emit_json
from fuseir.read import iter_fusions

STORED = Path(__file__).parents[1] / "stored"
NAMES = [
    "json/two_reductions.dump.json",
    "json/running_mean.script.json",
    "capture/pad_fill.direct.json",
    "capture/running_mean.legacy.json",
]


def opened(name):
    return list(iter_fusions(STORED / name))


@pytest.mark.parametrize("name", NAMES)
def test_every_field_survives_reading_and_writing(name):
    stored, written = json.loads((STORED / name).read_text()), json.loads(emit_json(opened(name)))
    for before, after in zip(stored["fusions"], written["fusions"], strict=True):
        assert {key: after[key] for key in before} == before


@pytest.mark.parametrize("name", NAMES)
def test_a_script_can_be_made_of_it(fuseir, name):
    ran = fuseir("emit", STORED / name)
    assert ran.code == 0
    assert "fd.add_output(" in ran.out


def test_a_dump_keeps_its_segments_edges_and_domains():
    (fusion,) = opened("json/two_reductions.dump.json")
    assert [segment.scheduler for segment in fusion.segments] == ["inner_persistent", "outer_persistent"]
    assert [(edge.producer, edge.consumer) for edge in fusion.edges] == [(0, 1)]
    assert fusion.domains["T0"].contiguity == (True, True)


@pytest.mark.parametrize("name", ["json/running_mean.script.json", "capture/running_mean.legacy.json"])
def test_an_update_in_place_and_the_input_sizes_are_kept(name):
    (fusion,) = opened(name)
    assert [output.into for output in fusion.outputs] == [fusion.inputs[0].name, None]
    assert [example.shape for example in fusion.examples] == [(32,), (8, 32)]


def test_a_capture_keeps_its_fill_and_its_release():
    for fusion, stage in zip(opened("capture/pad_fill.direct.json"), ("capture", "segmented"), strict=True):
        assert (fusion.stage, fusion.release) == (stage, "0.2.36+git7e04d26")
        assert fusion.ops[-1].args["fill"].value == -1.25
