"""Lays the blame on a stage whose printed IR is at fault."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fuseir.analysis.passes import Fault
from fuseir.analysis.passes.stages import damage, pass_of, title
from fuseir.explanations import Blame
from fuseir.ir import Fusion, Op
from fuseir.ir.arithmetic import constant
from fuseir.words import sentence
from fuseir.workflows.blame.segments import owner_of


def _expanded_again(stage: Fusion) -> Iterator[tuple[Op, int, int]]:
    for op in stage.ops:
        for old, new in zip(op.tensors[0].dims, op.out.dims, strict=False) if op.kind == "expand" else ():
            was, now = constant(old.size), constant(new.size)
            if old.is_expanded and was and now and was not in (1, now):
                yield op, was, now


def second_expansion(stages: Sequence[Fusion]) -> Fault | None:
    """The pass that leaves an expand of an axis which has another size already. It type-checks, and ATen refuses it."""
    for at, (before, stage) in enumerate(pairwise(stages), 1):
        if any(_expanded_again(before)):
            break
        if pass_of(stage) and ":" in before.stage and not damage(before):
            for op, was, now in _expanded_again(stage):
                message = f"{title(stage)} is broken: {op.summary} expands an axis of size {was} to {now}"
                return Fault(at, "pass", pass_of(stage), op.out.name, message, op.line, "broken")
    return None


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
