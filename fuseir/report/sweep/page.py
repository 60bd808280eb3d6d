"""A sweep as one self-contained page, with a grid of fusions by releases."""

from typing import Any

from fuseir.report.bundle import bundled
from fuseir.report.sweep import wording
from fuseir.sweeps import Cell, Sweep


def _details(cell: Cell) -> list[str]:
    kernels = (
        f"{kernel.scheduler or 'kernel'}: {kernel.registers} registers, {kernel.stack} bytes of stack, "
        f"{kernel.spill_stores + kernel.spill_loads} bytes of spills"
        for kernel in cell.kernels
    )
    segments = [f"segments: {', '.join(cell.segments)}"] if cell.segments else []
    return list(filter(None, [*cell.signatures, cell.message, *segments, *kernels, *cell.notes]))


def _data(found: Sweep) -> dict[str, Any]:
    # Most cells are alike, so each distinct one is written once.
    cells: dict[Cell, int] = {}
    rows, has_models = [], wording.has_models(found)
    for row, plain in wording.with_plain(found.rows):
        state = "known" if row.known else "" if not row.finding else "new" if found.baseline else "finding"
        rows.append(
            {
                "label": wording.label(row, has_models),
                "name": row.name or "",
                "id": row.id,
                "group": wording.group_of(row),
                "state": state,
                "remarks": "; ".join(wording.remarks(row, plain)),
                "notes": [*([f"at lines {', '.join(map(str, row.lines))}"] if row.lines[1:] else []), *row.notes],
                "cells": [cells.setdefault(cell, len(cells)) for cell in row.cells.values()],
            }
        )
    return {
        "title": wording.title(found),
        "summary": wording.summary(found),
        "legend": wording.legend(found.on),
        "groups": wording.GROUPS,
        "releases": [one._asdict() for one in found.releases],
        "causes": [
            {"signature": one.signature, "rows": one.rows, "remark": wording.VAGUE if one.vague else ""}
            for one in found.causes
        ],
        "cells": [
            {
                "outcome": cell.outcome,
                "text": wording.cell_text(cell, found.on),
                "mark": wording.mark(cell, found.on),
                "details": _details(cell),
            }
            for cell in cells
        ],
        "rows": rows,
    }


def to_page(found: Sweep) -> str:
    return bundled("sweep.html", ("colours", "sweep"), ("sweep",), _data(found))
