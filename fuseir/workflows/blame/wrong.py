"""The blame for wrong values or a wrong shape, from a run that has them."""

from typing import Any

from fuseir.explanations import Blame
from fuseir.ir import Fusion
from fuseir.probe.verdict import OTHER_KIND
from fuseir.words import in_prose, sentence
from fuseir.workflows.blame.bench import Bench
from fuseir.workflows.blame.faults import with_fault
from fuseir.workflows.blame.rerun import Rerun
from fuseir.workflows.blame.segments import Part, alone, leading_to, observed, owner_of, schedulers, wrong_results
from fuseir.workflows.blame.shapes import reshaped
from fuseir.workflows.blame.tensors import first_wrong_tensor


def blame_wrong(bench: Bench, again: Rerun, tensors: list[Any] | None, said: list[str]) -> Blame:
    """`tensors` are the inputs on which it is wrong, if the device has values."""
    is_of_kind, whole = again.outcome.signature == OTHER_KIND, again.segmented
    fault, unchecked = again.fault(not is_of_kind, tensors)
    said += map(sentence, unchecked)
    if fault:
        return with_fault(Blame(), fault, again.stages[-1], said)
    if whole is None:
        said.append("nvFuser printed no segments that fuseir could read.")
        return Blame()
    is_miscounted = is_of_kind and not wrong_results(again.source, again.outcome)
    if is_miscounted and all(len(stage.outputs) < len(again.source.outputs) for stage in again.stages):
        listed = f"{len(whole.outputs)} of the {len(again.source.outputs)} outputs and updates"
        said.append(f"From the first IR that nvFuser prints, it lists only {listed} that the script adds.")
        return Blame("define")
    checked = "has the right shapes" if is_of_kind else "computes the right values on torch"
    said.append(f"{'As far as it was checked, the' if unchecked else 'The'} IR {checked} up to its segments.")
    outputs = _wrong_outputs(again, whole)
    owners = [at for name in outputs if (at := owner_of(whole, name)) is not None]
    order = leading_to(whole, owners or range(len(whole.segments)))
    if is_of_kind and again.has_segment_dumps:
        changed = [one for one in reshaped(whole, again.outcome.dump) if one.segment in order]
        if cause := min(changed, key=lambda one: (one.tensor not in outputs, order.index(one.segment)), default=None):
            said.append(cause.evidence)
            return Blame(cause.stage, segment=cause.segment, tensor=cause.tensor)
    return _among_segments(bench, whole, order, outputs, tensors, said)


def _wrong_outputs(again: Rerun, whole: Fusion) -> list[str]:
    """The outputs that are wrong, by their names in nvFuser's IR."""
    wrong, source = wrong_results(again.source, again.outcome), again.source
    pairs = zip(source.outputs, whole.outputs, strict=True) if len(source.outputs) == len(whole.outputs) else ()
    return [theirs.value.name for ours, theirs in pairs if ours.value.name in wrong]


def _among_segments(
    bench: Bench, whole: Fusion, order: list[int], outputs: list[str], tensors: list[Any] | None, said: list[str]
) -> Blame:
    unclear: list[str] = []
    for at in order:
        part: Part = alone(bench, whole, at, tensors)
        is_faithful = schedulers(part.outcome.segments) == schedulers([whole.segments[at]])
        if bench.is_alike(part.outcome) and is_faithful:
            cleared = order[: order.index(at)]
            before = ", and those that run before it are right" if cleared and not unclear else ""
            said.append(f"Segment {at} is wrong when it is run alone on torch's values{before}.")
            said += [f"Alone, segment {in_prose(unclear)} could not be run as in the whole."] * bool(unclear)
            return Blame("kernel", segment=at, tensor=first_wrong_tensor(bench, part, said))
        if part.outcome.kind != "ok" or not is_faithful:
            unclear.append(str(at))
    but = f", though segment {in_prose(unclear)} could not be run as in the whole" if unclear else ""
    said.append(f"No segment is wrong when it is run alone{but}.")
    if updated := [into for _, into, _ in whole.outputs if into]:
        said.append(f"It updates {in_prose(updated)} in place, and a segment may read what another has overwritten.")
    if len(order) == 1 and outputs:
        said.append(f"Only segment {order[0]} has a part in {outputs[0]}, which is wrong.")
        tensor: str | None = outputs[0]
    else:
        tensor, evidence = observed(bench, whole, order, tensors)
        said.append(evidence)
    if tensor is None:
        said += [f"So all that is known is that the output {in_prose(outputs)} is wrong."] * bool(outputs)
        return Blame()
    return Blame("segment" if updated and len(whole.segments) > 1 else "kernel", None, owner_of(whole, tensor), tensor)
