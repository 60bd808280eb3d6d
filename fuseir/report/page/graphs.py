"""A fusion's boxes and arrows as the page's data, each box with what a reader may ask of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.ir import Expr, Fusion, Op, Scalar, Tensor
from fuseir.ir.graph import is_printed
from fuseir.ops.brief import brief, brief_op, brief_type, op_name
from fuseir.ops.printer import Printer
from fuseir.report.dot import SEGMENT_COLOURS, Box, picture_of
from fuseir.report.layout import Layouts
from fuseir.words import clipped
from fuseir.workflows.view import Stage

MOST_BOXES = 20_000
_LONGEST_STATEMENT = 2_000
_KINDS = {"i": "iteration", "b": "broadcast", "r": "reduction", "?": "symbolic"}


def _statement(op: Op, fusion: Fusion) -> str:
    """The statement as nvFuser prints it."""
    values: list[Any] = [*op.outputs, *op.operands]
    values += [axis.size for value in values if isinstance(value, Tensor) for axis in value.axes]
    if any(isinstance(value, Expr) and value.size > _LONGEST_STATEMENT for value in values):
        return ""
    try:
        return Printer(fusion.style).op(op)
    except (AttributeError, IndexError, KeyError, TypeError):
        return ""  # Edited JSON, on which the checker reports.


def _flags(contiguity: Sequence[bool | None] | None) -> str:
    return " ".join({True: "t", False: "f", None: "n"}[flag] for flag in contiguity or ())


def _value(value: Tensor | Scalar, stage: Stage, roles: Sequence[str], order: Any) -> dict[str, Any]:
    facts, axes = list(roles), []
    if isinstance(value, Tensor):
        axes = [[brief(axis), _KINDS.get(axis.kind, axis.kind), brief(axis.size)] for axis in value.axes]
        block, layout = (stage.fusion.domains or stage.layouts).get(value.name), stage.fusion.layouts.get(value.name)
        origin = ", from another stage" if stage.layouts else ""
        shown = {
            "root domain": block and block.root,
            "logical domain": value.logical,
            f"allocation domain{origin}": block and block.allocation,
            "allocation order, as stride_order": (layout and layout.stride_order) or order,
            "contiguity": _flags((block and block.contiguity) or (layout and layout.contiguity) or None),
            "placement": value.suffix.strip(),
        }
        facts += [f"{what}: {brief(fact)}" for what, fact in shown.items() if fact]
    return {"name": value.name, "type": brief_type(value, 80), "axes": axes, "facts": facts}


def _roles(fusion: Fusion) -> dict[str, list[str]]:
    roles = {value.name: [f"input {at}"] for at, value in enumerate(fusion.inputs)}
    for at, (value, into, _) in enumerate(fusion.outputs):
        roles.setdefault(value.name, []).append(f"output {at}{f', written in place into {into}' if into else ''}")
    return roles


def _kinds(box: Box) -> list[str]:
    """The words for which a search puts a box first."""
    names = [op_name(box.op), box.op.spelling] if box.op else ["input"]
    return [name.lower() for name in (*names, box.is_output and "output") if name]


def graph_of(stage: Stage, layouts: Layouts, script: Mapping[int, str]) -> dict[str, Any]:
    fusion, picture = stage.fusion, picture_of(stage.fusion)
    if len(picture.boxes) > MOST_BOXES:
        which = "the fusion" if stage.number is None else f"fusion {stage.number}"
        message = f"{which} has {len(picture.boxes):,} ops, and a page shows at most {MOST_BOXES:,}"
        raise FuseirError("too-large", f"{message}. Pick a part with --fusion N or --segment N", fusion.line)
    geometry, roles = layouts.of(picture), _roles(fusion)
    orders = {output.value.name: output.stride_order for output in fusion.outputs}

    def described(box: Box, rectangle: Sequence[float]) -> dict[str, Any]:
        op = box.op
        line = op.line if op else fusion.input_lines.get(box.values[0].name)
        texts = script.get(line or 0, "").strip(), _statement(op, fusion) if op and is_printed(fusion) else ""
        own = op.args.get("stride_order") if op else None
        return {
            "at": rectangle,
            "label": box.label,
            "values": [_value(x, stage, roles.get(x.name, ()), own or orders.get(x.name)) for x in box.values],
            "op": op and brief_op(op),
            "kinds": _kinds(box),
            "source": [clipped(text, _LONGEST_STATEMENT) for text in texts if text],
            "line": line,
            "segments": box.segments,
            "output": box.is_output,
        }

    return {
        "size": geometry.size,
        "boxes": list(map(described, picture.boxes, geometry.boxes)),
        "arrows": [[*arrow, geometry.routes.get(arrow[:2])] for arrow in picture.arrows],
        "groups": [
            {"title": title, "at": geometry.groups.get(at), "colour": SEGMENT_COLOURS[at % len(SEGMENT_COLOURS)]}
            for at, title in enumerate(picture.groups)
        ],
    }
