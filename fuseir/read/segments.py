"""Reads the groups and edges of a segmented dump."""

import re

from fuseir.diagnostics import Diagnostic, error, note, warning
from fuseir.ir import Edge, Fusion, Op, Output, Scalar, Segment, Tensor
from fuseir.ir.graph import in_order, producers, pruned, with_dead_ends_returned
from fuseir.read.blocks import Block
from fuseir.read.body import completed, style_of, undefined_values, with_elisions_blamed
from fuseir.read.recovery import with_inputs_and_outputs
from fuseir.read.statements import Lines, StatementReader, skipped_line
from fuseir.words import count, in_prose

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
        self.after: Lines = []


def _groups(block: Block) -> tuple[list[str], list[_Group]]:
    """Split a block into the lines before its first group, and its groups."""
    lines = [(number, line) for number, line in block.lines() if line]
    head: list[str] = []
    groups: list[_Group] = []
    part = "body"
    for (number, line), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=True):
        if line[:2] == "g{" and (opening := _GROUP.fullmatch(line)):
            groups.append(_Group(opening[1], number, len(groups)))
            part = "body"
        elif not groups:
            head.append(line)
        elif line in ("inputs:", "outputs:"):
            part = line
        elif line.startswith("group id:") and line[9:].strip().isdecimal():
            groups[-1].id = int(line[9:27])
        elif line == "}" or line.startswith("} //"):
            groups[-1].closed = True
        elif groups[-1].closed:
            groups[-1].after.append((number, line))
        else:
            # Blank lines end the lists, but a paste may have lost them.
            if part != "body" and (
                " = " in line or line.endswith("(Avg),") or following.startswith("=") or _is_result(line)
            ):
                part = "body"
            groups[-1].parts[part].append((number, line))
    return head, groups


def _is_result(line: str) -> bool:
    """Whether a line begins a statement with several results."""
    return line.endswith("],") or line.startswith(("(T", "Grouped"))


def _values(reader: StatementReader, lines: Lines, diagnostics: list[Diagnostic]) -> tuple[Tensor | Scalar, ...]:
    return tuple(value for _, value in reader.read_list(lines, diagnostics))


def _ids(text: str) -> frozenset[str]:
    return frozenset(text.replace(",", " ").split())


def _edges(head: list[str], ids: list[frozenset[str]], segments: list[Segment]) -> tuple[Edge, ...]:
    """The printed edges. If the text has lost some, or the ids of its statements, those that the segments show."""
    makers = {(own, value.name): at for at, own in enumerate(ids) for value in segments[at].outputs}
    takers = [(at, value.name) for at, segment in enumerate(segments) for value in segment.inputs]
    # Two groups may hold the same statements, and then the value tells them apart.
    users = {(ids[at], name): at for at, name in takers}
    printed = [((_ids(a), name), (_ids(b), name)) for a, b, name in _EDGE.findall("\n".join(head))]
    is_whole = "edges:" in head and len(printed) == sum(line.startswith("e{") for line in head) and all(ids)
    if is_whole:
        positions = {own: at for at, own in enumerate(ids)}
        ends = ((makers.get(a, positions.get(a[0])), users.get(b, positions.get(b[0])), a[1]) for a, b in printed)
        return tuple(Edge(a, b, name) for a, b, name in ends if a is not None and b is not None)
    by_name = {name: at for (_, name), at in makers.items()}
    return tuple(Edge(by_name[name], at, name) for at, name in takers if by_name.get(name, at) != at)


def _divides(complete: Fusion, ops: list[Op]) -> bool:
    """Whether these statements are those of `complete`. If lines were lost, it may be another fusion."""
    made_by = producers(complete.ops)
    if any(found.code in ("cut-off", "garbled", "unread-statement") for found in complete.diagnostics):
        return True
    pairs = ((op, made_by.get(op.out.name)) for op in ops if isinstance(op.out, Tensor))
    return all(own and (own.kind, own.out.axes) == (op.kind, op.out.axes) for op, own in pairs)


def read_segments(block: Block, complete: Fusion | None) -> Fusion:
    """Attach the segments to the complete fusion printed before them, or build a fusion from them alone."""
    head, groups = _groups(block)
    reader = StatementReader({})
    segments: list[Segment] = []
    ids: list[frozenset[str]] = []
    skipped = sorted([*block.skipped, *(line for group in groups for line in group.after)])
    diagnostics = [*block.diagnostics, *(skipped_line(line, number) for number, line in skipped)]
    for group in groups:
        inputs, outputs = (_values(reader, group.parts[part], diagnostics) for part in ("inputs:", "outputs:"))
        start = len(reader.ops)
        reader.read(group.parts["body"])
        # A group may print a scalar statement twice.
        names = tuple(dict.fromkeys(op.out.name for op in reader.ops[start:]))
        ids.append(frozenset(found[1] for _, line in group.parts["body"] if (found := _STATEMENT_ID.fullmatch(line))))
        segments.append(Segment(group.id, group.scheduler, inputs, outputs, names, group.line))
    diagnostics += [*reader.diagnostics, *_cut_off(block, head, groups, reader)]
    if complete is not None and not _divides(complete, reader.ops):
        message = f"these segments are not those of the fusion on line {complete.line}, so they were read on their own"
        diagnostics.append(warning("cut-off", message, block.numbers[0]))
        complete = None
    if complete is None:
        complete = _from_segments(block, segments, reader, diagnostics)
        listed = {x.name: line for group in groups[::-1] for line, x in reader.read_list(group.parts["inputs:"], [])}
        complete = complete._replace(input_lines={x.name: listed[x.name] for x in complete.inputs if x.name in listed})
    else:
        repeated = {found.message for found in complete.diagnostics}
        new = [found for found in diagnostics if found.message not in repeated]
        complete = complete._replace(diagnostics=(*complete.diagnostics, *new))
    return complete._replace(stage="segmented", segments=tuple(segments), edges=_edges(head, ids, segments))


def _cut_off(block: Block, head: list[str], groups: list[_Group], reader: StatementReader) -> list[Diagnostic]:
    """An error if the text ends before its last group is whole."""
    if block.closed:
        return []
    listed = head[: head.index("edges:")] if "edges:" in head else head
    expected = sum(bool(_LISTED_GROUP.fullmatch(line)) for line in listed)
    if groups and len(groups) >= expected:
        last = groups[-1]
        known = producers(reader.ops).keys() | {value.name for value in _values(reader, last.parts["inputs:"], [])}
        outputs = _values(reader, last.parts["outputs:"], [])
        has_outputs = outputs and all(value.name in known for value in outputs)
        if last.closed or (has_outputs and reader.last.endswith((";", ")"))):
            return []
    whole = sum(group.closed for group in groups)
    message = f"the segments that start on line {block.numbers[0]} are cut off after {count(whole, 'whole group')}"
    return [error("cut-off", message, block.numbers[-1])]


def _with_forwarded_inputs(
    listed: tuple[Tensor | Scalar, ...], ops: list[Op], diagnostics: list[Diagnostic]
) -> tuple[Tensor | Scalar, ...]:
    """Each segment does the unary ops on a fusion's input again. Some releases list the input, and omit those ops."""
    used = {tensor.name: tensor for op in ops for tensor in op.tensors}
    known = producers(ops).keys() | {value.name for value in listed}
    results = [tensor for name, tensor in used.items() if name not in known]
    unused = [value for value in listed if isinstance(value, Tensor) and value.name not in used]
    if not results or len(results) != len(unused) or any(found.severity != "note" for found in diagnostics):
        return listed
    taken, left = (in_prose([value.name for value in values]) for values in (results, unused))
    message = f"the segment does not print the ops on {left}; took {taken}, which it uses, as input instead"
    diagnostics.append(warning("inferred-boundary", message, ops[0].line))
    return (*(value for value in listed if value not in unused), *results)


def _from_segments(
    block: Block, segments: list[Segment], reader: StatementReader, diagnostics: list[Diagnostic]
) -> Fusion:
    """Put the complete fusion together from its segments."""
    # Segments repeat the scalar statements that they share.
    unique = {op._replace(line=None): op for op in reversed(reader.ops)}
    ordered, stuck = in_order(list(reversed(unique.values())))
    ops = ordered + stuck
    made = producers(ops)
    taken = {value.name: value for segment in segments for value in segment.inputs}
    given = {value.name: value for segment in segments for value in segment.outputs}
    inputs = tuple(value for name, value in taken.items() if name not in made)
    inputs = _with_forwarded_inputs(inputs, ops, diagnostics) if len(segments) == 1 else inputs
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
        missing = undefined_values(fusion, reader, dict.fromkeys(given, block.numbers[0]))
        diagnostics += with_elisions_blamed(block, missing)
    fusion = completed(fusion, diagnostics)
    # A group also prints scalars that nothing uses. A tensor that leads to no output stays, for the checks to name.
    return fusion._replace(ops=pruned(with_dead_ends_returned(fusion)).ops)
