"""Lays the blame on a stage whose printed IR is at fault."""

from fuseir.analysis.passes import Fault
from fuseir.explanations import Blame


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def with_fault(found: Blame, fault: Fault, said: list[str]) -> Blame:
    """The blame, moved to the stage at which the IR went wrong. What failed later is then only a symptom."""
    if found.stage not in (None, fault.stage):
        said.append(f"It fails at the stage `{found.stage}`, but the IR is wrong before that.")
    said.append(sentence(fault.message))
    return found._replace(stage=fault.stage, pass_name=fault.pass_name, tensor=fault.tensor)
