"""Rewrites a fusion, warns of what that risks, and verifies the result on torch and in real nvFuser."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from fuseir.analysis.sizes import Sized, sized
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import Diagnostic, FuseirError, error, note
from fuseir.rewrite import driver
from fuseir.workflows.loading import Loaded, load
from fuseir.workflows.options import Listener, Probing, Selection, located_in
from fuseir.workflows.placement import as_asked, device_of, with_values
from fuseir.workflows.rewrite.remarks import closing_line, hazards


def rewrite(
    selection: Selection,
    flags: Collection[str],
    probing: Probing,
    listener: Listener,
    verify: bool = False,
    explain: bool = False,
    say_assumptions: bool = True,
    rules: Sequence[str] = (),
) -> tuple[Loaded, list[Diagnostic]]:
    """The rewritten fusion, and what was found on the way, which ends in an error if it failed to verify.

    Otherwise it ends in a note of what changed. That one is for the caller to say, once it has said all else.
    """
    for text in rules:
        driver.choice_of(text)
    probing, is_own_choice = _placed(probing, verify, listener)
    # Axes can be repaired in a fusion that is broken in other ways too.
    loaded = load(selection, listener, whole=selection.content is None)
    measured: list[str] = []

    def findings(result: driver.Rewritten) -> Iterator[Diagnostic]:
        yield from (note(step.rule, step.message, step.line) for step in result.steps if explain or step.is_caution)
        yield from result.diagnostics
        if result.changed:
            yield from hazards(loaded.fusion, result.fusion, probing.nvfuser)
        if probing.on is None:
            return
        before = sized(loaded.fusion)
        if say_assumptions:
            listener.say([*assumptions(loaded.fusion), *before.sizes.diagnostics], loaded.source)
        if probing.on == "torch":
            yield _on_torch(before, loaded.tensors, result, listener)
            measured.append("verified on torch alone")
            return
        from fuseir.workflows.rewrite.in_nvfuser import Comparison

        after = sized(result.fusion._replace(examples=before.sizes.examples))
        comparison = Comparison((before, after), loaded, probing, listener, is_own_choice)
        yield _on_torch(before, loaded.tensors, result, listener)
        yield from comparison.findings()
        measured.extend(comparison.measured)

    said = []
    with located_in(selection.file):
        result = driver.rewrite(loaded.fusion, flags, rules)
        for found in findings(result):
            said.append(found)
            listener.say([found], loaded.source)
            if found.severity == "error":
                break
        else:
            said.append(closing_line(loaded.fusion, result, measured, explain))
    return loaded._replace(fusion=result.fusion), said


def _placed(probing: Probing, verify: bool, listener: Listener) -> tuple[Probing, bool]:
    """The options with the place to verify, if there is one, and whether fuseir chose it."""
    wants_nvfuser = probing.nvfuser or probing.gpu
    if wants_nvfuser and probing.on == "torch":
        raise FuseirError("bad-usage", "--nvfuser and --gpu go with `--on compile`, `cpu` or `gpu`")
    is_own_choice = as_asked(probing).on is None
    if wants_nvfuser and verify:
        probing = with_values(probing, "--verify in a release needs values", listener)
    probing = probing._replace(on=as_asked(probing).on or ("compile" if wants_nvfuser else "torch" if verify else None))
    if probing.on not in (None, "torch"):
        # Bad options are refused before any work.
        device_of(probing)
        probing.limits()
    return probing, is_own_choice


def _on_torch(before: Sized, tensors: Sequence[Any] | None, result: driver.Rewritten, listener: Listener) -> Diagnostic:
    with listener.waiting("comparing before and after with torch"):
        from fuseir.analysis.reference.compare import depends_on_chance
        from fuseir.analysis.reference.verify import verify
        from fuseir.analysis.replay import numbered, replays

        after, reorders = result.fusion, result.reorders_sums
        found = verify(before.fusion, after, tensors, reorders)
        if difference := found.difference:
            return error("values-changed", f"the rewrite changed a result: {difference}")
        calls = replays(before)
        for at, (call, _, own, _) in enumerate(calls):
            if at and own is not None and (difference := verify(own.fusion, after, None, reorders).difference):
                message = f"the rewrite changed a result of {numbered(calls, at)}: {difference}"
                return error("values-changed", message, call.line)
    chance = "; outputs that depend on chance were compared in shape only" if any(depends_on_chance(after)) else ""
    rounding = ", but for the rounding of sums that are added in another order" if reorders else ""
    message = f"torch gives the same values before and after{rounding}, with: {', '.join(found.compared)}{chance}"
    return note("verified", "\n  ".join((message, *found.unchecked)))
