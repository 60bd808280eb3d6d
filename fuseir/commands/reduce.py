from pathlib import Path

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.emit.formats import wrong_ending
from fuseir.files import is_rewritable
from fuseir.records import Reduction
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Probing, Searching, Selection
from fuseir.workflows.placement import scheduled

_WHERE = "Where to run. The default is `compile`, and for a fusion that passes there `gpu`, or with no GPU `cpu`."
_COMMAND = (
    "Your own test. It gets a script's path in place of {}, or last. "
    "A smaller script is kept if the test ends as it does for FILE."
)


def reduce(
    *,
    on: options.DeviceChoice | None = option("--on", _WHERE),
    match: str | None = option("--match REGEX", "Of several failures, keep the one that matches."),
    command: str | None = option("--command LINE", _COMMAND),
    ablate: bool = option("--ablate", "Also find the nvFuser options that make the failure go away.", False),
    format: options.Format = "script",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    fresh: options.Fresh = False,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    report: Path | None = option("--report PATH", "Write the Markdown report here, not beside the script."),
    nvfuser: options.Nvfuser = None,
    sanitize: options.Sanitize = False,
    probing: Probing,
    selection: Selection,
) -> None:
    """Shrink a failing fusion to the smallest script that fails the same way.

    Example: fuseir reduce repro.py --nvfuser 0.2.22 -o small.py
    """
    from fuseir.report.blame import blame_lines
    from fuseir.report.reduce import reduction_json, reduction_markdown, summary
    from fuseir.workflows.reduce import reduction
    from fuseir.workflows.reduce.files import files_beside

    probing = probing._replace(on=on, nvfuser=nvfuser, sanitize=sanitize)
    script, report = (output, report) if format == "script" else files_beside(output, report)
    with Terminal() as terminal, scheduled(probing, scheduler, jobs, terminal) as (probing, jobs):
        searching = Searching(match, command, jobs, fresh)
        found = reduction.reduce(selection, probing, searching, terminal, ablate, script, report)
    writing.write(reduction_markdown(found, command), found.files.report)
    for line in blame_lines(found.blame) if found.blame else ():
        terminal.notify(line)
    terminal.notify(f"reduced {summary(found)}; the report is in {found.files.report}")
    if format == "script":
        terminal.say(wrong_ending(output, format), selection.source)
        text = found.script
    else:
        text = _in_format(found, format, output)
    if output is not None and (output is not script or not is_rewritable(output)):
        writing.write(text, output)
    added = {} if format == "script" else {"format": format, "text": text}
    writing.write_report(as_json, reduction_json(found) | added, text if output is None else "")


def _in_format(found: Reduction, format: str, output: Path | None) -> str:
    """The reduced fusion, with the input values and the options that its failure had."""
    from fuseir.analysis.reference.inputs import load_inputs
    from fuseir.ir.graph import without_lines
    from fuseir.probe.job import nvfuser_options

    return writing.fusion_text(
        without_lines(found.fusion),
        str(found.files.script),
        format,
        output,
        api=found.api,
        release=found.nvfuser,
        tensors=load_inputs(found.files.inputs) if found.files.inputs else None,
        tensors_file=found.files.inputs,
        environment=nvfuser_options(),
    )
