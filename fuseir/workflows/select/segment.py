"""Makes one segment a fusion of its own."""

from collections.abc import Sequence
from typing import Any

from fuseir.analysis.sizes import solve
from fuseir.analysis.validate import validate
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import Example, Fusion, Output, Scalar, Tensor
from fuseir.ir.graph import defined, live_ops, pruned
from fuseir.rewrite.extract import extract
from fuseir.workflows.select.facts import with_examples, with_shapes

_HOW_TO_DUMP = "Dump with NVFUSER_DUMP=segmented_fusion"


def segment_of(fusion: Fusion, index: int, said: list[Diagnostic]) -> Fusion:
    """One segment, counted in printed order, as a fusion of its own with the sizes that it has in the whole."""
    if not 0 <= index < len(fusion.segments):
        held = f"{len(fusion.segments)}, counted from 0" if fusion.segments else f"none. {_HOW_TO_DUMP}"
        raise FuseirError("no-such-segment", f"the fusion has no segment {index}: it has {held}", fusion.line)
    fusion = validate(fusion)
    segment, whole = fusion.segments[index], pruned(fusion)
    sizes = solve(whole)
    said += sizes.diagnostics
    known = {value.name: value for value in defined(whole)}
    own = set(segment.ops)
    listed = {value.name: known[value.name] for value in segment.inputs if value.name in known}
    targets = {output.value.name: output.into for output in whole.outputs}
    outputs = [Output(known[value.name], targets.get(value.name)) for value in segment.outputs if value.name in known]
    # A pad's fill and the target of an in-place update are not printed, so a group may not list them.
    operands = (value for op in live_ops(whole) if op.out.name in own for value in op.operands)
    needs = [value.name for value in operands if isinstance(value, Tensor | Scalar)]
    made = {value.name for op in whole.ops if op.out.name in own for value in op.outputs}
    for name in (*needs, *(output.into for output in outputs if output.into)):
        if name not in made and name in known and (isinstance(known[name], Tensor) or known[name] in whole.inputs):
            listed.setdefault(name, known[name])
    return extract(whole, sizes, list(listed.values()), outputs)._replace(stage="segment", line=segment.line)


def sized_segment(
    whole: Fusion,
    index: int,
    shapes: Sequence[str],
    examples: tuple[Example, ...] | None,
    tensors: list[Any] | None,
    said: list[Diagnostic],
) -> tuple[Fusion, list[Any] | None]:
    """The segment and its actual inputs. Those given are the whole fusion's if they fit it, and else the segment's."""
    names = {value.name for value in whole.inputs}
    outer = [text for text in shapes if text.partition("=")[0].strip() in names]
    failure = None
    if examples is None or len(examples) == len(whole.inputs):
        try:
            sized = with_shapes(with_examples(whole, examples), outer)
            part = with_shapes(segment_of(sized, index, said), [text for text in shapes if text not in outer])
            return part, _boundary_values(sized, part, tensors) if tensors else None
        except FuseirError as raised:
            if examples is None or raised.diagnostic.code != "input-mismatch":
                raise
            failure = raised
    part = segment_of(whole._replace(examples=()), index, [])
    if failure is not None and examples is not None and len(examples) != len(part.inputs):
        raise failure
    return with_shapes(with_examples(part, examples), shapes), tensors


def _boundary_values(whole: Fusion, part: Fusion, tensors: list[Any]) -> list[Any]:
    """What a segment receives when the whole fusion gets these inputs."""
    from fuseir.analysis.reference.interpreter import intermediates

    given = dict(zip((value.name for value in whole.inputs), tensors, strict=True))
    given |= intermediates(whole, tensors, [value.name for value in part.inputs if value.name not in given])
    return [given[value.name] for value in part.inputs]
