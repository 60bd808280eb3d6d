"""Finds, in each compilation of a log of passes, the first pass that breaks the IR or changes what it computes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuseir.analysis.passes import Fault, first_fault
from fuseir.diagnostics import Diagnostic, error, note
from fuseir.ir import Fusion
from fuseir.read.context import compilations, stages_in_context


class FaultyPass(NamedTuple):
    fusion: int
    """The number in the log of the IR after it."""
    fault: Fault

    def to_json(self) -> dict[str, object]:
        fault = self.fault
        return {
            "pass": fault.pass_name,
            "kind": fault.kind,
            "tensor": fault.tensor,
            "fusion": self.fusion,
            "line": fault.line,
        }


def _runs_of_passes(fusions: Sequence[Fusion]) -> Iterator[tuple[list[int], list[Fusion]]]:
    """The numbers and the stages that the passes of each distinct compilation printed."""
    seen = set()
    for places in compilations(fusions):
        own = [at for at in places if ":" in fusions[at].stage]
        # Repeats of a fusion in a log share their ops.
        key = tuple((id(fusions[at].ops), fusions[at].outputs, fusions[at].stage) for at in own)
        if own and key not in seen:
            seen.add(key)
            stages = dict(zip(places, stages_in_context(fusions, places), strict=True))
            yield own, [stages[at] for at in own]


def faulty_passes(fusions: Sequence[Fusion]) -> tuple[list[FaultyPass], list[Diagnostic]]:
    """The passes at fault. The diagnostics are an error for each, and notes on what could not be checked."""
    found, said = [], []
    for places, stages in _runs_of_passes(fusions):
        unchecked: list[str] = []
        fault = first_fault(stages, values=True, unchecked=unchecked)
        said += [note("pass-unchecked", why, stages[0].line) for why in unchecked]
        if fault and fault.stage == "pass":
            found.append(FaultyPass(places[fault.position], fault))
            said.append(error("faulty-pass", fault.message, fault.line, *filter(None, [fault.tensor])))
        elif fault:
            message = "the IR is broken before the first pass, so the passes were not checked"
            said.append(note("pass-unchecked", message, stages[fault.position].line))
    return found, said
