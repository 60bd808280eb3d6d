"""Whether a failure comes from arguments that do not fit the fusion, which is no fault of nvFuser's."""

from fuseir.analysis.guard.mismatches import fusion_mismatches
from fuseir.analysis.replay import Replay
from fuseir.diagnostics import FuseirError
from fuseir.explanations import Blame
from fuseir.ir import Example, Fusion
from fuseir.workflows.blame.bench import Bench


def _misfit(fusion: Fusion, replay: Replay) -> tuple[str, str | None] | None:
    """Why a call's arguments do not fit, and the input that is meant if that is known."""
    given = [one._replace(device=None) for one in replay.call.examples if one is not None]
    try:
        found = fusion_mismatches(fusion._replace(examples=()), given)
    except FuseirError:
        found = []
    error = next((one for one in found if one.severity == "error"), None)
    if error is None:
        return (replay.misfit, None) if replay.misfit else None
    return error.message, next(iter(error.values), None)


def _fitting(replay: Replay, fusion: Fusion) -> tuple[Example | None, ...]:
    """Arguments of a call's own sizes if those fit, and with the dtypes and strides that the fusion asks for."""
    examples = (replay.given.sizes.examples if replay.given else fusion.examples) or ()
    return tuple(one and one._replace(stride=None, dtype=None, device=None) for one in examples)


def blame_arguments(bench: Bench, said: list[str]) -> Blame | None:
    """The blame if the failing call's arguments do not fit the fusion, and the failure goes with arguments that do."""
    fusion, replay = bench.trial.fusion, bench.trial.calls[bench.failure.call]
    if bench.failure.stage == "define" or (misfit := _misfit(fusion, replay)) is None:
        return None
    why, name = misfit
    control = bench.outcome_of(fusion._replace(examples=_fitting(replay, fusion)), None, "trying arguments that fit")
    if bench.is_alike(control):
        said.append(f"The arguments do not fit the fusion ({why}), but it fails in the same way with some that do.")
        return None
    fates = {"ok": "With arguments that fit, it passes.", "unavailable": "Arguments that fit could not be tried."}
    fate = fates.get(control.kind, f"With arguments that fit, it fails in another way: {control.signature}.")
    evidence = f"The fault is in the arguments, and not in nvFuser: {why}.", fate
    return Blame("define", tensor=name, line=replay.call.line, evidence=evidence)
