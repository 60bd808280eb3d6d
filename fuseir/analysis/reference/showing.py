"""Writes a tensor's wrong elements for a person to read."""

import math
from typing import Any

from fuseir.analysis.reference.leeway.span import is_inexact, unequal
from fuseir.analysis.reference.patterns import Wrong, content_of, holds_fill, place_of
from fuseir.ops.spec import torch

_ROWS = 5


def summary(label: str, wrong: Wrong) -> str:
    count, total = int(wrong.mask.sum()), wrong.mask.numel()
    pattern = ", ".join(filter(None, (place_of(wrong.mask), content_of(wrong))))
    line = f"{label} differs in {count:,} of {total:,} element{'s' * (total > 1)}"
    return f"{line}: {pattern}" if pattern else line


def _written(x: Any, digits: int) -> str:
    return f"{x.item():.{digits}g}" if is_inexact(x) else str(x.item())


def _digits(got: Any, others: list[Any]) -> int:
    """Enough to tell a wrong number from the right ones."""
    unlike = [x for x in others if repr(x.item()) != repr(got.item())]
    fitting = (n for n in range(6, 17) if all(_written(got, n) != _written(x, n) for x in unlike))
    return next(fitting, 17)


def table(wrong: Wrong, precise: Any) -> list[str]:
    """The first wrong elements, each beside torch's, the float64 reference and the span that was allowed."""
    flat = wrong.mask.reshape(-1).nonzero().flatten()
    rows = [["at", "nvFuser", "torch", "float64", "allowed"]]
    for position in flat[:_ROWS].tolist():
        shape = wrong.mask.shape
        at = tuple(position // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape))
        got, own, best, low, high = (x[at] for x in (wrong.got, wrong.want, precise, *wrong.allowed))
        digits = _digits(got, [own, low, high])
        cells = [_written(x, digits) for x in (got, own, best, low, high)]
        if holds_fill(got) and (got.element_size() > 1 or got.dtype == torch.bool):
            cells[0] = "unwritten"
        rows.append([str(list(at)), *cells[:3], " to ".join(cells[3:]) if unequal(low, high) else "no other"])
    if all(row[2] == row[3] and row[4] == "no other" for row in rows[1:]):
        rows = [row[:3] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [*lines, f"  and {len(flat) - _ROWS:,} more"] if len(flat) > _ROWS else lines
