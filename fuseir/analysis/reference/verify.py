"""Whether a rewrite kept every value, judged on torch: to the bit, unless it adds in another order."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.compare import first_difference
from fuseir.analysis.reference.interpreter import evaluate, random_inputs, sized_for
from fuseir.analysis.reference.judge import Expectation
from fuseir.analysis.sizes import sized
from fuseir.analysis.validate import live_part, validate
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion, dtypes
from fuseir.ops import SPECS
from fuseir.ops.spec import torch
from fuseir.ops.traits import Trait

_POINTWISE = {kind for kind, spec in SPECS.items() if Trait.POINTWISE in spec.traits}
_ELEMENTWISE = _POINTWISE - {"set", "real", "imag"} | {"truediv", "ndtri", "special_ndtri"}
_ACCUMULATING = frozenset(
    {"sum", "prod", "amax", "amin", "mean", "var", "var_mean", "cumsum", "cumprod", "matmul", "linear"}
)


class Verification(NamedTuple):
    difference: str | None
    compared: tuple[str, ...]
    """The kinds of input on which the two agreed."""
    unchecked: tuple[str, ...] = ()
    """A line for each result of which rounding leaves much open."""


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
        if name in _ELEMENTWISE:
            args = list(map(_spread, args))
        elif name in _ACCUMULATING:
            args = [arg.contiguous() if isinstance(arg, torch.Tensor) else arg for arg in args]
        return function(*args, **(kwargs or {}))

    return type("Steady", (torch.overrides.TorchFunctionMode,), {"__torch_function__": dispatch})()


def _sprinkled(value: Any, specials: Sequence[float], generator: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    stored = value[tuple(slice(None) if step else slice(1) for step in value.stride())]
    if stored.shape != value.shape:
        # A rule may read an expanded axis at any one position.
        return _sprinkled(stored, specials, generator).expand(value.shape)
    if value.is_complex():
        return torch.complex(*(_sprinkled(part, specials, generator) for part in (value.real, value.imag)))
    if not value.is_floating_point() or str(value.dtype).removeprefix("torch.") in dtypes.UNPACKED:
        return value
    choice = torch.randint(2 * len(specials), value.shape, generator=generator, dtype=torch.uint8)
    wide = value.to(torch.float64 if value.dtype == torch.float64 else torch.float32, copy=True).contiguous()
    for position, special in enumerate(specials):
        wide.masked_fill_(choice == position, special)
    return wide.to(value.dtype)


def input_sets(ordinary: Sequence[Any], label: str) -> Iterator[tuple[str, Sequence[Any]]]:
    """The inputs, then copies with special values. Zeros get their own, since a NaN hides all else in a sum."""
    generator = torch.Generator().manual_seed(0)
    yield label, ordinary
    yield "signed zeros", [_sprinkled(value, (0.0, -0.0), generator) for value in ordinary]
    specials = (math.nan, math.inf, -math.inf, -0.0)
    yield "NaN and infinities", [_sprinkled(value, specials, generator) for value in ordinary]
    if any(type(value) is float for value in ordinary):
        yield "infinite scalars", [math.inf if type(value) is float else value for value in ordinary]


def signed_outputs(before: Fusion, after: Fusion) -> set[str]:
    """The outputs whose zeros must keep their sign: all but those that depend on a cat that became an add."""
    kept = {op.out.name for op in after.ops if op.kind == "cat"}
    loose: set[str] = set()
    for op in before.ops:
        if (op.kind == "cat" and op.out.name not in kept) or not loose.isdisjoint(op.uses):
            loose.update(value.name for value in op.outputs)
    return {output.value.name for output in before.outputs} - loose


def verify(
    before: Fusion, after: Fusion, inputs: Sequence[Any] | None = None, reorders_sums: bool = False
) -> Verification:
    """Compare two fusions on `inputs`, or on random ones, and then with special values among them.

    With `reorders_sums`, a value may be any that a right kernel can give for `before`.
    Raises FuseirError if torch cannot evaluate `before`.
    """
    before, label = live_part(validate(before)), "the given inputs"
    if inputs is None:
        inputs, label = random_inputs(sized(before)), "random inputs"
    compared: list[str] = []
    unchecked: tuple[str, ...] = ()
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
                return Verification(f"with {kind}, {failure.diagnostic.message}", tuple(compared))
        found = first_difference(before, got, want, 0.0, signed_outputs(before, after))
        if found and reorders_sums:
            verdict = Expectation(sized_for(before, values), values).judge(got)
            found, unchecked = verdict.difference, unchecked if compared else verdict.unchecked
        if found:
            return Verification(f"with {kind}, {found}", tuple(compared))
        compared.append(kind)
    return Verification(None, tuple(compared), unchecked)
