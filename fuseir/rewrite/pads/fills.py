"""Finds what to pad an op's operands with, so that the op turns it into the fill that is wanted."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from fuseir.ir import Const, ScalarValue, dtypes
from fuseir.ops.exact import COMPLEX_ZEROS, held, results, rounded

_TRIAL_FILLS = (0.0, -0.0, 1.0, -math.inf, math.inf, -1.0)


class Want(NamedTuple):
    """What the added elements must hold."""

    fill: ScalarValue | None
    """None if it does not matter, as for a pad that only cuts."""
    either_zero: bool = False
    """The fill is zero, and its sign does not matter."""

    def accepts(self, possible: Sequence[Any]) -> bool:
        if self.fill is None:
            return True
        if not possible or not isinstance(self.fill, Const):
            return False
        wanted = self.fill.value
        return all(value == 0 if self.either_zero else repr(value) == repr(wanted) for value in possible)

    def __str__(self) -> str:
        if isinstance(self.fill, Const):
            return "0" if self.either_zero else str(self.fill.value).lower()
        return "any value" if self.fill is None else getattr(self.fill, "name", "a computed value")


ANYTHING = Want(None)


def zeros(dtype: str) -> tuple[Any, ...]:
    """Each zero of a dtype, from the plain one to the one that an add leaves no trace of."""
    family = dtypes.category(dtype)
    return COMPLEX_ZEROS if family == dtypes.COMPLEX else (0.0, -0.0) if family == dtypes.FLOATING else (0,)


def any_zero(dtype: str) -> Want:
    return Want(Const(dtypes.coerce(0, dtype), dtype), len(zeros(dtype)) > 1)


def minus_zero(dtype: str) -> Want:
    return Want(Const(dtypes.coerce(zeros(dtype)[-1], dtype), dtype))


Reach = tuple[Const | None, ...]
"""What a tensor's added elements hold for each trial fill, if the pad is put as far upstream as it can go."""


@lru_cache(maxsize=64)
def free_reach(dtype: str) -> Reach:
    """The reach of a tensor that is padded itself: each of the trial fills that its dtype can hold."""
    return tuple(None if (value := held(seed, dtype)) is None else Const(value, dtype) for seed in _TRIAL_FILLS)


class Padded(NamedTuple):
    """An operand that gets a pad. A tensor that is used twice has the same `slot` twice."""

    slot: int
    dtype: str
    reach: Reach


class Problem(NamedTuple):
    """A pointwise op, with no names, so that ops of the same form share one solution."""

    kind: str
    operands: tuple[Padded | Const | None, ...]
    """None for a scalar that is not a constant, and for a tensor that is broadcast over the added elements."""
    dtype: str
    """The dtype that it computes in."""
    result_dtype: str

    @property
    def slots(self) -> list[Padded]:
        return list({operand.slot: operand for operand in self.operands if isinstance(operand, Padded)}.values())

    def constant(self, position: int) -> Any:
        """The number that the op sees for a scalar operand, which only a ternary op does not cast to its dtype."""
        operand = self.operands[position]
        if not isinstance(operand, Const) or (self.kind, position) == ("where", 0):
            return getattr(operand, "value", None)
        is_plain = len(self.operands) < 3 and not dtypes.is_narrow(self.dtype)
        value = held(operand.value, operand.dtype) if dtypes.is_narrow(operand.dtype) else operand.value
        if value is None or dtypes.category(self.dtype) != dtypes.FLOATING:
            return None if value is None else held(value, self.dtype)
        if operand.dtype == "float32" and self.dtype == "float64":
            return held(value, "float32")
        return rounded(value, self.dtype) if is_plain or self.kind == "where" else held(value, self.dtype)

    def results(self, fills: Sequence[Any]) -> tuple[Any, ...]:
        values = [
            fills[operand.slot] if isinstance(operand, Padded) else self.constant(position)
            for position, operand in enumerate(self.operands)
        ]
        if self.kind in ("clamp", "threshold") and None in values[1:]:
            return self._between_roundings(values)
        return results(self.kind, values, self.dtype, self.result_dtype)

    def _between_roundings(self, values: list[Any]) -> tuple[Any, ...]:
        """The kernel compares with a bound in double, and torch in the tensor's dtype."""
        bounds = [getattr(operand, "value", None) for operand in self.operands[1:]]
        if None in (values[0], *bounds) or any(bound != bound for bound in bounds):
            return ()
        narrowed = [rounded(bound, self.dtype) for bound in bounds]
        each = [results(self.kind, [values[0], *pair], self.dtype, self.result_dtype) for pair in (bounds, narrowed)]
        return each[0] if repr(each[0]) == repr(each[1]) else ()


@lru_cache(maxsize=4096)
def reach(problem: Problem) -> Reach:
    found = []
    for fills in zip(*(slot.reach for slot in problem.slots), strict=True):
        possible = problem.results([fill and fill.value for fill in fills])
        found.append(Const(possible[0], problem.result_dtype) if possible else None)
    return tuple(found)


def _inverses(problem: Problem, want: Want) -> Iterator[Any]:
    """Guess fills that the op would turn into the one that is wanted. Each guess is checked afterwards."""
    wanted: Any = want.fill.value if isinstance(want.fill, Const) else 0
    yield from (wanted, -wanted, ~wanted if type(wanted) is int else wanted and 1 / wanted)
    for known in map(problem.constant, range(len(problem.operands))):
        if known is not None:
            yield from (-known, known, wanted - known, wanted + known, known - wanted, known + 1, known - 1)
            yield from (wanted * known, known and wanted / known, wanted and known / wanted)


def _candidates(problem: Problem, slot: Padded, want: Want) -> list[Any]:
    """The fills to try for one operand. Those that the ops before it can make come first, so the pad moves on."""
    listed = [fill.value for fill in (*slot.reach, *free_reach(slot.dtype)) if fill]
    listed += [held(guess, slot.dtype) for guess in _inverses(problem, want)]
    return list({repr(value): value for value in listed if value is not None}.values())


@lru_cache(maxsize=4096)
def solve(problem: Problem, want: Want) -> tuple[Want, ...] | None:
    """What each slot must be filled with. None if no fill gives exactly what is wanted."""
    slots = problem.slots
    if want.fill is None:
        return (ANYTHING,) * len(slots)
    if problem.kind == "set":
        return (want,)
    options = [list(enumerate(_candidates(problem, slot, want))) for slot in slots]
    for choice in sorted(product(*options), key=lambda choice: sum(rank for rank, _ in choice)):
        fills = [fill for _, fill in choice]
        if want.accepts(problem.results(fills)):
            return _loosened(problem, fills, want)
    return None


def _loosened(problem: Problem, fills: list[Any], want: Want) -> tuple[Want, ...]:
    """Leave the sign of a zero open wherever either one serves."""
    allowed = [(fill,) for fill in fills]
    for position, slot in enumerate(problem.slots):
        wider = [*allowed[:position], zeros(slot.dtype), *allowed[position + 1 :]]
        if fills[position] == 0 and all(want.accepts(problem.results(each)) for each in product(*wider)):
            allowed = wider
    return tuple(
        any_zero(slot.dtype) if len(values) > 1 else Want(Const(fill, slot.dtype))
        for slot, fill, values in zip(problem.slots, fills, allowed, strict=True)
    )
