"""The blame for an error, a crash or a timeout, from a run that has it."""

from fuseir.explanations import Blame
from fuseir.frontend.definition import Definition
from fuseir.ir import Fusion
from fuseir.ir.graph import dead_ends, defined, producers, with_dead_ends_returned
from fuseir.workflows.blame.bench import Bench
from fuseir.workflows.blame.errors import IN_A_SEGMENT, cause_in, failed_segment, located
from fuseir.workflows.blame.faults import explains, second_expansion, with_fault
from fuseir.workflows.blame.progress import Reached, pass_after, passes_printed
from fuseir.workflows.blame.rerun import Rerun
from fuseir.workflows.blame.segments import alone, leading_to
from fuseir.workflows.blame.shapes import reshaped
from fuseir.workflows.blame.tensors import cut_after, first_failing
from fuseir.workflows.stages import with_stage_dumps


def blame_raised(bench: Bench, again: Rerun, said: list[str]) -> Blame:
    outcome, signature = again.outcome, bench.failure.signature
    group, text = cause_in(outcome.stderr, signature)
    is_defining = outcome.stage == "define"
    reached = (
        Reached("define", "It fails as it is defined, before any execution.", True) if is_defining else again.reached
    )
    found = located(text, cause_in(outcome.message, signature)[1], reached)
    said += found.evidence
    if others := [other for other in bench.failure.signatures if other != signature]:
        said.append(f"Other segments fail too, and are not explained here: {'; '.join(others)}.")
    if is_defining:
        return found._replace(line=_failing_line(bench, said))
    if reached.stage == "pass" and reached.is_exact:
        found = found._replace(pass_name=_next_pass(bench, reached.passes) or found.pass_name)
    fault = again.fault()[0] or second_expansion(again.stages)
    if fault and explains(fault, found):
        return with_fault(found, fault, again.stages[-1], said)
    whole = again.segmented
    if whole is None or found.stage not in IN_A_SEGMENT:
        return found
    # Once a segment has begun to run, the last one that was compiled says nothing.
    is_compiling = found.stage == reached.stage or found.stage != "kernel"
    at = failed_segment(whole, group, text, reached if is_compiling else Reached(), said)
    found = found._replace(segment=_first_to_fail_alone(bench, whole, said) if at is None else at)
    if found.stage == "kernel" and found.segment is not None and again.has_segment_dumps:
        return _fed_wrongly(found, found.segment, whole, outcome.dump, said)
    return found


def _next_pass(bench: Bench, printed: tuple[str, ...]) -> str | None:
    """The pass after those that printed, in the order that this release shows for a plain copy of a tensor."""
    fd = Definition()
    fd.add_output(fd.add("set", x=fd.define_tensor([2], True)))
    job = with_stage_dumps(bench.about(fd.finish(), None).job._replace(reference=None), bench.release)
    return pass_after(printed, passes_printed(bench.run(job.up_to_segments(), "listing the passes").dump))


def _first_to_fail_alone(bench: Bench, whole: Fusion, said: list[str]) -> int | None:
    for at in leading_to(whole, range(len(whole.segments))):
        if bench.is_alike(alone(bench, whole, at, None).outcome):
            said.append(f"Segment {at} is the first that fails in the same way when it is run alone.")
            return at
    said.append("No segment fails like this when it is run alone.")
    return None


def _fed_wrongly(found: Blame, failed: int, whole: Fusion, dump: str, said: list[str]) -> Blame:
    """Pass the blame on to a segment that gives the failing one a tensor of the wrong shape, if there is one."""
    taken = {value.name for value in whole.segments[failed].inputs}
    cause = next((one for one in reshaped(whole, dump) if one.tensor in taken), None)
    if cause is None:
        return found
    said += [
        f"Segment {failed} fails since it gets {cause.tensor} in the wrong shape from segment {cause.segment}.",
        cause.evidence,
    ]
    return found._replace(stage=cause.stage, segment=cause.segment, tensor=cause.tensor)


def _failing_line(bench: Bench, said: list[str]) -> int | None:
    """The line of the first op that nvFuser does not accept."""
    source = bench.trial.fusion
    fusion = with_dead_ends_returned(source) if dead_ends(source) else source

    def fails(name: str) -> bool:
        return bench.is_alike(bench.outcome_of(cut_after(fusion, name), None, f"defining it up to {name}"))

    returned = {output.value.name for output in fusion.outputs}
    last = next((value.name for value in defined(fusion) if value.name in returned and fails(value.name)), None)
    op = producers(fusion.ops).get(first_failing(fusion, last, fails)[0]) if last else None
    if op:
        said.append(f"The first op that this release does not take is {op.summary}.")
    return op.line if op else None
