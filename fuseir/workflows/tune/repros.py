"""Keeps the candidates that nvFuser gets wrong, each as a script that shows the bug."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.emit.script import emit_script, header_lines
from fuseir.files import write_atomically
from fuseir.probe.devices.modelled import modelled_gpu
from fuseir.probe.journal import digest
from fuseir.words import clipped
from fuseir.workflows.options import Listener, Probing
from fuseir.workflows.tune.candidates import Candidates
from fuseir.workflows.tune.contest import Contest
from fuseir.workflows.tune.search import Steps


def _distinct_bugs(candidates: Candidates) -> Iterator[Steps]:
    """The shortest candidate for each way to fail. All wrong values have one signature, so the last rule counts too."""
    original, seen = candidates.results[()], set()
    for steps, result in sorted(candidates.results.items(), key=lambda pair: len(pair[0])):
        kind = result.signature, steps[-1].partition("=")[0] if steps and result.outcome == "mismatch" else ""
        if result.failed and result.signature != original.signature and kind not in seen:
            seen.add(kind)
            yield steps


def keep_repros(
    candidates: Candidates, contest: Contest, probing: Probing, stem: Path, listener: Listener
) -> dict[Steps, Path]:
    """Write a script for each bug, with a name that starts as `stem`. One that is there already is left as it is."""
    kept = {}
    for steps in _distinct_bugs(candidates):
        result, said = candidates.results[steps], " ".join(candidates.spelled(steps))
        if result.is_by_rule:
            message = f"after {said} the values differ from the original's, though not from torch's for the new fusion"
            listener.tell(note("values-changed", f"{message}, so it was left out and is not kept as a bug"))
            continue
        text = _repro(candidates, steps, contest, probing)
        path = stem.with_name(f"{stem.name}.bug-{digest(text)[:8]}.py")
        try:
            if not path.exists():
                write_atomically(path, text)
            kept[steps], where = path, f"its script is {path}"
        except FuseirError as failure:
            where = f"its script could not be kept: {failure.diagnostic.message}"
        what = f"{result.outcome} ({clipped(result.signature or '', 100)})"
        listener.tell(warning("bug-found", f"after {said}, nvFuser gives {what}; {where}"))
    return kept


def _repro(candidates: Candidates, steps: Steps, contest: Contest, probing: Probing) -> str:
    result, device = candidates.results[steps], contest.job.device
    gpu = modelled_gpu(device) or result.device
    again = ["fuseir", "run", "THIS_FILE", "--on", str(probing.on), *["--sanitize"] * probing.sanitize]
    own_inputs = ", with the --inputs that it was tuned on" if contest.job.inputs else ""
    remark = f"# Found by `fuseir rewrite --tune`: {result.outcome}. To see it: {shlex.join(again)}{own_inputs}"
    header = header_lines(contest.setting.release.label, gpu)
    return "\n".join([*header, emit_script(candidates.forms[steps].given, contest.target), remark, ""])
