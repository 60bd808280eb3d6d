"""Finds the first tensor of a failing fusion that is wrong, by cutting the fusion off after one tensor or another."""

from collections.abc import Callable

from fuseir.ir import Fusion, Output
from fuseir.ir.graph import defined, normalized, pruned
from fuseir.read.recovery import concatenated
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
    needs = _needs(fusion)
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
    return last, not suspects and not unknown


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
        said.append(f"{output} is wrong only beside the segment's other outputs.")
        return _seen_in_kernel(bench, part, output, said) or output
    name, is_sure = first_failing(fusion, output, fails)
    if is_sure:
        said.append(f"Cut off after {name} the segment is wrong, and cut off before it, it is right.")
    else:
        said.append(f"Cut off after {name} the segment is wrong. Not all of the tensors before it could be tried.")
    _seen_in_kernel(bench, Part(cut_after(fusion, name), tensors, outcomes[name]), name, said)
    return name


def _seen_in_kernel(bench: Bench, part: Part, name: str, said: list[str]) -> str | None:
    """The first tensor that is wrong when the kernel which gets `name` wrong also returns all that leads to it."""
    fusion, tensors, outcome = part
    needs = _needs(fusion)
    before = [one for one in needs if one in needs.get(name, ()) and one != name]
    if not before:
        return None
    watched = returning(fusion, before)
    seen = bench.outcome_of(watched, tensors, f"returning what leads to {name}")
    how, wrong = "When the tensors before it are returned too", wrong_results(watched, seen)
    if seen.kind == "ok":
        said.append(f"{how}, all is right: looking at them hides the fault.")
    elif name not in wrong or schedulers(seen.segments) != schedulers(outcome.segments):
        said.append(f"{how}, it is scheduled or fails in another way, which shows nothing.")
    elif first := next((one for one in before if one in wrong), None):
        said.append(f"{how}, {first} is already wrong in that kernel.")
        return first
    else:
        said.append(f"{how}, they are right.")
    return None
