"""Whether two runs gave the same results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fuseir.ir import Fusion, dtypes
from fuseir.ir.graph import tensors
from fuseir.ops import SPECS, has_trait
from fuseir.ops.spec import torch
from fuseir.ops.traits import Trait

_TOLERANCES = {
    "float64": 1e-6,
    "complex128": 1e-6,
    "float32": 1e-3,
    "complex64": 1e-3,
    "float16": 1e-2,
    "bfloat16": 4e-2,
}
_COARSEST = 0.15


def tolerance_for(fusion: Fusion) -> float:
    """A rounding that falls the other way in the narrowest intermediate shows in every output after it."""
    inexact = {tensor.dtype for tensor in tensors(fusion) if (dtypes.category(tensor.dtype) or 0) >= dtypes.FLOATING}
    return max((_TOLERANCES.get(dtype, _COARSEST) for dtype in inexact), default=0.0)


def depends_on_chance(fusion: Fusion) -> list[bool]:
    """For each of the fusion's outputs, whether random numbers or an unspecified order decide its values."""
    returned = {output.value.name for output in fusion.outputs}
    loose: set[str] = set()
    for op in fusion.ops:
        is_random = has_trait(op, Trait.RANDOM)
        drops_out = getattr(op.args.get("dropout_p"), "value", "dropout_p" in op.args)
        if is_random or drops_out or op.args.get("sorted") is False or loose.intersection(op.uses):
            loose.update(value.name for value in op.outputs)
        elif op.kind in SPECS:
            results = zip(op.outputs, SPECS[op.kind].results, strict=False)
            loose |= returned & {value.name for value, result in results if result.is_generator_state}
    return [output.value.name in loose for output in fusion.outputs]


def difference(got: Any, want: Any, tolerance: float | None) -> str | None:
    """How two values differ. With a tolerance of None, only shapes and dtypes count. NaN equals NaN."""
    if not isinstance(got, torch.Tensor) or not isinstance(want, torch.Tensor):
        return None if repr(got) == repr(want) else f"is {got!r}, not {want!r}"
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
    if tolerance is None or not want.numel():
        return None
    got, want = got.cpu(), want.cpu()
    if want.is_floating_point() or want.is_complex():
        wide = torch.complex128 if want.is_complex() else torch.float64
        got, want = got.to(wide), want.to(wide)
        finite = want[want.isfinite()].abs()
        # Sums cancel, so an error is judged against the typical value as well as its own.
        typical = finite.median().item() if finite.numel() else 0.0
        wrong = ~torch.isclose(got, want, rtol=tolerance, atol=tolerance * max(typical, 1e-2), equal_nan=True)
    else:
        wrong = got != want
    if not wrong.any():
        return None
    at = tuple(wrong.nonzero()[0].tolist())
    return (
        f"differs in {int(wrong.sum())} of {wrong.numel()} elements: at {list(at)} it is {got[at].item()}, not "
        f"{want[at].item()}"
    )


def first_difference(
    fusion: Fusion,
    got: tuple[Sequence[Any], Sequence[Any]],
    want: tuple[Sequence[Any], Sequence[Any]],
    tolerance: float | None = None,
) -> str | None:
    """Compare two pairs of outputs and inputs afterwards. Values that depend on chance are not compared."""
    tolerance = tolerance_for(fusion) if tolerance is None else tolerance
    chance = list(zip(fusion.outputs, depends_on_chance(fusion), strict=True))
    returned = [(f"output {output.value.name}", loose) for output, loose in chance if output.into is None]
    if len(got[0]) != len(want[0]):
        return f"there are {len(got[0])} outputs, not {len(want[0])}"
    written = {output.into for output, loose in chance if loose}
    updated = [(f"input {value.name} afterwards", value.name in written) for value in fusion.inputs]
    for (what, loose), a, b in zip(returned + updated, [*got[0], *got[1]], [*want[0], *want[1]], strict=False):
        if found := difference(a, b, None if loose else tolerance):
            return f"{what} {found}"
    return None
