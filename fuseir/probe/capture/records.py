"""Makes fusions of what the hook wrote down."""

import cmath
import contextlib
import json
import re
from pathlib import Path
from typing import Any

from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.frontend import METHODS, invoke
from fuseir.frontend.definition import Definition
from fuseir.ir import Const, Fusion, Op, Output, Tensor, dtypes
from fuseir.ir.graph import defined, without_lines
from fuseir.ops.calls import literal
from fuseir.ops.inference import Mismatch
from fuseir.probe.capture.program import SEGMENTS_LOG
from fuseir.read import iter_fusions, read_text
from fuseir.read.context import with_context
from fuseir.read.examples import read_examples, read_number
from fuseir.read.tokens import Unreadable, read_scalar

_INEXACT = re.compile(
    r"(\.define_(?:scalar|constant)\()(.+?)(, dtype=DataType\.(?:Double|Float|Half|BFloat16|Complex\w+)\))"
)


def _with_exact_constants(script: str, constants: list[str]) -> str:
    """Put the recorded constants in place of the 6 digits that the legacy API prints of each."""
    remaining = iter(map(read_number, constants))

    def exact(found: re.Match[str]) -> str:
        try:
            printed = read_number(found[2])
        except ValueError:
            return found[0]  # An input, an infinity or NaN.
        value = next((value for value in remaining if cmath.isclose(value, printed, rel_tol=1e-5)), printed)
        return found[1] + literal(value) + found[3]

    return _INEXACT.sub(exact, script)


def _with_facts(fusion: Fusion, record: dict[str, Any]) -> Fusion:
    """Add what the hook recorded and the printed IR leaves out: fills, layouts and in-place updates."""
    known = {value.name: value for value in defined(fusion)}

    def resolve(op: Op) -> Op:
        if op.kind == "set" and record["stride_order"].get(op.out.name):
            return op.knowing(stride_order=tuple(record["stride_order"][op.out.name]))
        if op.kind == "permute":
            return op._replace(assumed=())  # No pass has renumbered its axes yet.
        text = record["pad"].get(op.out.name) if op.kind == "pad" else None
        if text is None or text in known:
            return op if text is None else op.knowing(fill=known[text])
        try:
            fill: Any = Const(read_number(text), "complex128")
        except ValueError:
            fill = read_scalar(text)
        dtype = op.out.dtype
        return op.knowing(fill=Const(dtypes.coerce(fill.value, dtype), dtype) if isinstance(fill, Const) else fill)

    layouts = {}
    for name, args, keywords in record["tensors"]:
        definition = Definition()
        with contextlib.suppress(Mismatch):
            layouts[name] = definition.layouts[invoke(METHODS["define_tensor"], definition, args, keywords).name]
    outputs = fusion.outputs
    if knows_aliases := len(outputs) == len(record["outputs"]):
        # nvFuser may put a copy or a cast before an in-place update, under another name.
        outputs = tuple(Output(own.value, into) for own, (_, into) in zip(outputs, record["outputs"], strict=True))
    return fusion._replace(
        ops=tuple(map(resolve, fusion.ops)),
        outputs=outputs,
        layouts={name: layout for name, layout in layouts.items() if isinstance(known.get(name), Tensor)},
        knows_aliases=knows_aliases,
    )


def _fusion(record: dict[str, Any], inputs: list[Any]) -> Fusion:
    if record["api"] == "legacy":
        (fusion,) = read_text(_with_exact_constants(record["text"], record["constants"]))
    else:
        fusion = _with_facts(read_text(record["text"])[0], record)
    fusion, examples = without_lines(fusion), read_examples(inputs)
    return fusion._replace(stage="capture", examples=examples, release=record["release"], api=record["api"])


def _records(folder: Path) -> list[dict[str, Any]]:
    records = []
    for journal in folder.glob("*.jsonl"):
        for line in journal.read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # A kill can cut the last line short.
                records.append(json.loads(line))
    return sorted(records, key=lambda record: record["time"])


def collect(folder: Path, diagnostics: list[Diagnostic]) -> list[Fusion]:
    """Read each distinct fusion once, with the inputs of a run that did not finish, or else of its first."""
    records = _records(folder)
    finished = {record["finished"] for record in records if "finished" in record}
    runs: dict[str, dict[str, Any]] = {}
    for record in records:
        if "run" in record and (record["of"] not in runs or record["run"] not in finished):
            runs[record["of"]] = record
        elif "failure" in record:
            diagnostics.append(warning("not-captured", f"could not capture a fusion: {record['failure']}"))
    fusions = []
    for key, record in {record["definition"]: record for record in records if record.get("definition") in runs}.items():
        try:
            fusions.append(_fusion(record, runs[key]["inputs"]))
        except (FuseirError, Unreadable, ValueError) as failure:
            message = f"could not read a fusion of nvFuser {record['release']}: {failure}"
            diagnostics.append(warning("not-captured", message))
            continue
        if runs[key]["run"] not in finished:
            message = f"fusion {len(fusions) - 1} failed, or was running when the program ended"
            diagnostics.append(note("unfinished", message))
    return fusions + _segmented(folder / SEGMENTS_LOG, fusions, diagnostics)


def _segmented(log: Path, captured: list[Fusion], diagnostics: list[Diagnostic]) -> list[Fusion]:
    if not log.exists() or not log.stat().st_size:
        return []
    try:
        distinct = {id(fusion.ops): fusion for fusion in iter_fusions(log) if fusion.segments}
    except FuseirError as failure:
        diagnostics.append(warning("not-captured", f"could not read the segments: {failure}"))
        return []
    return [with_context([fusion, *captured], 0) for fusion in distinct.values()]
