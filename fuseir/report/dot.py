"""A fusion as boxes and arrows, and as Graphviz's DOT."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fuseir.ir import Const, Fusion, Op, Scalar, Tensor
from fuseir.ir.graph import in_order
from fuseir.ops.brief import brief, brief_type, op_name
from fuseir.report.terminal import plain
from fuseir.words import clipped

SEGMENT_COLOURS = ("#2563eb", "#b45309", "#047857", "#9333ea", "#db2777", "#0e7490", "#4d7c0f", "#4f46e5")
_LABEL_LENGTH = 44


class Box(NamedTuple):
    """An input, or an op with its outputs."""

    values: tuple[Tensor | Scalar, ...]
    op: Op | None
    segments: tuple[int, ...]
    """The segments that compute it. It is drawn in the first."""
    is_output: bool

    @property
    def label(self) -> tuple[str, str]:
        names = ", ".join(value.name for value in self.values)
        title = f"{names} = {_action(self.op)}" if self.op else f"{names} input"
        return clipped(plain(title), _LABEL_LENGTH), clipped(plain(brief_type(self.values[0], 14)), _LABEL_LENGTH)


class Arrow(NamedTuple):
    tail: int
    head: int
    role: str
    """`tensor`, `scalar`, or `update` from an output to the input that it overwrites."""


class Picture(NamedTuple):
    boxes: list[Box]
    """Producers first."""
    arrows: list[Arrow]
    groups: list[str]
    """The title of each segment."""


def _action(op: Op) -> str:
    detail = [op.args["op"]] if "op" in op.args else [arg for arg in op.args.values() if isinstance(arg, Const)]
    return f"{op_name(op)} {brief(detail[0])}{'?' if op.assumed else ''}" if len(detail) == 1 else op_name(op)


def picture_of(fusion: Fusion) -> Picture:
    """Turn a fusion into boxes and arrows, less the scalar statements on sizes, which would bury the dataflow."""
    outputs = {output.value.name for output in fusion.outputs}
    homes = defaultdict(list)
    for at, segment in enumerate(fusion.segments):
        for name in segment.ops:
            homes[name].append(at)
    boxes = [Box((value,), None, (), value.name in outputs) for value in fusion.inputs]
    scalars = {value.name for value in fusion.inputs if isinstance(value, Scalar)}
    ordered, cyclic = in_order(fusion.ops)
    for op in ordered + cyclic:
        is_output = any(value.name in outputs for value in op.outputs)
        if isinstance(op.out, Scalar):
            if not is_output and scalars.isdisjoint(op.uses):
                continue
            scalars.add(op.out.name)
        boxes.append(Box(op.outputs, op, tuple(homes.get(op.out.name, ())), is_output))
    place = {value.name: at for at, box in enumerate(boxes) for value in box.values}
    arrows = [
        Arrow(place[name], at, "scalar" if name in scalars else "tensor")
        for at, box in enumerate(boxes)
        if box.op
        for name in box.op.uses
        if name in place
    ]
    arrows += [
        Arrow(place[value.name], place[into], "update")
        for value, into, _ in fusion.outputs
        if into is not None and into in place and value.name in place
    ]
    groups = [f"segment {at}: {segment.scheduler or 'no scheduler'}" for at, segment in enumerate(fusion.segments)]
    hosts = {box.segments[0] for box in boxes if box.segments}
    for guest, host in {guest: box.segments[0] for box in boxes for guest in box.segments[1:]}.items():
        groups[host] += "" if guest in hosts else f" (also {guest})"
    return Picture(boxes, list(dict.fromkeys(arrows)), [clipped(plain(title), _LABEL_LENGTH) for title in groups])


def digraph(
    settings: Iterable[str],
    picture: Picture,
    box_attributes: Sequence[str],
    group_attributes: Sequence[str],
    arrow_attributes: Mapping[Arrow, str],
) -> str:
    """Write DOT in which box n is the node `n<n>`, and segment n is `cluster_<n>` if there are group attributes."""
    members = defaultdict(list)
    for at, box in enumerate(picture.boxes):
        members[box.segments[0] if box.segments and group_attributes else None].append(f"n{at} [{box_attributes[at]}];")
    lines = [*settings, *members[None]]
    for at, attributes in enumerate(group_attributes):
        if members[at]:
            lines += [f"subgraph cluster_{at} {{", f"  graph [{attributes}];", *(f"  {m}" for m in members[at]), "}"]
    lines += [f"n{tail} -> n{head}{f' [{how}]' if how else ''};" for (tail, head, _), how in arrow_attributes.items()]
    return "digraph fusion {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _quoted(*lines: str) -> str:
    """Quote lines as a DOT label, in which Graphviz would read backslashes and HTML entities."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(line.replace("\n", " ") for line in escaped) + '"'


def to_dot(fusion: Fusion) -> str:
    picture = picture_of(fusion)
    settings = [
        f'graph [label={_quoted(plain(fusion.stage))}, labelloc=t, fontname="monospace", newrank=true];',
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname="monospace", fontsize=11];',
    ]
    boxes = []
    for box in picture.boxes:
        fill, border = "" if box.op else ', fillcolor="#e2e8f0"', ", peripheries=2" if box.is_output else ""
        boxes.append(f"label={_quoted(*box.label)}{fill}{border}")
    groups = []
    for at, title in enumerate(picture.groups):
        colour = SEGMENT_COLOURS[at % len(SEGMENT_COLOURS)]
        groups.append(f'label={_quoted(title)}, style="rounded,filled", color="{colour}", fillcolor="{colour}22"')
    styles = {"tensor": "", "scalar": "style=dotted", "update": 'style=dashed, constraint=false, xlabel="in place"'}
    return digraph(settings, picture, boxes, groups, {arrow: styles[arrow.role] for arrow in picture.arrows})
