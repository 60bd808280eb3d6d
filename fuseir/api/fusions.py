"""The public functions that need no nvFuser. Each imports what it needs when it is called, to keep start-up short."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fuseir.api.calls import FUSIONS, LIST, LIST_OR_TENSOR, WHICH, Caller, Execute, public, selection_of
from fuseir.diagnostics import Diagnostic
from fuseir.emit.formats import Request, write
from fuseir.ir import Fusion
from fuseir.ir.graph import require_count
from fuseir.records import Evaluation
from fuseir.workflows.loading import load, stream_fusions


@public()
def read_all(source: str | os.PathLike[str], *, execute: Execute = False) -> list[Fusion]:
    """Every fusion in a dump, a log, a script or fuseir's JSON. A string with a line break is the text itself."""
    from fuseir.read.context import with_context

    said: list[Diagnostic] = []
    caller = Caller()
    try:
        fusions = list(stream_fusions(selection_of(source, execute=execute), said, caller))
    finally:
        caller.say(said)
    fusions = [with_context(fusions, at) for at in range(len(fusions))]
    caller.say(found for fusion in fusions for found in fusion.diagnostics)
    caller.warn_of_errors(fusions)
    return fusions


@public(fusion=WHICH)
def read(
    source: str | os.PathLike[str],
    *,
    fusion: int | str | None = None,
    segment: int | None = None,
    shapes: Mapping[str, Sequence[int] | complex] | None = None,
    fills: Mapping[str, complex | str] | None = None,
    permutations: Mapping[str, Sequence[int]] | None = None,
    aliases: Mapping[str, str] | None = None,
    execute: Execute = False,
) -> Fusion:
    """One fusion: by default the first complete one. The options are those of the command line."""

    def pairs(given: Mapping[str, Any] | None) -> list[str]:
        return [f"{name}={list(value) if isinstance(value, tuple) else value}" for name, value in (given or {}).items()]

    selection = selection_of(source, fusion=fusion, execute=execute)._replace(segment=segment, shapes=pairs(shapes))
    selection = selection._replace(fills=pairs(fills), permutations=pairs(permutations), aliases=pairs(aliases))
    found = load(selection, caller := Caller(), whole=False).fusion
    caller.warn_of_errors([found])
    return found


@public(fusion=FUSIONS)
def check(fusion: Fusion | Sequence[Fusion], *, nvfuser: str | None = None) -> list[Diagnostic]:
    """Broken invariants as errors and hazards as warnings. `nvfuser` adds that release's known miscompilations.

    Given all the fusions of a log of passes, it also names the first pass that is at fault.
    """
    from fuseir.workflows.check import findings, pass_findings

    fusions = [fusion] if isinstance(fusion, Fusion) else fusion
    found, unreadable = findings(fusions, nvfuser and os.fspath(nvfuser))
    return [one for one in (*unreadable, *pass_findings(fusions)[1], *found) if one.severity != "note"]


@public()
def emit(fusion: Fusion, *, format: str = "script", api: str = "direct", nvfuser: str | None = None) -> str:
    """The fusion as a `script`, as eager `torch`, as a `pytest` or `cpp` test, as nvFuser's `ir`, or as `json`."""
    (caller := Caller()).say(fusion.diagnostics)
    return write(fusion, format, Request(caller.say, None if api == "auto" else api, nvfuser and os.fspath(nvfuser)))


@public(inputs=LIST)
def evaluate(fusion: Fusion, inputs: Sequence[Any] | None = None, *, seed: int = 0) -> Evaluation:
    """Compute the results with torch, on the CPU. With no inputs, random ones are made from `seed`."""
    from fuseir.analysis.caveats import prepare
    from fuseir.analysis.reference import interpreter
    from fuseir.analysis.reference.inputs import describe
    from fuseir.analysis.replay import caveats, replays
    from fuseir.workflows.run import load_guarded

    (caller := Caller()).say(fusion.diagnostics)
    if inputs is not None:
        require_count(fusion := fusion.called_once(describe(inputs := list(inputs))), len(fusion.examples))
    else:
        load_guarded(selection_of(fusion), caller, needs_layout=False)
    given = prepare(fusion, caller.say)
    caller.say(caveats(replays(given)) if inputs is None else ())
    return interpreter.evaluate(given.fusion, inputs, seed=seed)


@public(inputs=LIST_OR_TENSOR)
def guard(
    expected: Fusion | str | Sequence[str], inputs: Sequence[Any], *, grad_enabled: bool | None = None
) -> list[Diagnostic]:
    """Every way in which live inputs do not fit a fusion, or types in TorchScript's spelling. Empty if they fit.

    Grad mode is torch's current one unless it is given.
    """
    from fuseir.analysis.guard.mismatches import live_mismatches

    return live_mismatches(expected, inputs, grad_enabled)
