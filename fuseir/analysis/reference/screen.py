"""A quick test of results against torch's, for a search that tries many. It passes on what it doubts to `judge`."""

from typing import Any

from fuseir.analysis.reference.compare import kind_difference
from fuseir.ops.spec import torch
from fuseir.records import Evaluation

_TOLERANCES = {2: 2.0**-7, 4: 2.0**-14, 8: 2.0**-40}
"""By the bytes of a float, as a share of an element's size plus the mean size. Narrower floats must be equal."""
_BLOCK = 1 << 26


def is_close(got: Evaluation, own: Evaluation) -> bool:
    """Whether every element is near torch's. False does not mean wrong."""
    pairs = zip([*got.outputs, *got.inputs_after], [*own.outputs, *own.inputs_after], strict=False)
    return len(got.outputs) == len(own.outputs) and all(not kind_difference(*pair) and _agree(*pair) for pair in pairs)


def _agree(got: Any, want: Any) -> bool:
    if not isinstance(want, torch.Tensor):
        return True
    if want.element_size() == 1:
        return bool(torch.equal(got.view(torch.uint8), want.view(torch.uint8)))
    if torch.equal(got, want):
        return True
    if not want.is_floating_point():
        return False
    tolerance, wide = _TOLERANCES[want.element_size()], torch.promote_types(want.dtype, torch.float32)
    for part, wanted in zip(got.reshape(-1).split(_BLOCK), want.reshape(-1).split(_BLOCK), strict=True):
        x, y = part.to(wide), wanted.to(wide)
        usual = y.abs().nan_to_num(0.0, 0.0).mean().item()
        if not torch.isclose(x, y, rtol=tolerance, atol=tolerance * usual, equal_nan=True).all():
            return False
    return True
