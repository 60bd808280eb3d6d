"""The forms of a sweep's report."""

from collections.abc import Iterable
from pathlib import Path

from fuseir.sweeps import Sweep

FORMS = {"table": (), "markdown": (".md",), "json": (".json",), "junit": (".xml",), "html": (".html", ".htm")}
"""Each with the endings of a file that ask for it."""


def form_for(path: Path | None) -> str:
    return next((form for form, endings in FORMS.items() if path and path.suffix.lower() in endings), "table")


def written(found: Sweep, form: str, coloured: bool = False) -> Iterable[str]:
    if form == "json":
        return found.json_pieces()
    from fuseir.report.sweep import junit, page, text

    if form == "table":
        return [text.table(found, coloured)]
    return [{"markdown": text.markdown, "junit": junit.to_xml, "html": page.to_page}[form](found)]
