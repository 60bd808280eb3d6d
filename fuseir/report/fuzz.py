"""What a campaign of `fuzz` has found, for a terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fuseir.fuzzings import Finding, Fuzzing
from fuseir.records import Reduction
from fuseir.report.reduce import reduction_markdown
from fuseir.report.terminal import plain
from fuseir.version import __version__
from fuseir.words import count

_MOST_REASONS = 5
_ASIDES = {
    "unconfirmed": "did not fail again in a fresh process",
    "unsupported": "nvFuser says that it does not support",
    "unavailable": "could not be tried",
}


def write_up(found: Reduction) -> str:
    return reduction_markdown(found, None)


def fuzzing_json(found: Fuzzing) -> dict[str, Any]:
    data = found._asdict() | {name: [asdict(one) for one in getattr(found, name)] for name in _ASIDES}
    data["findings"] = [
        {name: str(value) if isinstance(value, Path) else value for name, value in asdict(finding).items()}
        for finding in found.findings
    ]
    del data["diagnostics"]
    return data | {"fuseir": __version__}


def fuzzing_text(found: Fuzzing) -> str:
    return "".join(f"{plain(line)}\n" for line in _lines(found))


def _lines(found: Fuzzing) -> Iterator[str]:
    where = f"nvFuser {found.nvfuser}, {found.device}"
    yield f"{count(len(found.findings), 'finding')} in {count(found.tried, 'fusion')}, {where}"
    if found.tried:
        yield "  " + ", ".join(f"{number:,} {outcome}" for outcome, number in found.outcomes.items())
        yield "  seen: {schedulers} schedulers, {passes} passes that fired, {pairs:,} pairs of ops".format(
            **found.coverage
        )
    if not found.compared:
        yield "  values were not compared"
    for finding in found.findings:
        yield from ("", f"{finding.outcome}: {finding.signature}", f"  {_facts(finding)}", f"  {finding.script}")
    for name, title in _ASIDES.items():
        if reasons := getattr(found, name):
            yield from ("", f"{title}:")
            yield from (f"  {one.count:>5,}  {one.signature}" for one in reasons[:_MOST_REASONS])
            yield from [f"         and {len(reasons) - _MOST_REASONS} more in --json"] * (len(reasons) > _MOST_REASONS)


def _facts(finding: Finding) -> str:
    facts = [count(finding.count, "fusion") + (f" ({finding.presumed:,} presumed)" if finding.presumed else "")]
    facts.append(f"{'reduced' if finding.minimal else 'partly reduced'} to {count(finding.ops, 'op')}")
    facts += ["flaky"] * finding.flaky + [f"known as {' and '.join(finding.known_as)}"] * bool(finding.known_as)
    return ", ".join(facts)
