"""What a tuning tried and chose, as a table and as JSON."""

from typing import Any

from fuseir.report.terminal import plain
from fuseir.tunings import Tried, Tuning
from fuseir.words import count, in_bytes


def tuning_json(found: Tuning) -> dict[str, Any]:
    report = {
        name: value
        for name, value in found._asdict().items()
        if name not in ("fusion", "label", "inputs", "diagnostics")
    }
    return report | {"candidates": list(map(_tried_json, found.candidates))}


def _tried_json(tried: Tried) -> dict[str, Any]:
    launches = [{"name": name, "microseconds": took} for name, took in tried.launches]
    return tried._asdict() | {"repro": tried.repro and str(tried.repro), "launches": launches}


def tuning_table(found: Tuning) -> str:
    """A row for each candidate. The chosen one has a star."""
    rows = [("", "#", "outcome", "kernels", "moves" if found.estimated else "time", "steps")]
    for at, tried in enumerate(found.candidates):
        steps = " ".join(tried.steps) or "as written"
        steps += f" (left out: {tried.hazard})" if tried.hazard and tried.outcome == "ok" else ""
        kernels = "" if tried.kernels is None else str(tried.kernels)
        rows.append(("*" * (at == found.chosen), str(at), tried.outcome, kernels, _cost(tried), steps))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = (zip(row, "<><>><", widths, strict=True) for row in rows)
    lines = ("  ".join(f"{text:{side}{width}}" for text, side, width in row).rstrip() for row in cells)
    return "".join(f"{plain(line)}\n" for line in lines)


def _cost(tried: Tried) -> str:
    if tried.microseconds is not None:
        return f"{tried.microseconds:,.1f} µs"
    return "" if tried.bytes is None else in_bytes(tried.bytes)


def tuning_line(found: Tuning) -> str:
    """What changed, in one line."""
    original, chosen = found.candidates[0], found.candidates[found.chosen]
    where = f"nvFuser {found.nvfuser} on {found.device}"
    if not found.chosen:
        others = count(len(found.candidates) - 1, "other candidate")
        wanted = "right" if original.outcome != "ok" else "estimated to be faster" if found.estimated else "faster"
        more = "" if found.exhausted or found.interrupted else "; the same command searches further"
        return f"nothing was rewritten: of {others}, none is {wanted} in {where}{more}"
    gain = f", {found.speedup:.2f} times as fast (noise {found.noise:.0%})" if found.speedup else ""
    gain += ", by an estimate" if found.estimated else ""
    checked = "the values agree with torch" if found.compared else "the values were not checked"
    return f"{' '.join(chosen.steps)}: from {_summary(original)} to {_summary(chosen)}{gain}, in {where}; {checked}"


def _summary(tried: Tried) -> str:
    if tried.kernels is None:
        return tried.outcome
    return " and ".join(filter(None, [count(tried.kernels, "kernel"), _cost(tried)]))
