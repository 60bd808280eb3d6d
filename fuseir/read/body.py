"""Reads one printed body, or a few bare statements, into a fusion."""

import re

from fuseir.diagnostics import Diagnostic, error, note, warning
from fuseir.ir import Domains, Fusion, Output, Style, Tensor
from fuseir.ir.graph import defined, tensors
from fuseir.ops.scaled import with_global_scales
from fuseir.read.blocks import Block
from fuseir.read.pass_domains import PassDomains
from fuseir.read.recovery import with_hidden_operands, with_inputs_and_outputs
from fuseir.read.statements import ELISION, Lines, StatementReader, skipped_line
from fuseir.read.transforms import layout_from, read_domains

_FIRST_TENSOR = re.compile(r"T\d+_[a-z]+(_?)[\w:<>*]*\[( ?)")
_SCHEDULING_MARKS = (" ca_pos(", "iblockIdx.", "ithreadIdx.", "rthreadIdx.")
_HEADER = re.compile(r"^(Inputs:|Outputs:|%kernel(?:_math)? ?\{?|TransformPrinter ?:)$", re.M)
_SECTIONS = {"I": "inputs", "O": "outputs", "%": "statements", "T": "transforms"}
_UNREAD = ("unread-statement", "foreign-line")
_NOT_DEFINED = "it is not an input and no statement defines it"


def _sections(block: Block) -> dict[str, Lines]:
    """Split a block at its headers. Lines before the first header are statements."""
    lines = block.lines()
    sections: dict[str, Lines] = {}
    key, start, row, offset = "statements", 0, 0, 0
    for header in _HEADER.finditer(block.text):
        row += block.text.count("\n", offset, header.start())
        offset = header.start()
        if row > start or key in sections:
            sections.setdefault(key, []).extend(lines[start:row])
        key, start = _SECTIONS[header[1][0]], row + 1
        sections.setdefault(key, [])
    sections.setdefault(key, []).extend(lines[start:])
    return sections


def style_of(text: str) -> Style:
    """How the text spells tensors, judged by its first."""
    found = _FIRST_TENSOR.search(text)
    return Style(bool(found[1]), bool(found[2])) if found else Style()


def read_body(block: Block, earlier: Fusion | None, apart: PassDomains | None = None) -> Fusion:
    """Make a fusion of a block. `earlier` is the one before it in the log, which may list what this one does not.

    `apart` is what the pass printed of it by itself.
    """
    sections = _sections(block)
    diagnostics = [*block.diagnostics, *(skipped_line(line, number) for number, line in block.skipped)]
    domains = read_domains(sections.get("transforms", []), diagnostics)
    if apart:
        domains = domains or dict(apart.domains)
        diagnostics += apart.diagnostics
    reader = StatementReader(domains)
    taken = reader.read_list(sections.get("inputs", []), reader.diagnostics)
    inputs = tuple(value for _, value in taken)
    listed = reader.read_list(sections.get("outputs", []), reader.diagnostics)
    reader.read(sections.get("statements", []))
    diagnostics += reader.diagnostics
    is_scheduled = block.stage == "math" and any(mark in block.text for mark in _SCHEDULING_MARKS)
    stage, style = "scheduled" if is_scheduled else block.stage, style_of(block.text)
    outputs = tuple(Output(value) for _, value in listed)
    fusion = Fusion(inputs, outputs, tuple(reader.ops), stage, block.numbers[0], domains=domains, style=style)
    fusion = fusion._replace(input_lines={value.name: number for number, value in taken})
    if unlisted := {"inputs", "outputs"} - sections.keys():
        fusion = with_inputs_and_outputs(fusion, unlisted, earlier, diagnostics)
    missing = undefined_values(fusion, reader, {value.name: number for number, value in listed})
    if not block.closed and "transforms" not in sections:
        diagnostics.insert(0, _unclosed(block, sections, reader, missing))
        missing = [] if diagnostics[0].severity == "error" else missing
    elif not block.closed:
        diagnostics += _missing_domains(fusion, block.numbers[-1])
    if not fusion.ops and not fusion.outputs and (unread := [found for found in diagnostics if found.code in _UNREAD]):
        message = f"no line of the dump that starts on line {fusion.line} could be read: {unread[0].message}"
        diagnostics.insert(0, error("unread-statement", message, unread[0].line))
    return completed(fusion, diagnostics + with_elisions_blamed(block, missing) + _sign_of_a_segment(fusion))


def _missing_domains(fusion: Fusion, end: int) -> list[Diagnostic]:
    for tensor in tensors(fusion):
        if tensor.axes and fusion.domains.get(tensor.name, Domains()).loop is None:
            message = f"the dump ends before the domains of {tensor.name}, so layouts and permutations may be missing"
            return [warning("unclosed", message, end)]
    return []


def with_elisions_blamed(block: Block, missing: list[Diagnostic]) -> list[Diagnostic]:
    """What is undefined is no fault of the fusion's, if the text says that lines were left out."""
    gap = next((number for number, line in block.skipped if ELISION.match(line)), None)
    if gap is None or not missing:
        return missing
    return [error("cut-off", f"lines were left out here, and nothing else defines {missing[0].values[0]}", gap)]


def _sign_of_a_segment(fusion: Fusion) -> list[Diagnostic]:
    """Note that a body is one segment. Nothing says so, but an input may show that an op made it."""
    if fusion.stage != "math":
        return []
    for value in fusion.input_tensors:
        flagged = [axis.number for axis in value.axes if axis.rf]
        # The root axes of its maker have lower numbers, and are printed nowhere.
        if value.name != "T0" and (
            any(axis.kind == "r" for axis in value.axes) or (flagged and _skips_axes(fusion, flagged[-1]))
        ):
            message = f"this is one segment of a larger fusion: an op that is not shown made its input {value.name}"
            return [note("one-segment", message, fusion.line, value.name)]
    return []


def _skips_axes(fusion: Fusion, below: int) -> bool:
    return len({axis.number for tensor in tensors(fusion) for axis in tensor.axes if axis.number < below}) < below


def _unclosed(
    block: Block, sections: dict[str, Lines], reader: StatementReader, missing: list[Diagnostic]
) -> Diagnostic:
    """Judge a body that has no closing brace: is it cut off, or whole all the same?"""
    end = block.numbers[-1]
    lost = [found.values[0] for found in missing if found.code == "undefined-output"]
    unread = [found.line or 0 for found in reader.diagnostics if found.code == "unread-statement"]
    ends_unread = max(unread, default=0) > (reader.ops[-1].line or 0) if reader.ops else bool(reader.last)
    if "statements" not in sections or lost or ends_unread or (reader.last and not reader.last.endswith((";", ")"))):
        why = f"the output {lost[0]} is defined" if lost and "statements" in sections else "its statements are complete"
        message = f"the dump that starts on line {block.numbers[0]} is cut off: it ends before {why}"
        return error("cut-off", message, end)
    if "outputs" in sections:
        return note("unclosed", "the closing brace is missing, but every output is defined", end)
    return warning("unclosed", "nothing marks the end of these statements, so some may be missing", end)


def undefined_values(fusion: Fusion, reader: StatementReader, output_lines: dict[str, int]) -> list[Diagnostic]:
    """An error for each tensor that is used or listed as an output, but that nothing defines."""
    missing = reader.values.by_name.keys() - {value.name for value in defined(fusion)}
    if not missing:
        return []
    unread = {name: found for found in reader.diagnostics if found.code == "unread-statement" for name in found.values}
    places = [(op.line, value.name, "undefined-value", "is used") for op in fusion.ops for value in op.tensors]
    places += [(line, name, "undefined-output", "is listed as an output") for name, line in output_lines.items()]
    errors = []
    for line, name, code, role in places:
        if name in missing:
            missing.remove(name)
            why = f"fuseir {unread[name].message}" if name in unread else _NOT_DEFINED
            errors.append(error(code, f"{name} {role}, but {why}", unread[name].line if name in unread else line, name))
    return errors


def completed(fusion: Fusion, diagnostics: list[Diagnostic]) -> Fusion:
    """Add what only the whole body shows: the layouts of its inputs, and the operands that are not printed."""
    layouts = {}
    for value in fusion.inputs:
        if isinstance(value, Tensor) and (layout := layout_from(value, fusion.domains.get(value.name))):
            layouts[value.name] = layout
    return with_global_scales(with_hidden_operands(fusion))._replace(layouts=layouts, diagnostics=tuple(diagnostics))
