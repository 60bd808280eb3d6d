"""Lays the blame on a stage whose printed IR is at fault."""

from fuseir.analysis.passes import Fault
from fuseir.explanations import Blame
from fuseir.ir import Fusion
from fuseir.workflows.blame.segments import owner_of


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def explains(fault: Fault, error: Blame) -> bool:
    """Whether a fault in the IR can be the cause of an error. A wrong shape can only fail on real tensors."""
    return fault.kind == "broken" or error.stage == "kernel"


def with_fault(found: Blame, fault: Fault, last: Fusion, said: list[str]) -> Blame:
    """The blame, moved to the stage at which the IR went wrong. `last` is the last stage that was printed."""
    if found.stage not in (None, fault.stage):
        said.append(f"It fails at the stage `{found.stage}`, but the IR is wrong before that.")
    said.append(sentence(fault.message))
    at = owner_of(last, fault.tensor or "")
    scheduler = None if at is None else last.segments[at].scheduler
    return found._replace(
        stage=fault.stage, pass_name=fault.pass_name, segment=at, scheduler=scheduler, tensor=fault.tensor
    )
