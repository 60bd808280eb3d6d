"""Writes fusions as one self-contained HTML page. An input's text reaches it only as JSON, and is shown as text."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from fuseir.changes import Difference
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import Expr, Fusion, Op, Scalar, Tensor
from fuseir.ir.graph import is_printed
from fuseir.ops.brief import brief, brief_op, brief_type
from fuseir.ops.printer import Printer
from fuseir.report.dot import SEGMENT_COLOURS, Box, picture_of
from fuseir.report.layout import Layouts
from fuseir.report.terminal import plain
from fuseir.words import clipped

MOST_BOXES = 20_000
_LONGEST_STATEMENT = 2_000
_KINDS = {"i": "iteration", "b": "broadcast", "r": "reduction", "?": "symbolic"}


class Stage(NamedTuple):
    """One fusion of the page."""

    number: int
    fusion: Fusion
    findings: Sequence[Diagnostic] = ()
    repeats: int = 1
    difference: Difference | None = None
    """What changed since the stage before it in the same compilation."""


def _statement(op: Op, fusion: Fusion, script: Mapping[int, str]) -> str:
    """The statement in the words of its source, where those are at hand."""
    if not is_printed(fusion):
        return script.get(op.line or 0, "").strip()
    values: list[Any] = [*op.outputs, *op.operands]
    values += [axis.size for value in values if isinstance(value, Tensor) for axis in value.axes]
    if any(isinstance(value, Expr) and value.size > _LONGEST_STATEMENT for value in values):
        return ""
    try:
        return Printer(fusion.style).op(op)
    except (AttributeError, IndexError, KeyError, TypeError):
        return ""  # Edited JSON, on which the checker reports.


def _value(value: Tensor | Scalar, fusion: Fusion, roles: Mapping[str, list[str]]) -> dict[str, Any]:
    facts = list(roles.get(value.name, ()))
    axes = []
    if isinstance(value, Tensor):
        axes = [[brief(axis), _KINDS.get(axis.kind, axis.kind), brief(axis.size)] for axis in value.axes]
        block, layout = fusion.domains.get(value.name), fusion.layouts.get(value.name)
        shown = {
            "root domain": block and block.root,
            "logical domain": value.logical,
            "allocation domain": block and block.allocation,
            "contiguity": (layout and layout.contiguity) or (block and block.contiguity),
            "stride order": layout and layout.stride_order,
            "placement": value.suffix.strip(),
        }
        facts += [f"{what}: {brief(fact)}" for what, fact in shown.items() if fact]
    return {"name": value.name, "type": brief_type(value, 80), "axes": axes, "facts": facts}


def _roles(fusion: Fusion) -> dict[str, list[str]]:
    roles = {value.name: [f"input {at}"] for at, value in enumerate(fusion.inputs)}
    for at, (value, into, _) in enumerate(fusion.outputs):
        roles.setdefault(value.name, []).append(f"output {at}{f', written in place into {into}' if into else ''}")
    return roles


def _graph(stage: Stage, layouts: Layouts, script: Mapping[int, str]) -> dict[str, Any]:
    fusion, picture = stage.fusion, picture_of(stage.fusion)
    if len(picture.boxes) > MOST_BOXES:
        message = f"fusion {stage.number} has {len(picture.boxes):,} ops, and a page shows at most {MOST_BOXES:,}"
        raise FuseirError("too-large", f"{message}. Pick a part with --fusion N or --segment N", fusion.line)
    geometry, roles = layouts.of(picture), _roles(fusion)
    changes = stage.difference.changes if stage.difference else ()
    changed = {change.after.name: change.kind for change in changes if change.after and change.subject != "output"}
    by_name = {value.name: at for at, box in enumerate(picture.boxes) for value in box.values}
    by_line = {box.op.line: at for at, box in enumerate(picture.boxes) if box.op and box.op.line}

    def described(box: Box, rectangle: Sequence[float]) -> dict[str, Any]:
        return {
            "at": rectangle,
            "label": box.label,
            "values": [_value(value, fusion, roles) for value in box.values],
            "op": box.op and brief_op(box.op),
            "source": box.op and clipped(_statement(box.op, fusion, script), _LONGEST_STATEMENT),
            "line": box.op.line if box.op else fusion.line,
            "segments": box.segments,
            "output": box.is_output,
            "change": changed.get(box.values[0].name),
        }

    def placed(found: Diagnostic) -> dict[str, Any]:
        boxes = [by_name[name] for name in found.values if name in by_name]
        if not boxes and found.line in by_line:
            boxes = [by_line[found.line]]
        return {**found.to_json(), "boxes": boxes}

    return {
        "title": _title(stage),
        "size": geometry.size,
        "boxes": list(map(described, picture.boxes, geometry.boxes)),
        "arrows": [[*arrow, geometry.routes.get(arrow[:2])] for arrow in picture.arrows],
        "groups": [
            {"title": title, "at": geometry.groups.get(at), "colour": SEGMENT_COLOURS[at % len(SEGMENT_COLOURS)]}
            for at, title in enumerate(picture.groups)
        ],
        "findings": list(map(placed, stage.findings)),
    }


def _title(stage: Stage) -> str:
    notes = [f"{stage.repeats:,} times"] if stage.repeats > 1 else []
    if stage.difference is not None:
        notes.append("same ops" if stage.difference.same else "changed")
    return f"{stage.number}: {stage.fusion.stage}{''.join(f' ({note})' for note in notes)}"


def _escaped(data: Any) -> Any:
    """Spell out the control characters in all strings, since some reorder the text around them."""
    if isinstance(data, str):
        return plain(data)
    if isinstance(data, dict):
        return {key: _escaped(value) for key, value in data.items()}
    return [_escaped(item) for item in data] if isinstance(data, list | tuple) else data


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def to_page(stages: Sequence[Stage], source: str, script: Mapping[int, str] | None = None) -> str:
    """Write the page, which opens at the first segmented stage. `script` holds a script's lines by number."""
    layouts = Layouts()
    data = {
        "source": source,
        "first": next((at for at, stage in enumerate(stages) if stage.fusion.segments), 0),
        "stages": [_graph(stage, layouts, script or {}) for stage in stages],
    }
    assets = files("fuseir.report") / "assets"
    page, style, code = ((assets / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js"))
    parts = {
        "policy": f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(code)}",
        "style": style,
        "code": code,
        # Only a `<` can end a script element, or start a comment in one.
        "data": json.dumps(_escaped(data), separators=(",", ":")).replace("<", "\\u003c"),
    }
    return page.format_map(parts)
