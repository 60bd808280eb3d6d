"""The DOT output, the layout, and what `view` puts in a page. test_page.py reads pages in real browsers."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pygraphviz
import pytest
import real
from viewed import CORPORA, HOSTILE, LOG, WRONG_PASS, hostile_fusion, segmented

from fuseir.diagnostics import FuseirError
from fuseir.read import iter_fusions
from fuseir.report import layout
from fuseir.report.dot import picture_of, to_dot
from fuseir.workflows import view
from fuseir.workflows.explain import Transcript

CRASH = "Segmentation fault (core dumped)\n"


def data_of(page):
    return json.loads(re.search('<script id="data" type="application/json">(.*)</script>', page)[1])


def blames(page):
    return [one["blame"] and one["blame"]["headline"] for one in data_of(page)["compilations"]]


def test_graphviz_reads_the_dot_output(fuseir):
    graph = pygraphviz.AGraph(string=fuseir("parse", LOG, "--format", "dot", "--fusion", 4).out)
    names = {node: node.attr["label"].split()[0] for node in graph.nodes()}
    assert {names[head] for tail, head in graph.edges() if names[tail] == "T6"} == {"T7", "T11"}
    assert {part.graph_attr["label"]: len(part) for part in graph.subgraphs()} == {
        "segment 0: pointwise": 1,
        "segment 1: pointwise": 1,
        "segment 2: inner_persistent": 8,
    }


def test_hostile_text_stays_text_in_dot():
    graph = pygraphviz.AGraph(string=to_dot(hostile_fusion()))
    assert len(graph) == 12
    assert HOSTILE in ElementTree.fromstring(graph.draw(format="svg", prog="dot")).itertext()


@pytest.mark.parametrize("path", sorted(CORPORA.glob("dumps/0.2.22/*.log")), ids=lambda path: path.stem)
def test_boxes_lie_apart_and_inside_their_segment(path):
    picture = picture_of(list(iter_fusions(path))[-1])
    geometry = layout.Layouts().of(picture)
    for at, (box, (x, y, width, height)) in enumerate(zip(picture.boxes, geometry.boxes, strict=True)):
        for left, top, across, down in geometry.boxes[:at]:
            assert x >= left + across or left >= x + width or y >= top + down or top >= y + height
        if box.segments:
            left, top, across, down = geometry.groups[box.segments[0]]
            assert left < x < x + width < left + across and top < y < y + height < top + down


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ("#!/bin/sh\nexit 9", "it exited with 9"),
        ("#!/bin/sh\necho {}", "it left part of the graph out"),
        ("not a program", "it did not start"),
    ],
)
def test_a_layout_that_fails_is_a_clear_error(program, why, monkeypatch, tmp_path):
    path = tmp_path / "graphviz"
    path.write_text(program)
    path.chmod(0o755)
    monkeypatch.setattr(layout, "_program", lambda: path)
    with pytest.raises(FuseirError, match=f"Graphviz could not lay out the graph: {why}"):
        layout.Layouts().of(picture_of(segmented()))


def test_graphviz_is_found_without_path_and_its_absence_is_a_clear_error(monkeypatch):
    monkeypatch.setenv("PATH", "")
    layout._program.cache_clear()
    assert layout.Layouts().of(picture_of(segmented())).groups
    monkeypatch.setattr(layout, "_PACKAGE", "absent")
    layout._program.cache_clear()
    with pytest.raises(FuseirError, match="the page needs Graphviz"):
        layout.Layouts().of(picture_of(segmented()))


def test_view_keeps_its_input_and_draws_what_it_could_read(fuseir, tmp_path):
    path = tmp_path / "cut.log"
    path.write_text(text := LOG.read_text()[:-1500])
    assert fuseir("view", path, "-o", path).code == 2
    assert path.read_text() == text
    ran = fuseir("view", path, "-o", tmp_path / "page.html")
    assert ran.code == 2 and "[cut-off]" in ran.err
    assert '"code":"cut-off"' in (tmp_path / "page.html").read_text()


def test_repeats_are_drawn_once(fuseir):
    data = data_of(fuseir("view", stdin=LOG.read_text() * 3).out)
    assert ([one["repeats"] for one in data["compilations"]], len(data["stages"])) == ([3], 5)


def test_passes_that_change_nothing_share_a_graph(fuseir):
    data = data_of(fuseir("view", stdin=WRONG_PASS).out)
    assert [stage["graph"] for stage in data["stages"]] == [0, 0, 1, 2]


def test_a_failure_is_shown_though_its_fusion_is_a_repeat_or_past_the_limit(fuseir, monkeypatch):
    assert blames(fuseir("view", LOG).out) == [None]
    page = fuseir("view", stdin=LOG.read_text() * 3 + CRASH).out
    assert all(blames(page)) and data_of(page)["stages"][data_of(page)["first"]]["key"] == "14"
    monkeypatch.setattr(view, "_MOST_FUSIONS", 5)
    logs = [(LOG.parent / f"{name}.log").read_text() for name in ("cat_norm", "layer_norm", "cat_sum")]
    ran = fuseir("view", stdin="".join(logs) + CRASH)
    assert list(map(bool, blames(ran.out))) == [False, True]
    assert "[stages-left-out]" in ran.err and "more fusions than this page holds" in ran.out


def test_a_picked_stage_comes_with_its_compilation_and_the_users_sizes(fuseir):
    data = data_of(fuseir("view", LOG, "--fusion", 1, "--shape", "T0=10,20", "--shape", "T1=10,5").out)
    assert (len(data["stages"]), data["first"]) == (5, 1)
    assert [cut["tensors"]["size"] for cut in data["compilations"][0]["cuts"]] == ["800 B", "200 B"]
    assert len(data_of(fuseir("view", LOG, "--segment", 2).out)["stages"]) == 1


def test_a_failure_to_explain_keeps_the_page(fuseir, monkeypatch):
    monkeypatch.setattr(Transcript, "explanation", lambda *_, **__: 1 / 0)
    ran = fuseir("view", LOG)
    assert ran.code == 0 and "[not-explained]" in ran.err and '"code":"not-explained"' in ran.out
    assert len(data_of(ran.out)["stages"]) == 5


def test_an_error_with_no_fusion_is_refused_with_advice(fuseir):
    ran = fuseir("view", stdin=CRASH)
    assert (ran.code, ran.out) == (2, "") and "fuseir explain" in ran.err


def test_a_run_that_cannot_start_keeps_the_page(fuseir, tmp_path):
    page = tmp_path / "page.html"
    ran = fuseir("view", CORPORA / "cat_sum.py", "--nvfuser", tmp_path / "absent/python", "-o", page)
    data = data_of(page.read_text())
    assert ran.code == 2 and "absent/python" in ran.err and "absent/python" in data["failure"]
    assert [stage["key"] for stage in data["stages"]] == ["source"]


def test_a_log_is_explained_without_torch():
    script = "import sys; sys.modules['torch'] = None; from fuseir.cli import app; app(['view', '-'])"
    healthy = WRONG_PASS.replace("iS9{5}", "iS9{4}")
    done = subprocess.run(
        [sys.executable, "-c", script], input=healthy + LOG.read_text(), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, blames(done.stdout)) == (0, "", [None, None])


@pytest.mark.release
def test_a_dump_from_a_pipe_is_run_and_keeps_its_own_lines(fuseir):
    text = LOG.read_text()
    ran = fuseir("view", "--nvfuser", real.release().name, "--shape", "T0=64,96", "--shape", "T1=64,32", stdin=text)
    data = data_of(ran.out)
    (compilation,) = data["compilations"]
    assert [(cut["tensors"]["size"], cut["advice"]) for cut in compilation["cuts"]] == [
        ("24.6 kB", None),
        ("8.19 kB", None),
    ]
    # The run numbers its tensors afresh, so the page must not pair them with the dump's by name.
    assert [stage["printed"] for stage in data["stages"][:2]] == [False, True]
    first, last = (data["graphs"][data["stages"][at]["graph"]]["boxes"] for at in (0, -1))
    lines = [{box["label"][0]: box["line"] for box in boxes} for boxes in (first, last)]
    for label, start in (("T0 input", "T0_g"), ("T6 = cat", "T6_l")):
        assert lines[0][label] == lines[1][label] and text.split("\n")[lines[1][label] - 1].strip().startswith(start)
