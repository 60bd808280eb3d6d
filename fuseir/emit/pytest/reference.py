"""What a test compares one call with: eager PyTorch for the results that have a reference, and their tolerances."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.draws import seeds_for
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import require_memory, sized_for
from fuseir.analysis.reference.judge import Expectation
from fuseir.analysis.reference.tolerances import Tolerance, guessed, is_affordable, measured
from fuseir.analysis.sizes import Sized
from fuseir.analysis.validate import Valid
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.emit.eager.function import eager_function
from fuseir.ir import Output
from fuseir.ir.graph import pruned


class Reference(NamedTuple):
    given: Sized | None = None
    """The part of the fusion that torch can compute, if there is one."""
    tolerances: Sequence[Tolerance] = ()
    """One for each of that part's `places`."""
    seeds: Sequence[int] = (0,)
    on_host: bool = False
    """Whether the inputs are drawn, and torch computes, on the CPU. The tolerances were measured there."""
    caveats: Sequence[Diagnostic] = ()


def reference_for(given: Sized, tensors: Sequence[Any] | None, coarseness: float) -> Reference:
    """Measure tolerances on the user's `tensors`, or else on the inputs that `run` tries."""
    part, caveats = _computable_part(given)
    if part is None:
        return Reference(caveats=caveats)
    try:
        if is_affordable(part):
            draws = _draws(part, tensors, seeds_for(given) if tensors is None else [0])
            return Reference(part, measured(list(draws.values()), coarseness), list(draws), True, caveats)
    except FuseirError as failure:
        if failure.diagnostic.code != "too-large":
            return Reference(caveats=[_unchecked("no value is checked", failure)])
    tolerances = guessed(part.fusion)
    message = (
        "the fusion is too large to measure tolerances, so they are guessed from its dtypes. "
        "A right result may fail where sums cancel or a comparison is close; reduce the fusion first, or pass --shape"
    )
    if not all(tolerance.is_exact for tolerance in tolerances):
        caveats.append(warning("tolerances-guessed", message))
    return Reference(part, tolerances, caveats=caveats)


def _draws(given: Sized, tensors: Sequence[Any] | None, seeds: Sequence[int]) -> dict[int, Expectation]:
    require_memory(*given)
    found: dict[int, Expectation] = {}
    for seed in seeds:
        inputs = make_inputs(given.sizes.examples, seed) if tensors is None else tensors
        draw = Expectation(found[seeds[0]].given if found else sized_for(given.fusion, inputs), inputs)
        # A later draw may divide an integer by 0.
        with contextlib.suppress(FuseirError) if found else contextlib.nullcontext():
            draw.own()
            found[seed] = draw
    return found


def _computable_part(given: Sized) -> tuple[Sized | None, list[Diagnostic]]:
    def part(outputs: Sequence[Output]) -> Sized:
        return given._replace(fusion=Valid(*pruned(given.fusion._replace(outputs=tuple(outputs)))))

    with contextlib.suppress(FuseirError):
        eager_function(whole := part(given.fusion.outputs), "reference")
        return whole, []
    kept, caveats = [], []
    for output in given.fusion.outputs:
        try:
            eager_function(part([output]), "reference")
            kept.append(output)
        except FuseirError as refusal:
            if output.into is not None:
                # Any output may be a view of the input that it updates.
                return None, [_unchecked("no value is checked", refusal)]
            caveats.append(_unchecked(f"only the shape and the dtype of {output.value.name} are checked", refusal))
    return part(kept) if kept else None, caveats


def _unchecked(what: str, why: FuseirError) -> Diagnostic:
    return warning("values-unchecked", f"{what}: {why.diagnostic.message}", why.diagnostic.line)
