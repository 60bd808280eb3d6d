"""The forms of a sweep's report. The page is tried in a real Chromium and a real Firefox."""

import json
from xml.etree import ElementTree

import browsers
import pytest
from selenium.webdriver import Keys

from fuseir.records import Kernel
from fuseir.report.sweep import written
from fuseir.sweeps import Cell, Row, Sweep, Swept
from fuseir.workflows.sweep.changes import causes_of, changes_between, steps_in

ODD = "</script><img src=x onerror=alert(1)> | `a` & \x1b[31m\n\udcff"
OK = Cell("ok", segments=("pointwise",), kernels=(Kernel("pointwise", 32, 0, 0, 0),), device="compile-only H100")
SPILLS = OK._replace(kernels=(Kernel("pointwise", 255, 16, 8, 8),))
BAD = Cell("error", (f"a.cpp: {ODD}",), f"at length: {ODD}", device=OK.device)
KINDS = [(OK, OK), (OK, BAD), (BAD, OK), (OK, SPILLS), (Cell("unavailable", message="no such op"),) * 2]


def made(size=5, releases=2, baseline=None):
    names, rows = [f"0.2.{number}" for number in range(releases)], []
    for at in range(size):
        first, last = KINDS[at % len(KINDS)]
        cells = dict(zip(names, [first] * (releases - 1) + [last], strict=True))
        facts = {"changes": changes_between(first, last), "steps": steps_in(cells), "id": str(at), "lines": (3,)}
        facts |= {"finding": "fails" if last.failed else None, "known": bool(baseline) and at == 1}
        rows.append(Row(ODD if at == 1 else f"f{at}.py", 0, cells, **facts))
    swept = tuple(Swept(name, name) for name in names)
    return Sweep(tuple(rows), swept, causes_of(rows, names), (), "compile", False, baseline, size, 0)


def text(found, form):
    return "".join(written(found, form))


def test_the_table_says_what_changed_and_what_was_not_checked():
    lines = [" ".join(line.split()) for line in text(made(), "table").splitlines()]
    assert "f3.py:3 ok 1 ok 1 registers 32 to 255; spills 0 to 16 bytes" in lines
    assert "f2.py:3 error ok 1 fixed; cause 1" in lines
    assert "5 rows: 1 broke, 1 fixed, 1 with other kernels, 1 not tested, 1 ok with no change seen." in lines
    assert "no such op" in lines and any("no values" in line for line in lines)
    assert not any("\x1b" in line for line in lines)


def test_a_long_table_is_cut_but_keeps_each_new_finding():
    table = text(made(1000, 21, "old.json"), "table")
    assert table.count("NEW") == 199 and "and 640 more rows" in table and "21 0.2.20" in table


def test_text_from_an_input_stays_in_its_cell_of_the_markdown():
    rows = [line for line in text(made(), "markdown").splitlines() if line.startswith("|")]
    assert len(rows) == 7 and {line.replace("\\|", "").count("|") for line in rows} == {5}
    assert rows[2].startswith("| `` </script>")


def test_junit_fails_just_where_the_command_does():
    root = ElementTree.fromstring(text(made(10, baseline="old.json"), "junit"))
    assert [root.get(key) for key in ("tests", "failures", "skipped")] == ["10", "1", "3"]
    assert [case.get("classname") for case in root.findall("*/testcase[failure]")] == ["f6.py"]


def test_the_json_has_the_contract_first():
    row = json.loads(text(made(), "json"))["rows"][1]
    expected = {"file": ODD, "fusion": 0, "outcomes": {"0.2.0": "ok", "0.2.1": "error"}, "change": "broke"}
    assert dict(list(row.items())[:4]) == expected


@pytest.mark.browser
@pytest.mark.parametrize("name", browsers.PROGRAMS)
def test_the_page_of_thousands_of_rows(name, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(text(made(5000, 21, "old.json"), "html"), encoding="utf-8")
    with browsers.launch(name) as driver:
        page = browsers.Page(driver).open(path.as_uri())
        assert (page.text("#shown"), len(page.texts(".row"))) == ("1 to 200 of 5,000", 200)
        assert page.texts(".row:first-child > *")[-3:] == ["1", "E", "newbroke in 0.2.20"]
        page.click("#next")
        assert page.text("#shown") == "201 to 400 of 5,000"
        page.click("#group option", "other kernels")
        assert page.text("#shown") == "1 to 200 of 1,000"
        page.click(".row button")
        assert page.texts(".details dt") == ["0.2.0 to 0.2.19: ok 1", "0.2.20: ok 1"]
        assert "255 registers" in page.text(".details")
        page.click("#group option", "all rows")
        page.click("#cause option", "a.cpp")
        assert page.text("#shown") == "1 to 200 of 2,000"
        page.search("f4997")
        assert page.texts(".row button") == ["f4997.py:3"]
        page.search("onerror=alert(1)> | `a` & \\x1b[31m")
        page.tab_to("f6.py")
        page.press(Keys.ENTER)
        assert "<img src=x" in page.text(".details") and not page.texts("img")
        page.resize(browsers.NARROW)
        assert page.run("document.documentElement.scrollWidth") <= browsers.NARROW[0]
        assert page.faults() == []
