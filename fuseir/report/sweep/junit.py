"""A sweep as JUnit XML: a test case for each row, which fails just where the command's exit status says so."""

import re
from collections import Counter
from xml.etree import ElementTree

from fuseir.report.sweep import wording
from fuseir.sweeps import TITLE, Row, Sweep

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _clean(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: str) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {name: _clean(value) for name, value in attributes.items()})
    element.text = _clean(text) or None
    return element


def _add_case(suite: ElementTree.Element, row: Row, name: str, remarks: list[str], on: str) -> None:
    case = _add(suite, "testcase", classname=row.file, name=name, file=row.file)
    message = "; ".join([*remarks, *row.last.signatures])
    if row.finding and not row.known:
        kind = row.last.outcome if row.finding == "fails" else row.finding
        _add(case, "failure", row.last.message, message=message, type=kind)
    elif row.known or not row.last.tested:
        _add(case, "skipped", message=f"the baseline has it too: {message}" if row.known else row.last.message)
    cells = [
        (release, wording.cell_text(cell, on), *cell.signatures, *cell.notes) for release, cell in row.cells.items()
    ]
    _add(case, "system-out", "\n".join([*map(": ".join, cells), *remarks, *row.notes]))


def to_xml(found: Sweep) -> str:
    root = ElementTree.Element("testsuites", name=TITLE)
    suite = _add(root, "testsuite", name=f"nvFuser {found.releases[-1].release}")
    has_models, taken = wording.has_models(found), Counter[tuple[str, str]]()
    for row, plain in wording.with_plain(found.rows):
        # With no line in its name, a case keeps its history when its file is edited.
        words = ["unread" if row.fusion is None else f"fusion {row.fusion}", row.name, has_models and row.gpu]
        name = " ".join(word for word in (*words, row.options) if word)
        taken[row.file, name] += 1
        name += f" ({taken[row.file, name]})" if taken[row.file, name] > 1 else ""
        _add_case(suite, row, name, wording.remarks(row, plain), found.on)
    failures, skipped = (len(suite.findall(f"testcase/{tag}")) for tag in ("failure", "skipped"))
    for element in (root, suite):
        element.attrib |= {"tests": str(len(suite)), "failures": str(failures), "errors": "0", "skipped": str(skipped)}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
