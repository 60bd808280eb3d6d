"""Whether two runs gave the same results. `judge` is for a device's run against torch."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from fuseir.ir import Fusion, dtypes
from fuseir.ir.graph import tensors
from fuseir.ops import SPECS, has_trait
from fuseir.ops.narrow import unpack
from fuseir.ops.spec import torch
from fuseir.ops.traits import Trait

_TOLERANCES = {"float64": 1e-6, "float32": 1e-3, "float16": 1e-2, "bfloat16": 4e-2}
_COARSEST = 0.15


def tolerance_for(fusion: Fusion) -> float:
    """The relative error to allow: that of the narrowest intermediate, whose rounding shows in all that follows."""
    inexact = {tensor.dtype for tensor in tensors(fusion) if (dtypes.category(tensor.dtype) or 0) >= dtypes.FLOATING}
    return max((_TOLERANCES.get(dtypes.REAL_PART.get(dtype, dtype), _COARSEST) for dtype in inexact), default=0.0)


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


def is_packed(x: Any) -> bool:
    return str(x.dtype).removeprefix("torch.") in dtypes.UNPACKED


class Place(NamedTuple):
    """One of a fusion's results: an output, or an input afterwards."""

    label: str
    name: str
    """Of the value that it holds, if the fusion computes one."""
    is_generator_state: bool = False


def places(fusion: Fusion) -> list[Place]:
    """The outputs that the caller receives, and then the inputs."""
    states = {
        value.name
        for op in fusion.ops
        if op.kind in SPECS
        for value, result in zip(op.outputs, SPECS[op.kind].results, strict=False)
        if result.is_generator_state
    }
    written = {into: value.name for value, into, _ in fusion.outputs}
    returned = (value.name for value, into, _ in fusion.outputs if into is None)
    return [
        *(Place(f"output {name}", name, name in states) for name in returned),
        *(Place(f"input {value.name} afterwards", written.get(value.name, "")) for value in fusion.inputs),
    ]


def kind_difference(got: Any, want: Any) -> str | None:
    """How two tensors differ in shape or dtype, or two numbers at all."""
    if not isinstance(got, torch.Tensor) or not isinstance(want, torch.Tensor):
        return None if repr(got) == repr(want) else f"is {got!r}, not {want!r}"
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
    return None


def difference(got: Any, want: Any, tolerance: float | None) -> str | None:
    """How two values differ. With a tolerance of None, only shapes and dtypes count. NaN equals NaN."""
    found = kind_difference(got, want)
    if found or tolerance is None or not isinstance(want, torch.Tensor) or not want.numel():
        return found
    got, want = got.cpu(), want.cpu()
    if is_packed(want):
        got, want = (unpack(x, x.dim() - 1) for x in (got, want))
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


def _sign_difference(got: Any, want: Any) -> str | None:
    if not isinstance(want, torch.Tensor) or is_packed(want) or not (want.is_floating_point() or want.is_complex()):
        return None
    a, b = (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.double() for x in (got, want))
    wrong = (a.signbit() != b.signbit()) & (a == 0) & (b == 0)
    return f"has {int(wrong.sum())} zeros of the other sign" if wrong.any() else None


def first_difference(
    fusion: Fusion,
    got: tuple[Sequence[Any], Sequence[Any]],
    want: tuple[Sequence[Any], Sequence[Any]],
    tolerance: float | None = None,
    signed: Container[str] = (),
) -> str | None:
    """Compare two pairs of outputs and inputs afterwards. Values that depend on chance are not compared.

    The sign of a zero counts only in the outputs that `signed` names.
    """
    tolerance = tolerance_for(fusion) if tolerance is None else tolerance
    if len(got[0]) != len(want[0]):
        return f"there are {len(got[0])} outputs, not {len(want[0])}"
    by_chance = {out.value.name for out, loose in zip(fusion.outputs, depends_on_chance(fusion), strict=True) if loose}
    for (what, name, _), a, b in zip(places(fusion), [*got[0], *got[1]], [*want[0], *want[1]], strict=False):
        found = difference(a, b, None if name in by_chance else tolerance)
        if not found and name in signed and name not in by_chance:
            found = _sign_difference(a, b)
        if found:
            return f"{what} {found}"
    return None
