"""Reads the groups and edges of a segmented dump."""

import re

from fuseir.diagnostics import Diagnostic, error, note
from fuseir.ir import Edge, Fusion, Op, Output, Scalar, Segment, Tensor
from fuseir.ir.graph import in_order, producers, pruned
from fuseir.read.body import completed, style_of, undefined_values
from fuseir.read.recovery import with_inputs_and_outputs
from fuseir.read.scan import Block
from fuseir.read.statements import Lines, StatementReader
from fuseir.words import count

_GROUP = re.compile(r"g\{(?:\((\S+)\))?")
_LISTED_GROUP = re.compile(r"[\w-]+\{[\d, ]*\}")
_EDGE = re.compile(r"e\{ ?[\w-]+\{([\d, ]*)\}\s*-> ?[\w-]+\{([\d, ]*)\}\s*\((\w+?)(?:_|\))")
_STATEMENT_ID = re.compile(r"\((\d{1,18})\)")


class _Group:
    """The text of one segment, which nvFuser calls a group."""

    def __init__(self, scheduler: str | None, line: int, id: int) -> None:
        self.scheduler, self.line, self.id = scheduler, line, id
        self.parts: dict[str, Lines] = {"inputs:": [], "outputs:": [], "body": []}
        self.closed = False


def _groups(block: Block) -> tuple[list[str], list[_Group]]:
    """Split a block into the lines before its first group, and its groups."""
    lines = block.text.split("\n")
    head: list[str] = []
    groups: list[_Group] = []
    part = "body"
    for number, line, following in zip(block.numbers, lines, [*lines[1:], ""], strict=True):
        if line[:2] == "g{" and (opening := _GROUP.fullmatch(line)):
            groups.append(_Group(opening[1], number, len(groups)))
        elif not groups:
            head.append(line)
        elif line in ("inputs:", "outputs:"):
            part = line
        elif line.startswith("group id:") and line[9:].strip().isdecimal():
            groups[-1].id = int(line[9:27])
        elif line.startswith("}"):
            groups[-1].closed = True
        elif line and not groups[-1].closed:
            # Blank lines end the lists, but a paste may have lost them.
            if part != "body" and (" = " in line or line.endswith(("]", ",")) or following.startswith("=")):
                part = "body"
            groups[-1].parts[part].append((number, line))
    return head, groups


def _values(reader: StatementReader, lines: Lines) -> tuple[Tensor | Scalar, ...]:
    """A group's inputs or outputs. It may list a named constant of the kernel, so unread lines are no error."""
    return tuple(value for _, value in reader.read_list(lines, []))


def _ids(text: str) -> frozenset[str]:
    return frozenset(text.replace(",", " ").split())


def read_segments(block: Block, complete: Fusion | None) -> Fusion:
    """Attach the segments to the complete fusion printed before them, or build a fusion from them alone."""
    head, groups = _groups(block)
    reader = StatementReader({})
    segments: list[Segment] = []
    positions: dict[frozenset[str], int] = {}
    for group in groups:
        inputs, outputs = (_values(reader, group.parts[part]) for part in ("inputs:", "outputs:"))
        start = len(reader.ops)
        reader.read(group.parts["body"])
        names = tuple(op.out.name for op in reader.ops[start:])
        ids = frozenset(found[1] for _, line in group.parts["body"] if (found := _STATEMENT_ID.fullmatch(line)))
        positions[ids] = len(segments)
        segments.append(Segment(group.id, group.scheduler, inputs, outputs, names, group.line))
    edges = tuple(
        Edge(positions[_ids(producer)], positions[_ids(consumer)], value)
        for producer, consumer, value in _EDGE.findall("\n".join(head))
        if _ids(producer) in positions and _ids(consumer) in positions
    )
    diagnostics = [*block.diagnostics, *reader.diagnostics, *_cut_off(block, head, groups, reader)]
    if complete is None:
        complete = _from_segments(block, segments, reader, diagnostics)
    else:
        repeated = {found.message for found in complete.diagnostics}
        new = [found for found in diagnostics if found.message not in repeated]
        complete = complete._replace(diagnostics=(*complete.diagnostics, *new))
    return complete._replace(stage="segmented", segments=tuple(segments), edges=edges)


def _cut_off(block: Block, head: list[str], groups: list[_Group], reader: StatementReader) -> list[Diagnostic]:
    """An error if the text ends before its last group is whole."""
    if block.closed:
        return []
    listed = head[: head.index("edges:")] if "edges:" in head else head
    expected = sum(bool(_LISTED_GROUP.fullmatch(line)) for line in listed)
    if groups and len(groups) >= expected:
        last = groups[-1]
        known = {op.out.name for op in reader.ops} | {value.name for value in _values(reader, last.parts["inputs:"])}
        outputs = _values(reader, last.parts["outputs:"])
        has_outputs = outputs and all(value.name in known for value in outputs)
        if last.closed or (has_outputs and reader.last.endswith((";", ")"))):
            return []
    whole = sum(group.closed for group in groups)
    message = f"the segments that start on line {block.numbers[0]} are cut off after {count(whole, 'whole group')}"
    return [error("cut-off", message, block.numbers[-1])]


def _from_segments(
    block: Block, segments: list[Segment], reader: StatementReader, diagnostics: list[Diagnostic]
) -> Fusion:
    """Put the complete fusion together from its segments."""
    # Segments repeat the scalar statements that they share.
    unique: dict[str, Op] = {op.out.name: op for op in reversed(reader.ops)}
    ops, _ = in_order(list(reversed(unique.values())))
    made = producers(ops)
    taken = {value.name: value for segment in segments for value in segment.inputs}
    given = {value.name: value for segment in segments for value in segment.outputs}
    inputs = tuple(value for name, value in taken.items() if name not in made)
    internal = taken.keys() & made.keys() if len(segments) > 1 else set()
    outputs = tuple(Output(value) for name, value in given.items() if name not in internal)
    fusion = Fusion(inputs, outputs, tuple(ops), line=block.numbers[0], style=style_of(block.text))
    fusion = with_inputs_and_outputs(fusion, set() if given else {"outputs"}, None, diagnostics)
    message = (
        "the complete fusion is not in the text, so it was put together from its segments; inputs and outputs "
        "are in the order of their numbers"
    )
    diagnostics.append(note("from-segments", message, fusion.line))
    if not any(found.severity == "error" for found in diagnostics):
        diagnostics += undefined_values(fusion, reader, dict.fromkeys(given, block.numbers[0]))
    return pruned(completed(fusion, diagnostics))
