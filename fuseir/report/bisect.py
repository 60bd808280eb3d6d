"""The result of a bisection, as JSON and as Markdown for a bug tracker."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from fuseir.records import Bisection, Boundary
from fuseir.report.blame import headline
from fuseir.report.diff import diff_text
from fuseir.report.markdown import code_block, code_span
from fuseir.version import __version__
from fuseir.words import count

_MOST_SUSPECTS = 10


def bisection_json(found: Bisection, command: str) -> dict[str, Any]:
    """The JSON of a bisection, which `command` repeats."""
    skipped = [{"release": probe.release, "reason": probe.detail} for probe in found.skipped]
    skipped += [{"release": name, "reason": "the index has no wheel of it"} for name in found.without_wheel]
    keys = ("release", "commit", "api", "result", "resumed")
    return {
        "changes": list(map(_change_json, found.changes)),
        "skipped": skipped,
        "probes": [{key: getattr(probe, key) for key in keys} | probe.details for probe in found.probes],
        "untried": found.untried,
        "regress": found.regress,
        "threshold": found.threshold,
        "device": found.device,
        "on": found.on,
        "compared": found.compared,
        "guard": found.guard,
        "command": command,
        "fuseir": __version__,
    }


def bisection_markdown(found: Bisection, command: str) -> str:
    names = found.releases
    lines = [f"## nvFuser bisection: {code_span(names[0])} to {code_span(names[-1])}", ""]
    lines += [f"Device: {found.device}. Probed {len(found.probes)} of {len(names)} releases.", ""]
    if _passed_unchecked(found):
        how = (
            "`--regress mismatch`"
            if found.regress == "error" and found.on != "compile"
            else "`--regress mismatch --on cpu`"
        )
        lines += [f"Values were not checked, so `ok` may hide a wrong result: {how} checks them.", ""]
    if found.threshold is not None:
        lines += [f"A change of time counts from {found.threshold:.0%}, which is above the measured noise.", ""]
    for change in found.changes:
        lines += [*_change_lines(change, found.threshold), ""]
        lines += _differences(change)
        lines += [code_block(diff_text(change.diff).rstrip(), "diff"), ""] if change.diff else []
        lines += [*_suspects(change), *_git_bisect(change)]
    if not found.changes:
        lines += [_no_change(found), ""]
    lines += ["### Probes", "", "| release | commit | result | detail |", "|---|---|---|---|"]
    for probe in found.by_date:
        lines.append(_row((probe.release, probe.commit or "", probe.result_text, code_span(probe.detail))))
    if untried := set(found.untried) - set(found.unlisted):
        spans = [_span(list(run)) for is_untried, run in groupby(names, untried.__contains__) if is_untried]
        lines += ["", f"Not tried: {', '.join(spans)}. `--all` tries every release."]
    named = {name for change in found.changes for name in change.untried_between}
    if others := [name for name in found.unlisted if name not in named]:
        lines += ["", f"Not in the list, and so not tried{' either' if named else ''}: {', '.join(others)}."]
    if missing := list(found.without_wheel):
        lines += ["", f"Skipped because the index has no wheel: {len(missing)} of the builds ({_span(missing)})."]
    lines += ["", "### To repeat", "", code_block(command, "sh"), "", f"Made with fuseir {__version__}."]
    if found.guard:
        lines += ["", "### Version guard", "", code_block(found.guard.rstrip(), "python")]
    return "\n".join(lines) + "\n"


def _passed_unchecked(found: Bisection) -> bool:
    """Whether a fusion is called `ok` though its values were not compared. A command has checks of its own."""
    passed = (probe for probe in found.probes if probe.result == "ok" and probe.details.get("exit_code") is None)
    return not found.compared and any(passed)


def _differences(change: Boundary) -> list[str]:
    """How the results differ from torch's at a change, where one line has not said it all."""
    lines = []
    for probe in (change.before, change.after):
        if probe.outcome == "mismatch" and "\n" in (message := probe.details.get("message", "").strip()):
            lines += [f"In {code_span(probe.release)}:", "", code_block(message, "text"), ""]
    return lines


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _suspects(change: Boundary) -> list[str]:
    if change.suspects is None:
        return [f"The commits are not ranked: {code_span(change.unranked)}", ""] if change.unranked else []
    lines = ["#### Likeliest commits", ""]
    lines += [f"To blame: {headline(change.blame, code_span)}.", ""] if change.blame and change.blame.stage else []
    among = f"the {count(len(change.suspects), 'commit')} between the two"
    if not (shown := [one for one in change.suspects[:_MOST_SUSPECTS] if one.score]):
        return [*lines, f"Nothing points to any of {among}.", ""]
    lines += [f"A guess, from what each of {among} touches. None was built. `--json` lists them all.", ""]
    lines += ["| | commit | date | subject | why |", "|---|---|---|---|---|"]
    for place, one in enumerate(shown, 1):
        why = "; ".join(one.reasons)
        lines.append(_row((str(place), one.commit[:9], one.date, code_span(one.subject), code_span(why))))
    return [*lines, ""]


def _git_bisect(change: Boundary) -> list[str]:
    if change.git_bisect is None:
        return []
    how = (
        "This builds nvFuser into the active `python` at each step; set `FUSEIR_BUILD` to a line of shell to build it "
        "in another way. `git bisect reset` ends it."
    )
    return ["#### To find the commit", "", how, "", code_block(change.git_bisect, "sh"), ""]


def _span(names: list[str]) -> str:
    return " to ".join(dict.fromkeys((names[0], names[-1])))


def _change_json(change: Boundary) -> dict[str, Any]:
    return {
        "before": change.before.release,
        "after": change.after.release,
        "from": change.before.result,
        "to": change.after.result,
        "from_detail": change.before.detail,
        "to_detail": change.after.detail,
        "commits": change.commits,
        "skipped_between": list(change.skipped_between),
        "untried_between": list(change.untried_between),
        "diff": change.diff and diff_text(change.diff),
        "suspects": None if change.suspects is None else [one._asdict() for one in change.suspects],
        "unranked": change.unranked,
        "blame": change.blame and change.blame.to_json(),
        "git_bisect": change.git_bisect,
    }


def _change_lines(change: Boundary, threshold: float | None) -> list[str]:
    old, new = change.before, change.after
    lines = [f"### {_heading(change)}", ""]
    tried = " tried" if change.untried_between else ""
    for title, probe in ((f"Last{tried} before", old), (f"First{tried} after", new)):
        detail = f", {code_span(probe.detail)}" if probe.detail else ""
        lines.append(f"- {title}: {code_span(probe.release)} ({probe.result_text}{detail})")
    if change.commits:
        lines.append(f"- Commits between them: {change.commits}")
    if change.skipped_between:
        lines.append(f"- Between them, and not testable: {', '.join(change.skipped_between)}")
    if change.untried_between:
        narrower = code_span(f"--versions {old.release}..{new.release}")
        lines.append(f"- Between them, and not tried: {', '.join(change.untried_between)}. {narrower} searches those.")
    if len(devices := dict.fromkeys(probe.details.get("device") for probe in (old, new))) > 1:
        lines.append(f"- The device also differs, {' and '.join(map(str, devices))}, and may be the cause.")
    if old.api != new.api:
        lines.append(f"- The Python API also differs, {old.api} and {new.api}, and may be the cause.")
    times = sorted(probe.result for probe in (old, new) if isinstance(probe.result, float))
    if threshold is not None and times[1] / times[0] - 1 <= threshold:
        lines.append("- This step alone is under the threshold: the change builds up over several releases.")
    return lines


def _heading(change: Boundary) -> str:
    old, new = change.before.result, change.after.result
    if isinstance(old, str | None) or isinstance(new, str | None):
        return "Breaks" if old == "ok" else "Fixed" if new == "ok" else "Fails in another way"
    worse, better = ("More segments", "Fewer segments") if isinstance(old, int) else ("Slower", "Faster")
    return f"{worse if new > old else better}: {change.before.result_text} to {change.after.result_text}"


def _no_change(found: Bisection) -> str:
    if len(found.tested) < 2:
        return f"**Nothing can be concluded:** {len(found.tested)} of the releases could be tested."
    result = f"{'about ' if found.regress == 'slower' else ''}{found.tested[-1].result_text}"
    text = f"**No change found.** All {len(found.tested)} releases that were tested give {result}."
    if found.unlisted:
        text += (
            f" That says nothing of the {count(len(found.unlisted), 'release')} between them that the list left out."
        )
    if any(probe.outcome not in ("ok", "unavailable") for probe in found.skipped):
        text += " Some were skipped for failing in another way; `--match` makes that failure the one to look for."
    return text
