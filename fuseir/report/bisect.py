"""The result of a bisection, as JSON and as Markdown for a bug tracker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from fuseir.releases.catalog import version_key
from fuseir.report.markdown import code_block, code_span
from fuseir.version import __version__
from fuseir.words import count
from fuseir.workflows.bisect.history import Bisection
from fuseir.workflows.bisect.verdicts import Verdict

NO_WHEEL = "the index has no wheel of it"
_COMPARE = "https://github.com/NVIDIA/Fuser/compare/{}...{}"


class Context(NamedTuple):
    """What a report says besides the result of the search."""

    command: str
    without_wheel: Sequence[str] = ()
    direct: bool = False
    """Whether the user's code imports the direct API."""
    diffs: Mapping[int, str] = MappingProxyType({})
    """What a change does to the fusion, by the index of the first release after it."""


def bisection_json(found: Bisection, context: Context) -> dict[str, Any]:
    command, without_wheel, direct, diffs = context
    names = [candidate.name for candidate in found.candidates]
    skipped = [{"release": names[index], "reason": found.verdicts[index].detail} for index in found.skipped]
    return {
        "changes": [_change_json(found, before, after) | {"diff": diffs.get(after)} for before, after in found.changes],
        "skipped": skipped + [{"release": name, "reason": NO_WHEEL} for name in without_wheel],
        "probes": [_probe_json(found, index) for index in found.probes],
        "untried": [names[index] for index in found.untried],
        "regress": found.question.regress,
        "threshold": found.threshold if found.question.regress == "slower" else None,
        "device": _device(found),
        "guard": version_guard(found, direct),
        "command": command,
        "fuseir": __version__,
    }


def bisection_markdown(found: Bisection, context: Context) -> str:
    command, without_wheel, direct, diffs = context
    names = [candidate.name for candidate in found.candidates]
    lines = [f"## nvFuser bisection: {code_span(names[0])} to {code_span(names[-1])}", ""]
    lines += [f"Device: {_device(found)}. Probed {len(found.probes)} of {len(names)} releases.", ""]
    if found.question.regress == "slower":
        lines += [
            f"A change of time counts from {found.threshold:.0%}, which is above the measured noise.",
            "",
        ]
    for before, after in found.changes:
        lines += [*_change_lines(found, before, after), ""]
        lines += [code_block(diffs[after].rstrip(), "diff"), ""] if after in diffs else []
    if not found.changes:
        lines += [_no_change(found), ""]
    lines += ["### Probes", "", "| release | commit | result | detail |", "|---|---|---|---|"]
    for index, verdict in sorted(found.verdicts.items()):
        cells = (names[index], found.commit(index) or "", result_text(verdict), code_span(verdict.detail))
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    if found.untried:
        lines += ["", f"Not tried: {_runs(found.untried, names)}. `--all` tries every release."]
    if without_wheel:
        span = " to ".join(dict.fromkeys((without_wheel[0], without_wheel[-1])))
        lines += ["", f"Skipped because the index has no wheel: {len(without_wheel)} of the builds ({span})."]
    lines += ["", "### To repeat", "", code_block(command, "sh"), "", f"Made with fuseir {__version__}."]
    if guard := version_guard(found, direct):
        lines += ["", "### Version guard", "", code_block(guard.rstrip(), "python")]
    return "\n".join(lines) + "\n"


def result_text(verdict: Verdict) -> str:
    if verdict.state is None:
        return "skipped"
    if isinstance(verdict.value, str):
        return verdict.value
    if isinstance(verdict.value, int):
        return count(verdict.value, "segment")
    return f"{verdict.value:g} ms"


def version_guard(found: Bisection, direct: bool = False) -> str | None:
    """Python that raises in an affected release.

    One version number covers many commits, so the guard takes in the versions on both sides of an affected
    stretch, and lets through only those of their builds that lie in an unaffected one.
    """
    stretches = found.stretches()
    if not found.changes or not any(stretch.affected for stretch in stretches):
        return None
    versions = [version_key(candidate.version) for candidate in found.candidates]
    good = [stretch for stretch in stretches if not stretch.affected]
    bounds = dict.fromkeys(
        (
            max((versions[other.last] for other in good if other.last < stretch.first), default=(0,)),
            min((versions[other.first] for other in good if other.first > stretch.last), default=(999,)),
        )
        for stretch in stretches
        if stretch.affected
    )
    passing = [
        commit[:7]
        for stretch in good
        for index in range(stretch.first, stretch.last + 1)
        if index not in found.skipped and any(low <= versions[index] <= high for low, high in bounds)
        if (commit := found.commit(index))
    ]
    tests = [
        " <= ".join([*[str(low)] * (low != (0,)), "version", *[str(high)] * (high != (999,))]) for low, high in bounds
    ]
    affected = "True" if tests == ["version"] else " or ".join(tests)
    modules = ["nvfuser", "nvfuser_direct as nvfuser"][:: -1 if direct else 1]
    return f"""\
def refuse_affected_nvfuser():
    try:
        import {modules[0]}
    except ImportError:
        import {modules[1]}
    number, _, commit = str(nvfuser.__version__).partition("+git")
    version = tuple(int(part) for part in number.split(".")[:3])
    affected = {affected}
    if affected and commit[:7] not in {passing!r}:
        raise RuntimeError(f"nvFuser {{nvfuser.__version__}} may have a known regression: use another release")


refuse_affected_nvfuser()
"""


def _change_json(found: Bisection, before: int, after: int) -> dict[str, Any]:
    return {
        "before": found.candidates[before].name,
        "after": found.candidates[after].name,
        "from": found.verdicts[before].value,
        "to": found.verdicts[after].value,
        "from_detail": found.verdicts[before].detail,
        "to_detail": found.verdicts[after].detail,
        "commits": _commits_link(found, before, after),
        "skipped_between": [candidate.name for candidate in found.candidates[before + 1 : after]],
    }


def _probe_json(found: Bisection, index: int) -> dict[str, Any]:
    probe, verdict = found.probes[index], found.verdicts[index]
    return {
        "release": found.candidates[index].name,
        "commit": found.commit(index),
        "api": probe.api,
        "result": None if verdict.state is None else verdict.value,
        "resumed": probe.resumed,
        **probe.outcome.to_json(),
    }


def _change_lines(found: Bisection, before: int, after: int) -> list[str]:
    old, new = found.verdicts[before], found.verdicts[after]
    lines = [f"### {_heading(old, new)}", ""]
    for title, index in (("Last before", before), ("First after", after)):
        verdict = found.verdicts[index]
        detail = f", {code_span(verdict.detail)}" if verdict.detail else ""
        lines.append(f"- {title}: {code_span(found.candidates[index].name)} ({result_text(verdict)}{detail})")
    if link := _commits_link(found, before, after):
        lines.append(f"- Commits between them: {link}")
    if between := [candidate.name for candidate in found.candidates[before + 1 : after]]:
        lines.append(f"- Between them, and not testable: {', '.join(between)}")
    if (apis := [found.probes[index].api for index in (before, after)])[0] != apis[1]:
        lines.append(f"- The Python API also differs, {apis[0]} and {apis[1]}, and may be the cause.")
    times = sorted(verdict.value for verdict in (old, new) if isinstance(verdict.value, float))
    if times and times[1] / times[0] - 1 <= found.threshold:
        lines.append("- This step alone is under the threshold: the change builds up over several releases.")
    return lines


def _heading(old: Verdict, new: Verdict) -> str:
    if isinstance(old.value, str) or isinstance(new.value, str):
        return "Breaks" if old.value == "ok" else "Fixed" if new.value == "ok" else "Fails in another way"
    worse, better = ("More segments", "Fewer segments") if isinstance(old.value, int) else ("Slower", "Faster")
    return f"{worse if new.value > old.value else better}: {result_text(old)} to {result_text(new)}"


def _no_change(found: Bisection) -> str:
    if len(found.tested) < 2:
        return f"**Nothing can be concluded:** {len(found.tested)} of the releases could be tested."
    result = result_text(found.verdicts[found.tested[-1]])
    about = "about " * (found.question.regress == "slower")
    text = f"**No change found.** All {len(found.tested)} releases that were tested give {about}{result}."
    if any(found.probes[index].outcome.failed for index in found.skipped):
        text += " Some were skipped for failing in another way; `--match` makes that failure the one to look for."
    return text


def _commits_link(found: Bisection, before: int, after: int) -> str | None:
    commits = found.commit(before), found.commit(after)
    return _COMPARE.format(*commits) if all(commits) else None


def _device(found: Bisection) -> str:
    devices = [found.probes[index].outcome.device for index in found.tested or found.skipped]
    return ", ".join(dict.fromkeys(filter(None, devices))) or "none"


def _runs(indexes: Sequence[int], names: Sequence[str]) -> str:
    """Consecutive releases as `first to last`."""
    starts = [index for index in indexes if index - 1 not in indexes]
    ends = [index for index in indexes if index + 1 not in indexes]
    return ", ".join(names[a] if a == b else f"{names[a]} to {names[b]}" for a, b in zip(starts, ends, strict=True))
