import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import unavailable
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import CUT_PROBES, Probing, Question, Selection
from fuseir.workflows.placement import scheduled

_WHERE = (
    "Where to run it. `cpu` and `gpu` also check the values. The default is `compile`, "
    "and for a log that shows segments, passes or a fault, no run at all."
)
_PROBES = "How many small runs may be spent on finding the ops that cause a cut, where nvFuser names none."
_DETAIL = "The detail"


def explain(
    *,
    on: options.DeviceChoice | None = option("--on", _WHERE),
    cuts: bool = option("--cuts", "Every segment and cut. No kernel is compiled.", False, _DETAIL),
    passes: bool = option("--passes", "Every change that a pass made. No kernel is compiled.", False, _DETAIL),
    blame: bool = option("--blame", "The whole failure, and the whole stack.", False, _DETAIL),
    probes: int = option("--probes N", _PROBES, CUT_PROBES, _DETAIL, min=0),
    as_json: options.AsJson = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    nvfuser: options.Nvfuser = None,
    sanitize: options.Sanitize = False,
    probing: Probing,
    selection: Selection,
) -> None:
    """Say why a fusion is cut where it is, what each pass did, and what is to blame for an error or a wrong result.

    Example: fuseir explain repro.py --on cpu
    """
    from fuseir.report.explain import explanation_text
    from fuseir.workflows import explain as workflow

    probing = probing._replace(on=on, nvfuser=nvfuser, sanitize=sanitize)
    question = Question(cuts, passes, blame, probes)
    with Terminal() as terminal, scheduled(probing, scheduler, jobs, terminal) as (probing, jobs):
        found = workflow.explain(selection, probing, terminal, question, jobs)
    is_unavailable = found.outcome == "unavailable"
    writing.write_report(as_json, found.to_json(), "" if is_unavailable else explanation_text(found, question))
    if is_unavailable:
        raise unavailable(found.diagnostics, found.message)
    if found.blame is not None:
        raise typer.Exit(1)
