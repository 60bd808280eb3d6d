"""The page, as a reader uses it. Each test runs in a real Chromium and a real Firefox."""

import browsers
import pytest
import real
from large_fusions import large_fusion
from selenium.webdriver import ActionChains, Keys
from typer.testing import CliRunner
from viewed import CORPORA, HOSTILE, LOG, WRONG_PASS, hostile_fusion, segmented

from fuseir.changes import Change, Detail, Difference, Place
from fuseir.cli import app
from fuseir.diagnostics import warning
from fuseir.explanations import Blame, Carried, Cut, Explanation, Reason
from fuseir.report.page import to_page
from fuseir.workflows.view import Compilation, Stage, Viewing

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module", params=browsers.PROGRAMS)
def browser(request):
    with browsers.launch(request.param) as driver:
        yield browsers.Page(driver)


@pytest.fixture(scope="module")
def url_of(tmp_path_factory):
    """Writes the page of a file, a text or a record, once for all tests."""
    folder, written = tmp_path_factory.mktemp("pages"), {}

    def write(source, *options):
        key = (id(source) if isinstance(source, Viewing) else source, options)
        if key not in written:
            path = folder / f"{len(written)}.html"
            if isinstance(source, Viewing):
                path.write_text(to_page(source, HOSTILE), encoding="utf-8")
            else:
                file, text = ("-", source) if isinstance(source, str) else (str(source), None)
                ran = CliRunner().invoke(app, ["view", file, *options, "-o", str(path)], text, catch_exceptions=False)
                assert ran.exit_code == 0, ran.stderr
            written[key] = path.as_uri(), source
        return written[key][0]

    return write


@pytest.fixture
def show(browser, url_of):
    """Opens a page. Any error in it, and any request that it makes, fails the test."""
    yield lambda source, *options, at="", size=browsers.WIDE: browser.open(url_of(source, *options) + at, size)
    assert browser.faults() == []


def box(name):
    return f'.box[data-id="{name}"]'


def selected(page):
    return "".join(page.texts("#details h2")[:1]).partition(" ")[0]


def is_in_sight(page, selector, within="#canvas"):
    inner, outer = page.rectangle(selector), page.rectangle(within)
    fits = all(outer[low] <= inner[low] < inner[high] <= outer[high] for low, high in (("x", "right"), ("y", "bottom")))
    return fits and inner["height"] > 10


def test_an_error_or_a_request_would_be_noticed(browser, fuseir, tmp_path):
    page = fuseir("view", LOG).out.replace('<p id="notice" role="alert"></p>', '<img src="absent.png">')
    (path := tmp_path / "spoiled.html").write_text(page, encoding="utf-8")
    browser.open(path.as_uri())
    browser.wait_for(lambda: len(browser.run("faults")) >= 2)
    assert {fault.startswith("refused") for fault in browser.run("faults")} == {False, True}


def test_a_click_shows_axes_source_producers_and_users(show):
    page, lines = show(LOG), LOG.read_text().split("\n")
    assert page.texts("#scene .title") == [
        "segment 0: pointwise",
        "segment 1: pointwise",
        "segment 2: inner_persistent",
    ]
    page.click(box("T6"))
    details, cat = page.text("#details"), next(op for op in segmented().ops if op.kind == "cat")
    assert f"iS{cat.out.axes[1].number}{{i1 + i4}}" in details
    assert f"line {cat.line}" in details and lines[cat.line - 1] in details
    assert page.texts("#producers a") == ["T4 = pad 0.0", "T5 = pad 0.0"]
    assert page.texts("#users a") == ["T7 = mul", "T11 = mul"]
    page.click("#users a")
    assert page.text(".box.selected").startswith("T7 = mul")
    page.click(box("T1"))
    assert lines[int(page.text("#details h3").removeprefix("Source, line ")) - 1].strip().startswith("T1_g_float[")


def test_a_script_shows_its_own_lines_and_its_updates(show):
    page = show(script := CORPORA / "running_mean.py")
    assert len(page.texts(".arrow.update")) == 1
    for shape, call in ((".box:not(.input)", "fd.ops."), (box("T1"), "fd.define_tensor(")):
        page.click(shape)
        number = int(page.text("#details h3").removeprefix("Source, line "))
        assert call in page.texts("#details pre")[-1] == script.read_text().split("\n")[number - 1].strip()


def test_search_puts_the_exact_name_or_kind_first(show):
    page = show(LOG)
    for query, names in (
        ("t1", ["T1"]),
        ("cat", ["T6"]),
        ("reduction add", ["T8"]),
        ("allocation", ["T10"]),
        ("nothing", []),
    ):
        page.search(query)
        assert [text.split()[0] for text in page.texts("#results a")] == names
        assert (len(page.texts(".match")), page.text("#matches")) == (len(names), f"{len(names)} found")
    page.search("pad")
    for name in ("T4", "T5", "T4"):
        page.press(Keys.ENTER)
        assert selected(page) == name


def test_a_kind_comes_before_the_same_word_elsewhere(show):
    page = show(CORPORA / "dumps/0.2.36/layer_norm.log")
    page.search("broadcast")
    kinds = ["= broadcast" in text for text in page.texts("#results a")]
    assert kinds == sorted(kinds, reverse=True) and len(set(kinds)) == 2


def test_search_names_the_stages_that_have_a_match(show):
    page = show(LOG, at="#stage=0")
    page.search("allocation")
    assert page.text("#matches") == "0 found"
    page.click("#results a", "preseg")
    assert page.text("#matches") == "1 found"
    assert "allocation domain: none \u2192 " in page.text("#changes")


def test_a_cut_that_the_log_does_not_explain_says_how_to_get_its_reason(show):
    page = show(LOG)
    page.click('.cut[data-id="1-2"]')
    assert page.text("#details .reason").startswith("Probably")
    assert "fuseir view cat_norm.log --fusion 0 --on compile -o run.html" in page.texts("#details code")
    assert page.texts("#crossing td") == ["T3", "float32[i0, i4]", "size unknown"]
    assert "--shape" in page.texts("#details code")


def test_a_pass_lists_what_it_removed_and_the_selection_outlasts_it(show):
    page = show(WRONG_PASS, at="#stage=1&tensor=T2")
    assert page.stage == "1: after:IdlePass (no change)"
    page.press("]")
    assert page.texts("#changes .tally") == ["+0 added", "~1 changed", "\u22121 removed"]
    assert page.text("#changes .row.removed code").endswith("T2 = set(T1)")
    assert len(page.texts(f"{box('T3')} .changed")) == 1
    assert (selected(page), page.fragment) == ("T2", "#stage=2&tensor=T2")
    assert "not in this stage" in page.text("#details") and "RemoveSetPass" in page.text("#details")
    page.press("[")
    assert page.text(".box.selected").startswith("T2 = set")
    page.press(Keys.ESCAPE, "]")
    page.click("#changes .row.removed")
    assert page.fragment == "#stage=1&tensor=T2"


def test_the_blame_and_the_findings_of_another_stage_lead_there(show):
    page = show(WRONG_PASS)
    assert page.stage == "3: after:WideningPass (changed, blamed)"
    assert page.text("#blame b").startswith("the pass WideningPass, T4")
    assert len(page.texts(f"{box('T4')} .blame, {box('T4')} .error")) == 2
    for row in ("#elsewhere .error", "#blame .row"):
        page.click("#stage option", "0: before")
        assert page.texts(".box .mark") == [] and "In stage 3: after:WideningPass" in page.text(row)
        page.click(row)
        assert (page.fragment, selected(page)) == ("#stage=3&tensor=T4", "T4")
        assert "type-mismatch" in page.text("#details")


def test_back_and_forward_retrace_the_steps_and_a_link_opens_the_same_place(show):
    page = show(LOG)
    page.click(box("T4"))
    page.click("#stage option", "0: before")
    assert "symbolic" in page.text("#details") and page.texts(".segment") == []
    page.driver.back()
    page.wait_for(lambda: page.stage.startswith("4: segmented"))
    assert selected(page) == "T4"
    page.driver.back()
    page.wait_for(lambda: selected(page) == "")
    page.driver.forward()
    page.wait_for(lambda: selected(page) == "T4")
    page.click("#segments a", "segment 1")
    assert show(LOG, at=page.fragment).text("#details h2") == "segment 1: pointwise, a kernel"


def test_a_bad_link_does_no_harm(show):
    page = show(LOG, at="#stage=99&tensor=T4")
    assert page.stage.startswith("4: segmented") and "does not have" in page.text("#notice")
    for fragment in ("tensor=<img src=x>%", "tensor=__proto__", "segment=length", "segment=-1", "cut=9-9", "cut=%00"):
        page.run("location.hash = arguments[0]", fragment)
        page.wait_for(lambda: "has no such" in page.text("#details"))
        assert (page.texts("img, .selected"), page.text("#notice"), len(page.texts(".box"))) == ([], "", 12)
        page.click("#details .close")
        assert page.text("#details") == ""


def test_the_keyboard_alone_does_it_all(show):
    page = show(LOG)
    for key, name in ((Keys.DOWN, "T0"), (Keys.RIGHT, "T1"), (Keys.DOWN, "T3"), (Keys.DOWN, "T5"), (Keys.UP, "T3")):
        page.press(key)
        assert selected(page) == name
    page.driver.back()
    page.wait_for(lambda: selected(page) == "")
    before = page.rectangle(box("T6"))
    page.press("g")
    page.press(Keys.DOWN, holding=Keys.SHIFT)
    assert page.rectangle(box("T6"))["y"] == pytest.approx(before["y"] - 80, abs=1)
    page.press("+")
    assert page.rectangle(box("T6"))["width"] > 1.3 * before["width"]
    page.press("0", "p")
    assert page.rectangle(box("T6")) == pytest.approx(before, abs=1)
    for link, fragment in (("cut 1", "cut=1-2"), ("segment 2", "segment=2"), ("T11", "tensor=T11")):
        page.tab_to(link)
        page.press(Keys.ENTER, "p")
        assert page.fragment == f"#stage=4&{fragment}"
    page.tab_to("T6 = cat")
    page.press(Keys.ENTER)
    assert page.run("document.activeElement.id") == "details"
    page.press("/", "rsqrt", Keys.ENTER, Keys.ESCAPE, Keys.UP, "[")
    assert (page.fragment, page.text("#matches")) == ("#stage=3&tensor=T8", "")
    page.press("?")
    assert is_in_sight(page, "#legend summary", "#panel")


def test_a_narrow_window_has_room_for_the_controls_the_graph_and_the_panel(show):
    page = show(LOG, at="#tensor=T11", size=browsers.NARROW)
    assert page.run("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
    assert all(is_in_sight(page, f"#{name}", "body") for name in ("previous", "stage", "next", "search", "fit", "help"))
    assert page.rectangle("#canvas")["width"] == page.rectangle("#panel")["width"] == 360
    assert is_in_sight(page, box("T11")) and is_in_sight(page, "#details h2", "#panel")
    page.click("#cuts a", "cut 0")
    assert is_in_sight(page, ".cut.selected") and is_in_sight(page, "#details .reason", "#panel")
    assert page.run("panel.scrollWidth - panel.clientWidth") == 0


@pytest.mark.release
def test_a_run_shows_reasons_bytes_passes_and_the_scripts_lines(show):
    script = CORPORA / "cat_sum.py"
    page = show(script, "--nvfuser", real.release().name)
    assert page.text("#blame p").startswith("ok on compile-only H100") and "not checked" in page.text("#blame p")
    page.click("#cuts a", "cut 0")
    assert "must be fusion input" in page.text("#details pre")
    assert page.text("#crossing td:last-child") == "131 kB" and "--on compile" not in page.text("#panel")
    page.click("#details a", "segment 0")
    assert page.texts("#inputs td") == ["T0", "bfloat16[128, 256]", "65.5 kB"]
    assert page.texts("#outputs td")[1:] == ["float32[128, 256]", "131 kB"]
    page.search("relu")
    page.press(Keys.ENTER)
    assert script.read_text().split("\n")[13].strip() in page.texts("#details pre")
    page.click("#passes a", "ExactMappedExtentSubstitutionPass")
    assert "= relu" in page.text(".box.selected") and page.texts("#changes .row")
    page.click("#stage option", "source")
    assert "= relu" in page.text(".box.selected") and "Source, line 14" in page.texts("#details h3")


@pytest.mark.release
def test_a_crash_shows_its_segment_and_its_stack(show):
    page = show(CORPORA / "failing/scaled_cat.py", "--nvfuser", real.release(real.OLD).name)
    assert page.text("#blame b").startswith("lowering, segment 1 (pointwise)")
    assert is_in_sight(page, ".segment.blamed")
    page.click("#blame summary", "native stack")
    assert "nvfuser::GpuLower" in page.find("#blame details pre").text
    page.click("#blame a")
    assert page.text("#details h2").startswith("segment 1: pointwise")


def test_hostile_text_stays_text(show):
    fusion = hostile_fusion()
    name = fusion.ops[0].out.name
    place = Place(name, HOSTILE)
    change = Difference((Change("op", place, place, (Detail(HOSTILE, HOSTILE, HOSTILE),)),), (), ())
    reason = Reason(HOSTILE, HOSTILE, "guess", HOSTILE, HOSTILE, (HOSTILE,))
    found = Explanation(
        "error",
        cuts=(Cut(0, 2, (Carried(HOSTILE, HOSTILE, 1),), (reason,)),),
        blame=Blame("pass", HOSTILE, 0, HOSTILE, (HOSTILE,), stack=(HOSTILE,), evidence=(HOSTILE,)),
        message=HOSTILE,
    )
    stages = [Stage(0, fusion), Stage(1, fusion, [warning("unknown-op", HOSTILE, 1, name)], True, change)]
    page = show(Viewing([Compilation(stages, explanation=found, blamed=1)]))
    page.click(box(name))
    page.search(HOSTILE)
    assert page.text("#matches") == "1 found"
    for part in ("#source", "#stage", "#details", "#findings", "#changes", "#cuts", "#blame"):
        assert HOSTILE in page.text(part)
    page.click("#cuts a")
    assert page.text("#details").count(HOSTILE) >= 4 and HOSTILE[:20] in page.text("#segments")
    assert (page.texts("img, pre b"), len(page.texts("script")), page.run("window.broken")) == ([], 2, None)


@pytest.fixture(scope="module")
def large():
    return Viewing([Compilation([Stage(0, large_fusion("tangle", 2_000, segments=20))])])


def test_two_thousand_ops(show, large):
    page = show(large)
    assert page.run("['.box', '.segment'].map((kind) => scene.querySelectorAll(kind).length)") == [2_001, 20]
    assert is_in_sight(page, box("T1"))
    page.search("T1777")
    page.press(Keys.ENTER)
    assert is_in_sight(page, box("T1777"))
    page.click(box("T1778"))
    assert "T1777 = add" in page.texts("#producers a")
    before, drag = page.rectangle(box("T1778")), ActionChains(page.driver, duration=0)
    drag.drag_and_drop_by_offset(page.find(box("T1777")), 50, -100).perform()
    assert page.rectangle(box("T1778"))["y"] == pytest.approx(before["y"] - 100, abs=1)
    assert selected(page) == "T1778"
    page.click("#segments a", "segment 3:")
    page.click("#members button", "Show all 100")
    assert len(page.texts("#members a")) == 100
