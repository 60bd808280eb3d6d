from pathlib import Path

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Probing, Searching, Selection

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
    jobs: options.Jobs = 1,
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
    from fuseir.report.reduce import reduction_json, reduction_markdown, summary
    from fuseir.workflows.reduce import reduction
    from fuseir.workflows.reduce.files import is_rewritable

    probing, searching = (
        probing._replace(on=on, nvfuser=nvfuser, sanitize=sanitize),
        Searching(match, command, jobs, fresh),
    )
    with Terminal() as terminal:
        found = reduction.reduce(selection, probing, searching, terminal, ablate, output, report)
    writing.write(reduction_markdown(found, command), found.files.report)
    terminal.notify(f"reduced {summary(found)}; the report is in {found.files.report}")
    if output is not None and not is_rewritable(output):
        writing.write(found.script, output)
    writing.write_report(as_json, reduction_json(found), found.script if output is None else "")
