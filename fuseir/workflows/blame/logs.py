"""The blame for what a log shows, with no run."""

import re
from collections.abc import Sequence

from fuseir.analysis.passes import first_fault
from fuseir.explanations import Blame
from fuseir.ir import Fusion
from fuseir.ir.graph import producers
from fuseir.workflows.blame.errors import IN_A_SEGMENT, cause_in, failed_segment, located
from fuseir.workflows.blame.faults import explains, with_fault
from fuseir.workflows.blame.progress import Reached, pass_after, passes_printed, reached_in_log

_FAILURE = re.compile(
    r"Error from segmentation group|INTERNAL ASSERT FAILED|Exception raised from |Fatal Python error|terminate called"
    r"|Segmentation fault|fuseir-cpu: fault: |\b\w+Error: "
)


def blame_log(stages: Sequence[Fusion], log_text: str) -> Blame | None:
    """What a log shows to be at fault: an error in it, or IR that goes wrong. None if it shows neither.

    `stages` are those of one compilation in the log. Lines are the log's.
    """
    said: list[str] = []
    found = None
    if failure := _FAILURE.search(log_text):
        found = _of_error(stages, log_text, log_text.rfind("\n", 0, failure.start()) + 1, said)
    fault = first_fault(stages) if stages else None
    if fault and (found is None or explains(fault, found)):
        found = with_fault(found or Blame(), fault, stages[-1], said)._replace(line=fault.line)
    return found and found._replace(evidence=tuple(said))


def _of_error(stages: Sequence[Fusion], log: str, start: int, said: list[str]) -> Blame:
    group, text = cause_in(log[start:], None)
    reached = reached_in_log(log)
    found = located(text, text.partition("Exception raised from ")[0].partition("\n\n")[0], reached)
    said += found.evidence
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
