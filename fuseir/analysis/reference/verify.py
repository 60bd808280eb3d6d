"""Whether a rewrite kept every value, judged on torch and to the bit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.compare import depends_on_chance, difference
from fuseir.analysis.reference.evaluation import Evaluation
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate, require_memory
from fuseir.analysis.sizes import solve
from fuseir.analysis.validate import usable
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion
from fuseir.ops import SPECS
from fuseir.ops.spec import torch
from fuseir.ops.traits import Trait

_ELEMENTWISE = {kind for kind, spec in SPECS.items() if Trait.POINTWISE in spec.traits} | {
    "truediv",
    "ndtri",
    "special_ndtri",
}
_ACCUMULATING = frozenset(
    {"sum", "prod", "amax", "amin", "mean", "var", "var_mean", "cumsum", "cumprod", "matmul", "linear"}
)


class Verdict(NamedTuple):
    difference: str | None
    compared: tuple[str, ...]
    """The kinds of input on which the two agreed."""


def _spread(value: Any) -> Any:
    if not isinstance(value, torch.Tensor) or not (value.is_floating_point() or value.is_complex()):
        return value
    return value.new_empty((*value.shape, 2))[..., 0].copy_(value)


def _steady_arithmetic() -> Any:
    """Makes torch's results independent of where an element lies in memory, which a rewrite changes.

    Its vector code rounds `sigmoid` and `pow` differently from the scalar code that does the end of each row,
    and a sum's order follows the strides. A gap between elements keeps it to the scalar code.
    """

    def dispatch(self: Any, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "").strip("_")
        if name in _ELEMENTWISE and name not in ("set", "real", "imag"):
            args = list(map(_spread, args))
        elif name in _ACCUMULATING:
            args = [arg.contiguous() if isinstance(arg, torch.Tensor) else arg for arg in args]
        return function(*args, **(kwargs or {}))

    return type("Steady", (torch.overrides.TorchFunctionMode,), {"__torch_function__": dispatch})()


def _sprinkled(value: Any, specials: Sequence[float], generator: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if value.is_complex():
        return torch.complex(*(_sprinkled(part, specials, generator) for part in (value.real, value.imag)))
    if not value.is_floating_point():
        return value
    choice = torch.randint(2 * len(specials), value.shape, generator=generator, dtype=torch.uint8)
    wide = value.to(torch.float64 if value.dtype == torch.float64 else torch.float32, copy=True).contiguous()
    for position, special in enumerate(specials):
        wide.masked_fill_(choice == position, special)
    return wide.to(value.dtype)


def input_sets(ordinary: Sequence[Any], label: str) -> Iterator[tuple[str, Sequence[Any]]]:
    """Zeros get a run of their own, since one NaN hides everything else in a sum."""
    generator = torch.Generator().manual_seed(0)
    yield label, ordinary
    yield "signed zeros", [_sprinkled(value, (0.0, -0.0), generator) for value in ordinary]
    specials = (math.nan, math.inf, -math.inf, -0.0)
    yield "NaN and infinities", [_sprinkled(value, specials, generator) for value in ordinary]
    if any(type(value) is float for value in ordinary):
        yield "infinite scalars", [math.inf if type(value) is float else value for value in ordinary]


def _after_lost_cat(before: Fusion, after: Fusion) -> set[str]:
    """The values in which a zero may change its sign: those that depend on a cat that became an add."""
    kept = {op.out.name for op in after.ops if op.kind == "cat"}
    found: set[str] = set()
    for op in before.ops:
        if (op.kind == "cat" and op.out.name not in kept) or not found.isdisjoint(op.uses):
            found.update(value.name for value in op.outputs)
    return found


def _sign_difference(got: Any, want: Any) -> str | None:
    if not isinstance(want, torch.Tensor) or not (want.is_floating_point() or want.is_complex()):
        return None
    a, b = (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.double() for x in (got, want))
    wrong = (a.signbit() != b.signbit()) & (a == 0) & (b == 0)
    return f"has {int(wrong.sum())} zeros of the other sign" if wrong.any() else None


def first_change(
    before: Fusion, after: Fusion, got: Evaluation, want: Evaluation, tolerance: float = 0.0
) -> str | None:
    """How `got`, the results of `after`, differs from `want`. Two NaNs count as equal."""
    loose = _after_lost_cat(before, after)
    positions = {value.name: position for position, value in enumerate(before.inputs)}
    if len(got.outputs) != len(want.outputs):
        return f"there are {len(got.outputs)} outputs, not {len(want.outputs)}"
    returned = zip(got.outputs, want.outputs, strict=True)
    for (value, into, _), by_chance in zip(before.outputs, depends_on_chance(before), strict=True):
        a, b = next(returned) if into is None else (run.inputs_after[positions[into]] for run in (got, want))
        found = difference(a, b, None if by_chance else tolerance)
        if found is None and not by_chance and value.name not in loose:
            found = _sign_difference(a, b)
        if found:
            return f"{f'output {value.name}' if into is None else f'the input {into} afterwards'} {found}"
    return None


def verify(before: Fusion, after: Fusion, inputs: Sequence[Any] | None = None) -> Verdict:
    """Compares on `inputs`, or on random ones, and then with special values among them.

    Raises FuseirError if torch cannot evaluate `before`.
    """
    before, label = usable(before), "the given inputs"
    if inputs is None:
        sizes = solve(before)
        require_memory(before, sizes)
        inputs, label = make_inputs(sizes.examples), "random inputs"
    compared: list[str] = []
    for kind, values in input_sets(inputs, label):
        with _steady_arithmetic():
            try:
                want = evaluate(before, values)
            except FuseirError:
                # Special values can put an index out of range.
                if not compared:
                    raise
                continue
            try:
                got = evaluate(after, values)
            except FuseirError as failure:
                return Verdict(f"with {kind}, {failure.diagnostic.message}", tuple(compared))
        if found := first_change(before, after, got, want):
            return Verdict(f"with {kind}, {found}", tuple(compared))
        compared.append(kind)
    return Verdict(None, tuple(compared))
