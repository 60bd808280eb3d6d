"""Prints the rows that runs have saved, as Markdown. The last row of each fusion counts.

python -m benchmarks.tuning.table ROWS.jsonl...
"""

import json
import statistics
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]
WAYS = {"tuned": "`--tune`", "blind": "blind search", "compiled": "`torch.compile`"}


def ratio(row: Row, way: str) -> float | None:
    """The time as written over that of another way. None if either is missing."""
    written, other = row.get("written", {}).get("microseconds"), row.get(way, {})
    if written is None:
        return None
    if way != "compiled" and not other.get("by"):
        # A search that finds nothing, or fails, leaves the user with the original.
        return 1.0
    if "microseconds" not in other:
        return None
    # A fusion of views alone launches nothing.
    return written / other["microseconds"] if written and other["microseconds"] else 1.0


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _head(*names: str) -> list[str]:
    return [_line(names), f"|{'---|' * len(names)}"]


def _time(microseconds: float | None) -> str:
    return "" if microseconds is None else f"{microseconds:,.{int(microseconds < 100)}f}"


def _gain(row: Row, way: str) -> str:
    found, failure = ratio(row, way), row.get(way, {}).get("failure")
    return " ".join(filter(None, ["" if found is None else f"{found:.2f}", failure and f"({failure})"]))


def _cells(row: Row) -> list[str]:
    written, tuned = row.get("written", row), row.get("tuned", {})
    speed = row["machine"].get("bytes_per_microsecond")
    floor = row["bytes"] / speed if speed and "bytes" in row else None
    return [
        f"`{row['name']}`",
        written.get("failure") or _time(written.get("microseconds")),
        _time((tuned if tuned.get("by") else written).get("microseconds")),
        _time(floor),
        *(_gain(row, way) for way in WAYS),
        ", ".join(f"`{step}`" for step in tuned.get("by", "").split()),
    ]


def _mean(rows: Sequence[Row], way: str) -> str:
    ratios = [found for row in rows if (found := ratio(row, way)) is not None]
    if not ratios:
        return "none measured"
    share = "" if len(ratios) == len(rows) else f", of {len(ratios)}"
    return f"{statistics.geometric_mean(ratios):.2f} (least {min(ratios):.2f}{share})"


def table(saved: Iterable[Row]) -> Iterator[str]:
    rows = sorted({(row["group"], row["name"]): row for row in saved}.values(), key=lambda row: row["position"])
    groups = {row["group"]: [one for one in rows if one["group"] == row["group"]] for row in rows}
    yield from _head("fusions", "count", *WAYS.values())
    for name, members in {**groups, "all": rows}.items():
        yield _line([name, str(len(members)), *(_mean(members, way) for way in WAYS)])
    for name, members in groups.items():
        yield ""
        yield from _head(name, "as written, µs", "tuned, µs", "floor, µs", *WAYS.values(), "what `--tune` chose")
        yield from (_line(_cells(row)) for row in members)


def read_rows(paths: Iterable[Path]) -> list[Row]:
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


if __name__ == "__main__":
    print(*table(read_rows(map(Path, sys.argv[1:]))), sep="\n")
