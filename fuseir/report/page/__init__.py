"""Writes fusions as one self-contained HTML page. An input's text reaches it only as JSON, and is shown as text."""

from typing import Any

from fuseir.changes import Change, Detail
from fuseir.ir.graph import is_printed, is_repeat
from fuseir.report.bundle import bundled
from fuseir.report.layout import Layouts
from fuseir.report.page.explanations import explained
from fuseir.report.page.graphs import graph_of
from fuseir.workflows.view import Compilation, Stage, Viewing

_SCRIPTS = ("model", "graph", "panel", "search", "page")
"""The page's code, in the order in which it is joined."""
_LEFT_OUT = "The file has more fusions than this page holds. `--fusion N` picks another."


def _detail(detail: Detail) -> str:
    what, before, after, assumed = detail
    renamed = " (another value, under the same name)" if before == after else ""
    return f"{what}: {before} \u2192 {after}{renamed}{' (one of them is a guess)' if assumed else ''}"


def _change(change: Change) -> dict[str, Any]:
    before, after = (place and {"name": place.name, "text": place.text} for place in (change.before, change.after))
    details = list(map(_detail, change.details))
    return {"kind": change.kind, "subject": change.subject, "before": before, "after": after, "details": details}


def _stage(stage: Stage, compilation: int, graph: int) -> dict[str, Any]:
    fusion, difference = stage.fusion, stage.difference
    key = "source" if stage.number is None else str(stage.number)
    return {
        "key": key,
        "title": f"{key}: {fusion.stage}{f' {fusion.name}' if fusion.name and not is_printed(fusion) else ''}",
        "pass": fusion.stage.removeprefix("after:") if fusion.stage.startswith("after:") else None,
        "printed": is_printed(fusion) and stage.number is not None,
        "compilation": compilation,
        "graph": graph,
        "changed": stage.changed,
        "changes": difference and list(map(_change, difference.changes)),
        "inherited": difference and list(map(_change, difference.inherited)),
        "findings": [found.to_json() for found in stage.findings],
    }


def _first(viewing: Viewing, stages: list[Stage], blames: list[dict[str, Any]]) -> int:
    """The stage to open at: the one picked or blamed, or else the first with a cut, segments or a pass's change."""
    if viewing.chosen is not None:
        return [stage.number for stage in stages].index(viewing.chosen)
    if blames:
        return int(blames[-1]["stage"])

    def interest(at: int) -> tuple[int, bool]:
        fusion = stages[at].fusion
        return min(len(fusion.segments), 2), bool(stages[at].changed) and fusion.stage.startswith("after:")

    return max(range(len(stages)), key=interest, default=0)


def _compilation(compilation: Compilation, source: str, first: int) -> dict[str, Any]:
    worker = compilation.stages[0].fusion.worker
    return {"repeats": compilation.repeats, "worker": worker, **explained(compilation, source, first)}


def _data(viewing: Viewing, source: str) -> dict[str, Any]:
    layouts = Layouts()
    compilations: list[dict[str, Any]] = []
    graphs: list[dict[str, Any]] = []
    stages: list[dict[str, Any]] = []
    for at, compilation in enumerate(viewing.compilations):
        compilations.append(_compilation(compilation, source, len(stages)))
        for before, stage in zip((None, *compilation.stages), compilation.stages, strict=False):
            # Most passes change nothing, and their stages share a graph.
            if before is None or not is_repeat(before.fusion, stage.fusion) or before.layouts != stage.layouts:
                graphs.append(graph_of(stage, layouts, viewing.script))
            stages.append(_stage(stage, at, len(graphs) - 1))
    blames = [one["blame"] for one in compilations if one["blame"]]
    return {
        "source": source,
        "failure": viewing.failure and f"nvFuser was not run: {viewing.failure}",
        "limits": [_LEFT_OUT] if viewing.is_partial else [],
        "first": _first(viewing, [stage for one in viewing.compilations for stage in one.stages], blames),
        "compilations": compilations,
        "stages": stages,
        "graphs": graphs,
    }


def to_page(viewing: Viewing, source: str) -> str:
    return bundled("page.html", ("colours", "page"), _SCRIPTS, _data(viewing, source))
