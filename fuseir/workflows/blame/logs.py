"""The blame for what a log shows, with no run."""

from collections.abc import Sequence

from fuseir.analysis.passes import first_fault
from fuseir.explanations import Blame
from fuseir.ir import Fusion
from fuseir.ir.graph import producers
from fuseir.probe.outcome import Outcome
from fuseir.workflows.blame.errors import IN_A_SEGMENT, cause_in, failed_segment, located
from fuseir.workflows.blame.failures import failure_in
from fuseir.workflows.blame.faults import explains, second_expansion, with_fault
from fuseir.workflows.blame.progress import Reached, pass_after, passes_printed, reached_in_log


def blame_log(stages: Sequence[Fusion], log_text: str, *, values: bool = True) -> Blame | None:
    """What a log shows to be at fault: a failure of nvFuser's, or IR that goes wrong. None if it shows neither.

    `stages` are those of one compilation in the log. With `values`, each that changed is evaluated on torch. Lines are
    the log's.
    """
    said: list[str] = []
    failure = failure_in(log_text)
    found = _of_error(stages, log_text, failure, said) if failure else None
    fault = first_fault(stages, values=values and failure is None) if stages else None
    fault = fault or (second_expansion(stages) if failure else None)
    if fault and (found is None or explains(fault, found)):
        found = with_fault(found or Blame(), fault, stages[-1], said)._replace(line=fault.line)
    return found and found._replace(evidence=tuple(said))


def _of_error(stages: Sequence[Fusion], log: str, failure: Outcome, said: list[str]) -> Blame:
    group, text = cause_in(failure.stderr, None)
    reached = reached_in_log(log)
    found = located(text, text.partition("Exception raised from ")[0].partition("\n\n")[0], reached)
    said += found.evidence
    if failure.kind == "crash" and found.stage is None:
        said.append("A crash leaves no native stack in a log, and may not be nvFuser's: run the fusion to learn more.")
    if reached.stage and found.pass_name is None:
        # Another compilation in the log may have gone further.
        orders = map(passes_printed, log.split("after pre-segmenter optimization passes"))
        found = found._replace(pass_name=next(filter(None, (pass_after(reached.passes, one) for one in orders)), None))
        said += ["The log does not name the pass that fails: run the fusion to learn it."] * (not found.pass_name)
    whole = next((stage for stage in reversed(stages) if stage.segments), None)
    if whole is None or found.stage not in IN_A_SEGMENT:
        return found
    maker = producers(whole.ops).get(found.tensor or "")
    found = found._replace(line=maker and maker.line)
    at = failed_segment(whole, group, text, Reached(), said)
    return found if at is None else found._replace(segment=at, scheduler=whole.segments[at].scheduler)
