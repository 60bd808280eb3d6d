"""The result of a reduction, as JSON and as Markdown for a bug tracker."""

import shlex
from collections.abc import Sequence
from typing import Any

from fuseir.probe.job import options_for_shell
from fuseir.records import Ablation, Reduction
from fuseir.report.blame import blame_markdown
from fuseir.report.markdown import code_block, code_span
from fuseir.report.terminal import plain
from fuseir.version import __version__
from fuseir.words import count
from fuseir.workflows.reduce.files import HEADING
from fuseir.workflows.reduce.reduction import flakiness

_NOT_IN_JSON = ("fusion", "label", "compared", "diagnostics")
_ERROR_LINES, _ERROR_WIDTH = 40, 1000


def summary(found: Reduction) -> str:
    return f"from {count(found.ops_before, 'op')} to {found.ops:,} in {count(found.probes, 'probe')}"


def reduction_json(found: Reduction) -> dict[str, Any]:
    data = {key: value for key, value in found._asdict().items() if key not in _NOT_IN_JSON}
    data["ablation"] = found.ablation and [ablation._asdict() for ablation in found.ablation]
    data["blame"] = found.blame and found.blame.to_json()
    data["environment"] = dict(found.environment)
    data["files"] = {key: path and str(path) for key, path in found.files._asdict().items()}
    return {**data, "fuseir": __version__}


def reduction_markdown(found: Reduction, command: str | None) -> str:
    facts = [f"Failure: {found.outcome}, {code_span(found.signature)}"] if found.signature else []
    if command is not None:
        facts.append(f"Command: {code_span(command)}, which exits {found.exit_code}")
    if found.nvfuser:
        facts += [f"nvFuser: {code_span(found.label)}, {found.api} API", f"Device: {found.device}"]
    if settings := options_for_shell(dict(found.environment)):
        facts.append(f"Environment: {code_span(' '.join(settings))}")
    facts.append(f"Reduced {summary(found)} by fuseir {__version__}")
    steady = f"It failed in {found.failed_runs} of {found.runs} further runs"
    facts.append(flakiness(found.failed_runs, found.runs) if found.flaky else steady)
    lines = [HEADING, "", *(f"- {fact}" for fact in facts), "", "### Script", ""]
    lines.append(code_block(found.script.rstrip(), "python"))
    if command is None and (found.files.inputs or found.compared or found.outcome == "mismatch" or found.on == "cpu"):
        lines += ["", _how_to_see(found)]
    if found.message.strip():
        title = "Difference from torch" if found.outcome == "mismatch" else "Error"
        lines += ["", f"### {title}", "", code_block(_shortened(found.message), "text")]
    if found.blame:
        lines += ["", "### Blame", "", *blame_markdown(found.blame)]
    if found.ablation is not None:
        lines += ["", "### Options", "", *_ablation_lines(found.ablation)]
    return "\n".join(lines) + "\n"


def _how_to_see(found: Reduction) -> str:
    inputs = found.files.inputs
    words = ["fuseir", "run", found.files.script.name, "--on", str(found.on), *["--sanitize"] * found.sanitize]
    words += ["--inputs", inputs.name] if inputs else []
    said = ["It needs the saved input values."] if inputs else []
    if found.checks_itself:
        said.append("Its results are wrong, so the script fails its last line.")
    elif found.outcome == "mismatch" and not inputs:
        said.append("The script runs, but its results are wrong.")
    if found.on == "cpu":
        said.append("nvFuser's kernels ran on the CPU, and no GPU has confirmed this.")
    return " ".join([*said, f"To see the failure: {code_span(shlex.join(words))}"])


def _shortened(message: str) -> str:
    lines = [line[:_ERROR_WIDTH] for line in plain(message).strip().split("\n")]
    if len(lines) > _ERROR_LINES:
        lines = [*lines[: _ERROR_LINES // 2], "[...]", *lines[-_ERROR_LINES // 2 :]]
    return "\n".join(lines)


def _ablation_lines(ablations: Sequence[Ablation]) -> list[str]:
    tried = sum(ablation.effect != "untried" for ablation in ablations)
    cures = [f"- {code_span(str(ablation))}" for ablation in ablations if ablation.effect == "gone"]
    if cures:
        lines = [f"Of {count(tried, 'option')} tried one at a time, these make the failure go away:", "", *cures]
    else:
        lines = [f"Of {count(tried, 'option')} tried one at a time, none makes the failure go away."]
    for effect, title in (("other", "With these it fails in another way:"), ("untried", "Not tried:")):
        if some := [ablation for ablation in ablations if ablation.effect == effect]:
            lines += ["", title, "", *(f"- {code_span(str(one))}: {code_span(one.detail)}" for one in some)]
    return lines
