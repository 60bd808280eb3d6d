"""Reads one printed body, or a few bare statements, into a fusion."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fuseir.diagnostics import Diagnostic, error, note, warning
from fuseir.ir import Fusion, Output, Scalar, Style, Tensor
from fuseir.ir.dtypes import UNKNOWN
from fuseir.read import recovery
from fuseir.read.scan import Block
from fuseir.read.statements import StatementReader
from fuseir.read.tokens import Unreadable
from fuseir.read.transforms import layout_from, read_domains

_FIRST_TENSOR = re.compile(r"T\d+_[a-z]+(_?)[\w:<>*]*\[( ?)")
_SCHEDULING_MARKS = (" ca_pos(", "iblockIdx.", "ithreadIdx.", "rthreadIdx.")
_HEADER = re.compile(r"^(Inputs:|Outputs:|%kernel(?:_math)? ?\{?|TransformPrinter ?:)$", re.M)


def _sections(block: Block) -> dict[str, list[tuple[int, str]]]:
    """The lines under each header, by the header's first letter. Statements are under `%`."""
    lines = list(zip(block.numbers, block.text.split("\n"), strict=True))
    sections: dict[str, list[tuple[int, str]]] = {}
    key, start, row, offset = "%", 0, 0, 0
    for header in _HEADER.finditer(block.text):
        row += block.text.count("\n", offset, header.start())
        offset = header.start()
        if row > start or key in sections:
            sections.setdefault(key, []).extend(lines[start:row])
        key, start = header[1][0], row + 1
        sections.setdefault(key, [])
    sections.setdefault(key, []).extend(lines[start:])
    return sections


def style_of(text: str) -> Style:
    found = _FIRST_TENSOR.search(text)
    return Style(bool(found[1]), bool(found[2])) if found else Style()


def _listed(reader: StatementReader, lines: Sequence[tuple[int, str]]) -> list[tuple[int, Tensor | Scalar]]:
    values = []
    for number, line in lines:
        try:
            if line and (value := reader.listed(line)) is not None:
                values.append((number, value))
        except Unreadable as why:
            reader.diagnostics.append(error("unread-statement", f"cannot read an input or output: {why}", number))
    return values


def read_body(block: Block, earlier: Fusion | None) -> Fusion:
    """`earlier` is the fusion before it in the log, which may list what an old full dump does not."""
    sections = _sections(block)
    diagnostics = list(block.diagnostics)
    domains = read_domains(sections["T"], diagnostics) if "T" in sections else {}
    reader = StatementReader(domains)
    inputs = tuple(value for _, value in _listed(reader, sections.get("I", ())))
    outputs = _listed(reader, sections.get("O", ()))
    reader.read(sections.get("%", ()))
    fusion = Fusion(
        inputs,
        tuple(Output(value) for _, value in outputs),
        tuple(reader.ops),
        block.stage,
        block.numbers[0],
        domains=domains,
        style=style_of(block.text),
    )
    diagnostics += reader.diagnostics
    if "I" not in sections or "O" not in sections:
        fusion = with_boundary(fusion, "I" in sections, "O" in sections, earlier, diagnostics)
    missing = undefined(fusion, reader, {value.name: number for number, value in outputs})
    if not block.closed and "T" not in sections:
        diagnostics = _unclosed(block, sections, reader, missing) + diagnostics
        missing = [] if diagnostics[0].severity == "error" else missing
    if block.stage == "math" and any(mark in block.text for mark in _SCHEDULING_MARKS):
        fusion = fusion._replace(stage="scheduled")
    return finished(fusion, diagnostics + missing)


def _unclosed(
    block: Block, sections: dict[str, list[tuple[int, str]]], reader: StatementReader, missing: list[Diagnostic]
) -> list[Diagnostic]:
    end = block.numbers[-1]
    lost = [found for found in missing if found.code == "undefined-output"]
    last_unread = (
        any(
            found.code == "unread-statement" and (found.line or 0) > (reader.ops[-1].line or 0)
            for found in reader.diagnostics
        )
        if reader.ops
        else bool(reader.last)
    )
    if "%" not in sections or lost or last_unread or (reader.last and not reader.last.endswith((";", ")"))):
        why = (
            f"before the output {lost[0].values[0]} is defined"
            if lost and "%" in sections
            else "before its statements are complete"
        )
        if block.interrupted:
            why += ", and another begins. If threads printed at once, set NVFUSER_DISABLE=parallel_compile"
        return [error("cut-off", f"the dump that starts on line {block.numbers[0]} is cut off: it ends {why}", end)]
    if "O" in sections:
        return [note("unclosed", "the closing brace is missing, but every output is defined", end)]
    return [warning("unclosed", "nothing marks the end of these statements, so some may be missing", end)]


def with_boundary(
    fusion: Fusion, has_inputs: bool, has_outputs: bool, earlier: Fusion | None, said: list[Diagnostic]
) -> Fusion:
    inputs = fusion.inputs if has_inputs else recovery.inferred_inputs(fusion.ops)
    outputs = fusion.outputs if has_outputs else recovery.inferred_outputs(fusion.ops)
    # Concretization keeps the inputs, though it may rename the outputs.
    if not has_inputs and earlier and (earlier.stage, fusion.stage) == ("before-concretization", "concretized"):
        used = {value.name: value for value in inputs if isinstance(value, Tensor)}
        inputs, has_inputs = tuple(used.get(value.name, value) for value in earlier.inputs), True
        made = {value.name: value for op in fusion.ops for value in op.outputs} | {
            value.name: value for value in inputs
        }
        if all(output.value.name in made for output in earlier.outputs):
            outputs, has_outputs = tuple(Output(made[output.value.name]) for output in earlier.outputs), True
        known = {value.name: value.dtype for value in earlier.inputs}
    else:
        known, guesses = recovery.guessed_dtypes(fusion.ops, inputs)
        said += guesses
    fusion = fusion._replace(inputs=inputs, outputs=outputs)
    if any(value.dtype == UNKNOWN for value in inputs):
        fusion = recovery.with_dtypes(fusion, known)
    lists = {
        "inputs": [] if has_inputs else inputs,
        "outputs": [] if has_outputs else [output.value for output in outputs],
    }
    for what, values in lists.items():
        if values:
            names = ", ".join(value.name for value in values[:12]) + (", ..." if len(values) > 12 else "")
            say = warning if len(values) > 1 else note
            said.append(
                say("inferred-boundary", f"the text does not list its {what}; took them to be {names}", fusion.line)
            )
    return fusion


def undefined(fusion: Fusion, reader: StatementReader, output_lines: dict[str, int]) -> list[Diagnostic]:
    made = {value.name for op in fusion.ops for value in op.outputs} | {value.name for value in fusion.inputs}
    missing = reader.values.by_name.keys() - made
    if not missing:
        return []
    unread = {
        found.values[0]: found for found in reader.diagnostics if found.code == "unread-statement" and found.values
    }
    places = [(op.line, value.name, "undefined-value") for op in fusion.ops for value in op.tensors]
    places += [(line, name, "undefined-output") for name, line in output_lines.items()]
    found = []
    for line, name, code in places:
        if name in missing:
            missing.remove(name)
            role = "is used" if code == "undefined-value" else "is listed as an output"
            if name in unread:
                found.append(error(code, f"{name} {role}, but fuseir {unread[name].message}", unread[name].line, name))
            else:
                found.append(
                    error(code, f"{name} {role}, but it is not an input and no statement defines it", line, name)
                )
    return found


def finished(fusion: Fusion, diagnostics: list[Diagnostic]) -> Fusion:
    layouts = {}
    for value in fusion.inputs if fusion.domains else ():
        if isinstance(value, Tensor) and (layout := layout_from(value, fusion.domains.get(value.name))):
            layouts[value.name] = layout
    return recovery.with_hidden_operands(fusion)._replace(layouts=layouts, diagnostics=tuple(diagnostics))
