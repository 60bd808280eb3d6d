"""The result of a reduction, as JSON and as Markdown for a bug tracker, and its progress on a terminal."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fuseir.probe.journal import nvfuser_settings
from fuseir.report.markdown import code_block, code_span
from fuseir.report.terminal import plain
from fuseir.version import __version__
from fuseir.words import count
from fuseir.workflows.reduce.ablate import Ablation
from fuseir.workflows.reduce.reduction import FLAKY_TRIES, RUNS, Reduction

HEADING = "## Reduced nvFuser repro"
_ERROR_LINES, _ERROR_WIDTH = 40, 1000
_QUIET_PROBES = 25


class Progress:
    """One line that is redrawn on a terminal. Elsewhere, a line for each gain and for every few probes."""

    def __init__(self) -> None:
        self._shown: tuple[int, int] | None = None
        self._is_open = False

    def show(self, ops: int, probes: int, resumed: int) -> None:
        line = f"{count(ops, 'op')} left, {count(probes, 'probe')} used"
        line += f" ({resumed} from the journal)" if resumed else ""
        if sys.stderr.isatty():
            sys.stderr.write(f"\r{line:<70}")
            self._is_open = True
        elif self._shown is None or ops != self._shown[0] or probes >= self._shown[1] + _QUIET_PROBES:
            sys.stderr.write(f"{line}\n")
            self._shown = ops, probes
        sys.stderr.flush()

    def end_line(self) -> None:
        if self._is_open:
            sys.stderr.write("\n")
        self._is_open = False


class Files(NamedTuple):
    script: Path
    report: Path
    inputs: Path
    """Written only if the failure needs the user's values."""


def summary(found: Reduction) -> str:
    before, after = found.start.size.calls, found.best.size.calls
    return f"from {count(before, 'op')} to {after:,} in {count(found.prober.ledger.probes, 'probe')}"


def flakiness(found: Reduction) -> str:
    return (
        f"The failure is flaky: the result failed in {found.failed_runs} of {RUNS} further runs. "
        f"Each candidate got {FLAKY_TRIES} tries, and a smaller script may still exist."
    )


def _release(found: Reduction) -> str | None:
    release = found.prober.runner.release
    return None if not release.version else release.label if release.stamp else f"{release.name} ({release.label})"


def reduction_json(found: Reduction, ablations: Sequence[Ablation] | None, files: Files) -> dict[str, Any]:
    ledger, release = found.prober.ledger, found.prober.runner.release
    return {
        "script": found.best.script,
        "outcome": found.outcome.kind,
        "signature": found.failure.signature,
        "message": found.outcome.message,
        "exit_code": found.failure.exit_code,
        "ops_before": found.start.size.calls,
        "ops": found.best.size.calls,
        "probes": ledger.probes,
        "resumed": ledger.counts["resumed"],
        "unavailable": ledger.counts["unavailable"],
        "flaky": found.is_flaky,
        "runs": RUNS,
        "failed_runs": found.failed_runs,
        "nvfuser": release.name if release.version else None,
        "commit": release.commit,
        "api": found.best.target.api,
        "device": found.outcome.device if release.version else None,
        "ablation": None if ablations is None else [ablation._asdict() for ablation in ablations],
        "files": {
            "script": str(files.script),
            "report": str(files.report),
            "inputs": str(files.inputs) if found.prober.values else None,
        },
        "fuseir": __version__,
    }


def reduction_markdown(found: Reduction, ablations: Sequence[Ablation] | None, files: Files) -> str:
    outcome, prober = found.outcome, found.prober
    facts = [f"Failure: {outcome.kind}, {code_span(found.failure.signature)}"] if found.failure.signature else []
    if prober.command is not None:
        facts.append(f"Command: {code_span(prober.command)}, which exits {found.failure.exit_code}")
    if release := _release(found):
        facts += [f"nvFuser: {code_span(release)}, {found.best.target.api} API", f"Device: {outcome.device}"]
    settings = [f"{name}={shlex.quote(value)}" for name, value in nvfuser_settings().items() if name.endswith("ABLE")]
    facts += [f"Environment: {code_span(' '.join(settings))}"] if settings else []
    facts.append(f"Reduced {summary(found)} by fuseir {__version__}")
    facts.append(flakiness(found) if found.is_flaky else f"It failed in {found.failed_runs} of {RUNS} further runs")
    lines = [HEADING, "", *(f"- {fact}" for fact in facts), "", "### Script", ""]
    lines.append(code_block(found.best.script.rstrip(), "python"))
    if prober.compare or prober.values:
        words = ["fuseir", "run", files.script.name, "--on", "gpu"]
        words += ["--inputs", files.inputs.name] if prober.values else []
        needs = "It needs the saved input values." if prober.values else "The script runs, but its results are wrong."
        lines += ["", f"{needs} To see the failure: {code_span(shlex.join(words))}"]
    if outcome.message.strip():
        title = "Difference from torch" if outcome.kind == "mismatch" else "Error"
        lines += ["", f"### {title}", "", code_block(_shortened(outcome.message), "text")]
    if ablations is not None:
        lines += ["", "### Options", "", *_ablation_lines(ablations)]
    return "\n".join(lines) + "\n"


def _shortened(message: str) -> str:
    lines = [line[:_ERROR_WIDTH] for line in plain(message).strip().split("\n")]
    if len(lines) > _ERROR_LINES:
        lines = [*lines[: _ERROR_LINES // 2], "[...]", *lines[-_ERROR_LINES // 2 :]]
    return "\n".join(lines)


def setting(ablation: Ablation) -> str:
    return f"{ablation.variable}={ablation.option}" if ablation.option else ablation.variable


def _ablation_lines(ablations: Sequence[Ablation]) -> list[str]:
    tried = sum(ablation.effect != "untried" for ablation in ablations)
    cures = [f"- {code_span(setting(ablation))}" for ablation in ablations if ablation.effect == "gone"]
    if cures:
        lines = [f"Of {count(tried, 'option')} tried one at a time, these make the failure go away:", "", *cures]
    else:
        lines = [f"Of {count(tried, 'option')} tried one at a time, none makes the failure go away."]
    for effect, title in (("other", "With these it fails in another way:"), ("untried", "Not tried:")):
        if some := [ablation for ablation in ablations if ablation.effect == effect]:
            lines += ["", title, "", *(f"- {code_span(setting(one))}: {code_span(one.detail)}" for one in some)]
    return lines
