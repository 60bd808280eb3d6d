"""Whether a later stage computes the values of an earlier one, judged on torch as a device's results are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.analysis.passes.counterparts import Pair, parting
from fuseir.analysis.passes.guesses import kept_pads, open_elements
from fuseir.analysis.passes.shrinking import cost, shrunk
from fuseir.analysis.reference.draws import expectations
from fuseir.analysis.reference.interpreter import NEVER, evaluate
from fuseir.analysis.sizes import Sized, sized
from fuseir.diagnostics import FuseirError
from fuseir.ir import Output
from fuseir.ir.graph import is_printed
from fuseir.words import in_prose

_MOST_ELEMENTS = 4_000_000
"""Over all tensors of a stage. Past it, sizes are made small where that can be done."""
_MOST_IF_FIXED = 100_000_000
_MOST_SUSPECTS = 12


class Wrong(NamedTuple):
    tensor: str
    how: str


def _only(before: Sized, after: Sized, pairs: Sequence[Pair]) -> tuple[Sized, Sized]:
    """Both stages with these tensors as their only outputs."""
    a, b = (
        sized(given.fusion._replace(outputs=tuple(Output(pair[side]) for pair in pairs)))
        for side, given in enumerate((before, after))
    )
    return a, b


def _difference(before: Sized, after: Sized, inputs: Sequence[Any] | None, left_open: list[str]) -> str | None:
    """How the outputs differ, in the elements that no guess decides. `left_open` gets the outputs that have others."""
    harmless = kept_pads(before.fusion, after.fusion) if is_printed(before.fusion) else set()
    masks = [open_elements(given, harmless) for given in (before, after)]
    for expected in expectations(before, inputs, 0, NEVER):
        got, own = evaluate(after.fusion, expected.inputs), expected.own()
        for at, outputs in enumerate(zip(before.fusion.outputs, after.fusion.outputs, strict=True)):
            for mask in (known.get(output.value.name) for known, output in zip(masks, outputs, strict=True)):
                if mask is not None and mask.any():
                    got.outputs[at][mask] = own.outputs[at][mask]
                    left_open.append(outputs[1].value.name)
        if found := expected.judge(got._replace(inputs_after=own.inputs_after)).difference:
            return found
    return None


def _first_wrong(before: Sized, after: Sized, inputs: Sequence[Any] | None) -> Wrong | None:
    outputs, origins = parting(before, after)
    for x, y in [*origins[:_MOST_SUSPECTS], *outputs]:
        is_alike = (x.dtype, before.sizes.shape_of(x)) == (y.dtype, after.sizes.shape_of(y))
        if is_alike and (found := _difference(*_only(before, after, [(x, y)]), inputs, [])):
            # The judge calls it by its earlier name.
            how = found.partition("\n")[0].removeprefix(f"output {x.name} ")
            return Wrong(y.name, f"{y.name}{'' if x.name == y.name else f', which replaces {x.name},'} {how}")
    return None


def wrong_values(
    before: Sized,
    after: Sized,
    outputs: Sequence[Pair],
    inputs: Sequence[Any] | None,
    may_shrink: bool,
    unchecked: list[str],
) -> Wrong | None:
    """The first tensor of `after` that is wrong, if one of `outputs` is. Raises FuseirError if torch can't tell."""
    before, after = _only(before, after, outputs)
    size, remark = max(cost(before), cost(after)), ""
    if size > _MOST_ELEMENTS and may_shrink and (small := shrunk(before, after, _MOST_ELEMENTS)):
        (before, after), inputs, remark = small, None, " (with smaller sizes)"
    elif size > _MOST_IF_FIXED:
        raise FuseirError("too-large", f"its tensors have {size:,} elements, which is too many")
    left_open: list[str] = []
    try:
        wrong = _first_wrong(before, after, inputs) if _difference(before, after, inputs, left_open) else None
    except (RuntimeError, TypeError, IndexError) as failure:
        raise FuseirError("cannot-evaluate", f"torch cannot compare them: {failure}".partition("\n")[0]) from None
    if left_open and not wrong:
        names = in_prose(list(dict.fromkeys(left_open)))
        unchecked.append(f"parts of {names} depend on chance or on what a dump does not print, such as a pad's fill")
    return wrong and wrong._replace(how=wrong.how + remark)
