"""The public functions that need no nvFuser. Each imports what it needs when it is called, to keep start-up short."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fuseir.api.calls import INDEX, LIST, LIST_OR_TENSOR, Caller, public, selection_of
from fuseir.diagnostics import Diagnostic
from fuseir.emit.formats import Request, write
from fuseir.ir import Fusion
from fuseir.ir.graph import require_count
from fuseir.records import Evaluation
from fuseir.workflows.loading import load, stream_fusions


@public()
def read_all(source: str | os.PathLike[str]) -> list[Fusion]:
    """Every fusion in a dump, a log, a script or fuseir's JSON. A string with a line break is the text itself."""
    from fuseir.read.context import with_context

    said: list[Diagnostic] = []
    fusions = list(stream_fusions(selection_of(source), said, caller := Caller()))
    caller.say([*said, *(found for fusion in fusions for found in fusion.diagnostics)])
    return [with_context(fusions, at) for at in range(len(fusions))]


@public(fusion=INDEX)
def read(
    source: str | os.PathLike[str],
    *,
    fusion: int | None = None,
    segment: int | None = None,
    shapes: Mapping[str, Sequence[int] | complex] | None = None,
    fills: Mapping[str, complex | str] | None = None,
    permutations: Mapping[str, Sequence[int]] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> Fusion:
    """One fusion: by default the first complete one. The options are those of the command line."""

    def pairs(given: Mapping[str, Any] | None) -> list[str]:
        return [f"{name}={list(value) if isinstance(value, tuple) else value}" for name, value in (given or {}).items()]

    selection = selection_of(source)._replace(fusion=fusion, segment=segment, shapes=pairs(shapes), fills=pairs(fills))
    selection = selection._replace(permutations=pairs(permutations), aliases=pairs(aliases))
    return load(selection, Caller(), whole=False).fusion


@public()
def check(fusion: Fusion, *, nvfuser: str | None = None) -> list[Diagnostic]:
    """Broken invariants as errors and hazards as warnings. `nvfuser` adds that release's known miscompilations."""
    from fuseir.workflows.check import findings

    found, unreadable = findings([fusion], nvfuser and os.fspath(nvfuser))
    return [one for one in (*unreadable, *found) if one.severity != "note"]


@public()
def emit(fusion: Fusion, *, format: str = "script", api: str = "direct") -> str:
    """The fusion as a script that needs only torch and nvFuser, as nvFuser's own text, or as fuseir's JSON."""
    return write(fusion, format, Request(Caller().say, None if api == "auto" else api))


@public(inputs=LIST)
def evaluate(fusion: Fusion, inputs: Sequence[Any] | None = None, *, seed: int = 0) -> Evaluation:
    """Compute the results with torch, on the CPU. With no inputs, random ones are made from `seed`."""
    from fuseir.analysis.caveats import prepare
    from fuseir.analysis.reference import interpreter
    from fuseir.analysis.reference.inputs import describe

    if inputs is not None:
        require_count(fusion := fusion._replace(examples=describe(inputs := list(inputs))), len(fusion.examples))
    return interpreter.evaluate(prepare(fusion, Caller().say).fusion, inputs, seed=seed)


@public(inputs=LIST_OR_TENSOR)
def guard(
    expected: Fusion | str | Sequence[str], inputs: Sequence[Any], *, grad_enabled: bool | None = None
) -> list[Diagnostic]:
    """Every way in which live inputs do not fit a fusion, or types in TorchScript's spelling. Empty if they fit.

    Grad mode is torch's current one unless it is given.
    """
    from fuseir.analysis.guard.mismatches import live_mismatches

    return live_mismatches(expected, inputs, grad_enabled)
