"""The DOT output and the page. The page is tested in a real Chromium."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
import pytest
from large_fusions import large_fusion

from fuseir.diagnostics import FuseirError, warning
from fuseir.read import iter_fusions
from fuseir.report import layout
from fuseir.report.dot import picture_of, to_dot
from fuseir.report.page import Stage, to_page

CORPORA = Path(__file__).parents[2] / "corpora"
LOG = CORPORA / "dumps/0.2.36/cat_norm.log"
HOSTILE = '</script><!--<img src=x onerror="window.broken=1">&lt;\\N"]; {code}'


def segmented():
    return list(iter_fusions(LOG))[-1]


def hostile_fusion():
    fusion = segmented()
    first = fusion.ops[0]
    op = first._replace(
        kind="opaque", spelling=HOSTILE, args={"template": "# = <b>@", "operands": tuple(first.tensors)}
    )
    segments = (fusion.segments[0]._replace(scheduler=HOSTILE), *fusion.segments[1:])
    return fusion._replace(stage=HOSTILE, ops=(op, *fusion.ops[1:]), segments=segments)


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
    page = fuseir("view", stdin=LOG.read_text() * 3).out
    assert page.count('"size":') == 5
    assert "0: before-concretization (3 times)" in page


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page offline. Any error in it, and any request that it makes, fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1400, "height": 900})
    page, path = context.new_page(), tmp_path / "page.html"
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def load(text):
        path.write_text(text)
        page.goto(path.as_uri())
        return page

    yield load
    context.close()
    assert (errors, requests) == ([], [path.as_uri()])


def box(page, name):
    return page.locator(".box", has_text=re.compile(f"^{name} "))


def is_on_screen(page, shape):
    inner, outer = shape.bounding_box(), page.locator("#canvas").bounding_box()
    fits = (
        outer[at] <= inner[at] <= outer[at] + outer[size] - inner[size]
        for at, size in (("x", "width"), ("y", "height"))
    )
    return all(fits) and inner["height"] > 20


@pytest.mark.browser
def test_a_click_shows_axes_source_producers_and_users(fuseir, show):
    page = show(fuseir("view", LOG).out)
    titles = ["segment 0: pointwise", "segment 1: pointwise", "segment 2: inner_persistent"]
    assert page.locator("#scene .title").all_text_contents() == titles
    assert len({frame.get_attribute("fill") for frame in page.locator(".segment").all()}) == 3
    box(page, "T6").click()
    details, cat = page.locator("#details").text_content(), next(op for op in segmented().ops if op.kind == "cat")
    assert f"iS{cat.out.axes[1].number}{{i1 + i4}}" in details
    assert f"line {cat.line}" in details and LOG.read_text().split("\n")[cat.line - 1] in details
    assert page.locator("#producers button").all_text_contents() == ["T4 = pad 0.0", "T5 = pad 0.0"]
    assert page.locator("#users button").all_text_contents() == ["T7 = mul", "T11 = mul"]
    page.click("#users button >> nth=0")
    assert page.locator(".selected").text_content().startswith("T7 = mul")


@pytest.mark.browser
def test_search(fuseir, show):
    page = show(fuseir("view", LOG).out)
    for query, count in (("pad", 2), ("t1", 1), ("reduction add", 1), ("nothing", 0)):
        page.fill("#search", query)
        assert (page.locator(".match").count(), page.text_content("#matches")) == (count, f"{count} found")
    page.fill("#search", "pad")
    for name in ("T4", "T5", "T4"):
        page.press("#search", "Enter")
        assert page.text_content("#details h2").startswith(name)


@pytest.mark.browser
def test_switching_stages_keeps_the_selection_and_marks_changes(fuseir, show):
    page = show(fuseir("view", LOG).out)
    box(page, "T4").click()
    page.select_option("#stage", index=0)
    assert page.locator(".segment").count() == 0
    assert "symbolic" in page.text_content("#details")
    page.click("#next")
    assert page.input_value("#stage") == "1: concretized (changed)"
    assert "symbolic" not in page.text_content("#details")
    assert box(page, "T4").locator(".change").count() == 1


@pytest.mark.browser
def test_the_checkers_findings_are_in_place(fuseir, show):
    text = (
        "Inputs:\n  T0_g_float[iS0{4}]\nOutputs:\n  T2_g_float[iS2{5}]\n\n%kernel_math {\n"
        "T1_l_float[iS1{4}] = -T0_g_float[iS0{4}];\nT2_g_float[iS2{5}] = relu(T1_l_float[iS1{4}]);\n}\n"
    )
    page = show(fuseir("view", stdin=text).out)
    assert box(page, "T2").locator(".badge").count() == 1
    assert box(page, "T0").locator(".badge").count() == 0
    page.click("#findings .error")
    assert page.text_content("#details h2").startswith("T2")
    assert "type-mismatch" in page.text_content("#details")


@pytest.mark.browser
def test_a_script_shows_its_own_lines_and_its_updates(fuseir, show):
    page = show(fuseir("view", CORPORA / "running_mean.py").out)
    assert page.locator(".arrow.update").count() == 1
    page.locator(".box:not(.input)").first.click()
    line = page.locator("#details pre").last.text_content()
    assert "fd.ops." in line and line in (CORPORA / "running_mean.py").read_text()


@pytest.mark.browser
def test_hostile_text_stays_text_in_the_page(show):
    fusion = hostile_fusion()
    name = fusion.ops[0].out.name
    page = show(to_page([Stage(0, fusion, [warning("unknown-op", HOSTILE, 1, name)])], HOSTILE))
    box(page, name).click()
    page.fill("#search", HOSTILE)
    assert page.text_content("#matches") == "1 found"
    for place in ("#source", "#stage", "#details", "#findings"):
        assert HOSTILE in page.text_content(place)
    assert HOSTILE[:20] in page.text_content("#segments")
    assert page.locator("img, pre b").count() == 0 and page.locator("script").count() == 2
    assert page.evaluate("window.broken") is None


@pytest.mark.browser
def test_two_thousand_ops(show):
    page = show(to_page([Stage(0, large_fusion("tangle", 2_000, segments=20))], "large"))
    assert (page.locator(".box").count(), page.locator(".segment").count()) == (2_001, 20)
    assert is_on_screen(page, box(page, "T1"))
    page.fill("#search", "T1777")
    page.press("#search", "Enter")
    assert is_on_screen(page, box(page, "T1777"))
    box(page, "T1778").click()
    assert "T1777 = add" in page.locator("#producers button").all_text_contents()
    before = box(page, "T1778").bounding_box()
    page.mouse.move(30, 500)
    page.mouse.down()
    page.mouse.move(80, 400)
    page.mouse.up()
    assert box(page, "T1778").bounding_box()["y"] == pytest.approx(before["y"] - 100, abs=1)
    assert page.text_content("#details h2").startswith("T1778")
