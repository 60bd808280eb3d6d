"""Writes a tensor's wrong elements for a person to read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.leeway.span import is_inexact, reals, unequal
from fuseir.analysis.reference.patterns import Wrong, content_of, holds_fill, place_of, position_of
from fuseir.ops.spec import torch

_ROWS = 5


class Finding(NamedTuple):
    label: str
    wrong: Wrong
    precise: Any
    """The float64 reference."""


def shown(findings: Sequence[Finding]) -> str:
    """A line for each result, and a table for the first. One that is plainly wrong goes before one that is just off."""
    first, *others = sorted(findings, key=lambda finding: _is_slight(finding.wrong))
    lines = [_summary(first.label, first.wrong), *_table(first.wrong, first.precise)]
    return "\n".join([*lines, *(_summary(label, wrong) for label, wrong, _ in others)])


def _is_slight(wrong: Wrong) -> bool:
    got, want = (reals(x)[wrong.mask].double() for x in (wrong.got, wrong.want))
    return is_inexact(wrong.got) and bool((got - want).abs().max() < want.abs().max() / 100)


def _summary(label: str, wrong: Wrong) -> str:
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


def _leeway(low: Any, high: Any, digits: int) -> str:
    first, last = _written(low, digits), _written(high, digits)
    if not unequal(low, high):
        return first
    return f"{first} to {last}" if first != last else f"{first} +- {(high - low).abs().item() / 2:.1g}"


def _table(wrong: Wrong, precise: Any) -> list[str]:
    """The first wrong elements, each beside torch's, the float64 reference and the span that was allowed."""
    flat = wrong.mask.reshape(-1).nonzero().flatten()
    rows = [["at", "nvFuser", "torch", "float64", "allowed"]]
    firsts = [position_of(index, wrong.mask) for index in flat[:_ROWS].tolist()]
    digits = max(_digits(wrong.got[at], [x[at] for x in (wrong.want, *wrong.allowed)]) for at in firsts)
    for at in firsts:
        got, own, best, low, high = (x[at] for x in (wrong.got, wrong.want, precise, *wrong.allowed))
        cells = [_written(x, digits) for x in (got, own, best)]
        if holds_fill(got) and (got.element_size() > 1 or got.dtype == torch.bool):
            cells[0] = "unwritten"
        rows.append([str(list(at)), *cells, _leeway(low, high, digits)])
    if all(row[4] == row[2] for row in rows[1:]):
        rows = [row[:3] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [*lines, f"  and {len(flat) - _ROWS:,} more"] if len(flat) > _ROWS else lines
