"""The first stage of a compilation that is broken, or that computes something else than the one before it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from fuseir.analysis.check.checker import check
from fuseir.analysis.passes.counterparts import parting
from fuseir.analysis.passes.guesses import with_fills_of
from fuseir.analysis.passes.stages import damage, pass_of, prints_alike, title, with_known_arguments
from fuseir.analysis.sizes import Sized, sized
from fuseir.diagnostics import FuseirError, first_error
from fuseir.explanations import Stage
from fuseir.ir import ONE, Example, Fusion, Output, Tensor, dtypes
from fuseir.ir.graph import is_printed, producers

Kind = Literal["broken", "type", "values"]
_STAGES: dict[str, Stage] = {
    "concretized": "concretize",
    "preseg": "pass",
    "before-segmentation": "pass",
    "segmented": "segment",
}


class Fault(NamedTuple):
    position: int
    """Among the stages given."""
    stage: Stage
    pass_name: str | None
    """None for another stage, and where the log does not show which of several passes it was."""
    tensor: str | None
    """The first that is wrong, by its name in that stage."""
    message: str
    line: int | None
    kind: Kind
    """The IR breaks a rule, an output has another shape or dtype, or it has other values."""


class _Finding(NamedTuple):
    kind: Kind
    tensor: str | None
    text: str
    line: int | None = None


def _stage_of(fusion: Fusion) -> Stage:
    return "pass" if pass_of(fusion) else _STAGES.get(fusion.stage, "define")


def _broken(stage: Fusion) -> _Finding | None:
    # What the script adds to a stage is not of its printing.
    bare = stage._replace(outputs=tuple(Output(output.value) for output in stage.outputs), examples=())
    found = first_error(check(bare))
    return found and _Finding("broken", next(iter(found.values), None), f"is broken: {found.message}", found.line)


def _sized(stage: Fusion, examples: tuple[Example | None, ...]) -> Sized:
    outputs = tuple(Output(output.value) for output in stage.outputs)
    return sized(stage._replace(outputs=outputs, examples=examples, executions=()))


def _sized_alike(before: Fusion, after: Fusion, examples: tuple[Example | None, ...]) -> tuple[Sized, Sized]:
    """Both stages with one set of sizes. Raises FuseirError if there is none on which they must agree."""
    if (len(before.inputs), len(before.outputs)) != (len(after.inputs), len(after.outputs)):
        raise FuseirError("input-mismatch", "the two list other inputs or outputs")
    b = _sized(after, examples)
    if _stage_of(after) in ("define", "concretize") and any(x.code == "picked-sizes" for x in b.sizes.diagnostics):
        raise FuseirError("no-sizes", "it holds only for the sizes that it was run with, which the log does not give")
    try:
        return _sized(before, b.sizes.examples), b
    except FuseirError:
        a = _sized(before, examples)
        return a, _sized(after, a.sizes.examples)


def _type_of(given: Sized, tensor: Tensor) -> tuple[str, list[int | None]]:
    """A tensor's dtype and sizes. None stands for one that is yet to be decided, or that only torch can work out."""
    undecided = [axis.kind == "?" and axis.size == ONE for axis in tensor.dims]
    sizes = zip(given.sizes.shape_of(tensor), undecided, strict=True)
    return dtypes.torch_name(tensor.dtype), [None if is_open else size for size, is_open in sizes]


def _other_type(before: Sized, after: Sized) -> _Finding | None:
    def differ(x: Tensor, y: Tensor) -> str | None:
        (was, old), (now, new) = _type_of(before, x), _type_of(after, y)
        if was == now and len(old) == len(new) and all(m == n or None in (m, n) for m, n in zip(old, new, strict=True)):
            return None
        return f"{y.name} is {now}{new}, where it was {was}{old}".replace("None", "?")

    outputs, origins = parting(before, after)
    if not any(differ(*pair) for pair in outputs):
        return None
    name, how = next((y.name, how) for x, y in (*origins, *outputs) if (how := differ(x, y)))
    return _Finding("type", name, f"computes something else: {how}")


def _other_values(before: Sized, after: Sized, inputs: Sequence[Any] | None, unchecked: list[str]) -> _Finding | None:
    if not (outputs := parting(before, after).outputs):
        return None
    may_shrink = _stage_of(after.fusion) in ("pass", "segment") and is_printed(before.fusion)
    try:
        from fuseir.analysis.passes.values import wrong_values

        wrong = wrong_values(before, after, outputs, inputs, may_shrink, unchecked)
    except ImportError as failure:
        raise FuseirError("cannot-evaluate", f"its values need torch, which does not load: {failure}") from None
    return wrong and _Finding("values", wrong.tensor, f"computes something else: {wrong.how}")


def _examples(stages: Sequence[Fusion], inputs: Sequence[Any] | None) -> tuple[Example | None, ...]:
    if inputs is None:
        return next((stage.examples for stage in stages if any(stage.examples)), ())
    from fuseir.analysis.reference.inputs import describe

    return describe(inputs)


def _fault(stages: Sequence[Fusion], at: int, sound: int | None, found: _Finding) -> Fault:
    """Place a finding. `sound` is the last stage before it that could be checked."""
    stage, message = stages[at], f"{title(stages[at])} {found.text}"
    follows = sound == at - 1 and ":" in stages[at - 1].stage
    if _stage_of(stage) == "pass" and not follows:
        message += ". The log does not show the IR just before that, so the fault may be older"
    made_by = producers(stage.ops).get(found.tensor or "")
    line = found.line or (made_by and made_by.line) or stage.line
    return Fault(at, _stage_of(stage), pass_of(stage) if follows else None, found.tensor, message, line, found.kind)


def first_fault(
    stages: Sequence[Fusion],
    *,
    values: bool = False,
    inputs: Sequence[Any] | None = None,
    unchecked: list[str] | None = None,
) -> Fault | None:
    """The first fault among the stages of one compilation, which the script that defines it may lead.

    Structure, shapes and dtypes need no torch. With `values`, a stage that changed is also evaluated, on `inputs` or on
    random ones. `unchecked` gets a sentence for each thing that could not be checked.
    """
    said = [] if unchecked is None else unchecked
    examples = _examples(stages, inputs)
    sound, before = None, None
    for at, stage in enumerate(stages):
        if why := damage(stage):
            said.append(f"{title(stage)} was not checked: {why.message}")
            continue
        if before is not None and is_printed(before) and prints_alike(before, stage):
            sound = at
            continue
        found = _broken(stage)
        if before is not None and not found:
            if is_printed(before):
                stage = with_fills_of(before, with_known_arguments(stage, before))
            remarks: list[str] = []
            try:
                a, b = _sized_alike(before, stage, examples)
                found = _other_type(a, b) or (_other_values(a, b, inputs, remarks) if values else None)
            except FuseirError as failure:
                remarks.append(failure.diagnostic.message)
            said += [f"{title(stage)} was not wholly compared with the one before: {why}" for why in remarks]
        if found:
            return _fault(stages, at, sound, found)
        sound, before = at, stage
    return None
