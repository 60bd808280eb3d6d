"""Finds the first tensor of a failing fusion that is wrong, by cutting the fusion off after one tensor or another."""

from collections.abc import Callable

from fuseir.ir import Fusion, Output, Tensor
from fuseir.ir.graph import defined, live_ops, normalized, producers, pruned
from fuseir.probe.outcome import Outcome
from fuseir.read.recovery import concatenated
from fuseir.words import in_prose
from fuseir.workflows.blame.bench import Bench
from fuseir.workflows.blame.segments import Part, returning, schedulers, wrong_results

_MOST_PROBES = 16


def cut_after(fusion: Fusion, name: str) -> Fusion:
    """The ops that a tensor needs, with that tensor as the only output."""
    own = [output for output in fusion.outputs if output.value.name == name]
    outputs = own or [Output(value) for value in defined(fusion) if value.name == name]
    return normalized(pruned(fusion._replace(outputs=tuple(outputs))))._replace(domains={})


def _needs(fusion: Fusion) -> dict[str, set[str]]:
    """For each tensor that can be returned, itself and those before it that can. A cat's pads have no call."""
    hidden, found = concatenated(fusion.ops), dict[str, set[str]]()
    for op in fusion.ops:
        before = set[str]().union(*(found.get(tensor.name, ()) for tensor in op.tensors))
        found |= {value.name: before | ({value.name} - set(hidden)) for value in op.results}
    return found


def first_failing(fusion: Fusion, last: str, fails: Callable[[str], bool | None]) -> tuple[str, bool]:
    """Search what a failing tensor needs for one that fails though nothing before it does. Also says if that is sure.

    `fails` gives None where it can't tell. A tensor that passes is taken to clear all that it needs.
    """
    needs, is_sure = _needs(fusion), True
    suspects, unknown = needs.get(last, set()) - {last}, set[str]()
    for _ in range(_MOST_PROBES):
        if not suspects:
            break
        half = (len(suspects) + 1) / 2
        name = min((one for one in needs if one in suspects), key=lambda one: abs(len(needs[one] & suspects) - half))
        verdict = fails(name)
        if verdict:
            last, suspects, unknown = name, (suspects & needs[name]) - {name}, unknown & needs[name]
        elif verdict is None:
            suspects, unknown = suspects - {name}, unknown | {name}
        else:
            suspects, unknown = suspects - needs[name], unknown - needs[name]
    return last, is_sure and not suspects and not unknown


def first_wrong_tensor(bench: Bench, part: Part, said: list[str]) -> str | None:
    """The first tensor of a segment that is wrong. `part` is that segment alone, with its mismatch."""
    fusion, tensors, outcome = part
    listed = wrong_results(fusion, outcome)
    output = next((value.name for value in defined(fusion) if value.name in listed), None)
    if output is None:
        return None
    outcomes = {output: outcome}

    def fails(name: str) -> bool | None:
        outcomes[name] = found = bench.outcome_of(cut_after(fusion, name), tensors, f"cutting it off after {name}")
        return False if found.kind == "ok" else found.fails_like(outcome.signature or "") or None

    if len(fusion.outputs) > 1 and not fails(output):
        said.append(
            f"{output} is wrong only beside the segment's other outputs, so nothing before it could be examined."
        )
        return output
    name, is_sure = first_failing(fusion, output, fails)
    if is_sure:
        said.append(f"Cut off after {name} the segment is wrong, and cut off before it, it is right.")
    else:
        said.append(f"Cut off after {name} the segment is wrong. Not all of the tensors before it could be tried.")
    return _among_operands(bench, Part(cut_after(fusion, name), tensors, outcomes[name]), name, said)


def _among_operands(bench: Bench, part: Part, name: str, said: list[str]) -> str:
    """A tensor, or its operand if that is right by itself and wrong in the kernel that they share."""
    fusion, tensors, outcome = part
    made_by, hidden = producers(live_ops(fusion)), concatenated(fusion.ops)
    read: list[Tensor] = made_by[name].tensors if name in made_by else []
    read = [made_by[one.name].tensors[0] if one.name in hidden else one for one in read]
    operands = list(dict.fromkeys(one.name for one in read if one.name in made_by))
    if not operands:
        return name
    watched = returning(fusion, operands)
    seen: Outcome = bench.outcome_of(watched, tensors, f"returning the operands of {name}")
    how, wrong = f"With {in_prose(operands)} returned too", wrong_results(watched, seen)
    if seen.kind == "ok":
        said.append(f"{how}, all is right: looking hides the fault, which may lie in how {name} reads them.")
    elif name not in wrong or schedulers(seen.segments) != schedulers(outcome.segments):
        said.append(f"{how}, it is scheduled or fails in another way, so they were not seen inside the kernel.")
    elif earlier := next((one for one in operands if one in wrong), None):
        said.append(f"{how}, {earlier} is wrong as well, though it is right without {name}.")
        return earlier
    else:
        said.append(f"{how}, only {name} is wrong.")
    return name
