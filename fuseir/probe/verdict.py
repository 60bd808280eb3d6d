"""Judges a run that finished by the shapes and dtypes of its outputs, which every device gives."""

from collections.abc import Sequence
from dataclasses import replace

from fuseir.analysis.replay import OutputType
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome, Outputs

OTHER_KIND = "outputs differ in kind"
"""The signature of a wrong shape, a wrong dtype or a wrong number of outputs."""
OTHER_VALUES = "values differ from torch"
"""The signature of wrong values. It names no output and no pattern, since those change as a fusion shrinks."""


def mismatched(outcome: Outcome, signature: str, difference: str, call: int) -> Outcome:
    return replace(
        outcome, kind="mismatch", signature=signature, signatures=(signature,), message=difference, call=call
    )


def judged(job: Job, outcome: Outcome) -> Outcome:
    """The outcome, or a mismatch in place of an `ok` whose outputs are not those that the job expects.

    It needs nothing that a journal lacks, so it also serves for an outcome that was stored unchecked.
    """
    if outcome.kind == "ok":
        for call, (got, wanted) in enumerate(zip((outcome.outputs, *outcome.later_outputs), job.types, strict=False)):
            if wanted is not None and (difference := _difference(got, wanted)):
                return mismatched(outcome, OTHER_KIND, difference, call)
    return outcome


def _difference(got: Outputs, wanted: Sequence[OutputType]) -> str | None:
    if len(got) != len(wanted):
        return f"there are {len(got)} outputs, not {len(wanted)}"
    for (shape, dtype), want in zip(got, wanted, strict=True):
        sizes = shape if want.shape is None else want.shape
        fits = len(sizes) == len(shape) and all(size in (None, own) for size, own in zip(sizes, shape, strict=True))
        if not fits or want.dtype not in (None, dtype):
            listed = ", ".join("?" if size is None else str(size) for size in sizes)
            return f"output {want.name} is torch.{dtype} {list(shape)}, not torch.{want.dtype or dtype} [{listed}]"
    return None
