"""Value numbering for scalars, so that a statement and the same inline expression get one number: its term."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.ir import ONE, Axis, Const, Expr, Op, Scalar, Tensor, dtypes, integer
from fuseir.ir.arithmetic import NoValue, compute, linear_sum
from fuseir.ir.dtypes import torch_name
from fuseir.ops import OPAQUE, has_trait
from fuseir.ops.builder import scalar_prefix
from fuseir.ops.printer import format_const
from fuseir.ops.traits import Trait

_LONGEST_SUM = 256


class Table:
    """The terms of both fusions. Equal numbers mean equal terms: no hash stands in for one."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Hashable, tuple[int, ...]], int] = {}
        self.terms: list[tuple[Hashable, tuple[int, ...]]] = []
        self.constants: dict[int, Any] = {}
        """The value of each term that has one."""

    def number(self, head: Hashable, parts: tuple[int, ...] = ()) -> int:
        term = (head, parts)
        found = self._numbers.setdefault(term, len(self.terms))
        if found == len(self.terms):
            self.terms.append(term)
        return found

    def below(self, roots: Iterable[int]) -> set[int]:
        """These terms and all of their parts."""
        found, pending = set(), list(roots)
        while pending:
            if (term := pending.pop()) not in found:
                found.add(term)
                pending += self.terms[term][1]
        return found


def _flat(args: Iterable[Any]) -> Iterator[Any]:
    for arg in args:
        if type(arg) is tuple:
            yield "["
            yield from _flat(arg)
            yield "]"
        else:
            yield arg


def _identity(value: Any) -> Any:
    """The key under which a scalar's term is remembered. A named one is known by its name alone."""
    return value.name if type(value) is Scalar else value


class Terms:
    """Numbers the scalars of one fusion.

    A name that nothing defines, such as an input's extent, is known by the `place` where it is first met.
    With `as_printed`, constants are folded and cut to the digits that a dump shows, and sums of sizes are simplified.
    """

    def __init__(
        self, table: Table, statements: Mapping[str, Op], values: Mapping[str, Hashable], as_printed: bool
    ) -> None:
        self._table, self._statements, self._values, self._as_printed = table, statements, values, as_printed
        self._known: dict[Any, int] = {}
        self._sums: dict[int, dict[int, int]] = {}
        self._met = 0
        self._place: Hashable = None
        self.written: dict[int, Op] = {}
        """The statement that computes a term."""

    def at(self, place: Hashable) -> None:
        self._place, self._met = place, 0

    def used(self) -> set[int]:
        return set(self._known.values())

    def of(self, value: Any) -> int:
        if type(value) not in (Scalar, Const, Expr):
            return self._leaf(value)
        if (key := _identity(value)) not in self._known:
            self._number_from(value)
        return self._known[key]

    def size(self, value: Any) -> int:
        """The term of a size, where a constant one counts by its value."""
        term = self.of(value)
        known = self._table.constants.get(term)
        return self.of(integer(known)) if type(known) is int and type(value) is not Const else term

    def argument(self, arg: Any, is_size: bool = False) -> Any:
        """An op's argument with a term in place of each item."""
        if type(arg) is tuple:
            return tuple([self.argument(item, is_size) for item in arg])
        return None if arg is None else self.size(arg) if is_size else self.of(arg)

    def axis(self, axis: Axis) -> tuple[Any, ...]:
        """What to compare of an axis: its kind, its sizes, and its flags and parallel type."""
        # Old releases print `{1 ex i2}` as `{i2}`.
        sizes = (self.size(axis.size), *map(self.size, axis.bounds))
        if axis.expanded is not None and (axis.kind != "b" or axis.extent != ONE):
            sizes += (self.size(axis.extent),)
        return axis.kind, sizes, axis.flags, axis.parallel

    def _number_from(self, root: Scalar | Const | Expr) -> None:
        pending: list[Any] = [root]
        opened: set[Any] = set()
        while pending:
            value = pending[-1]
            if (key := _identity(value)) in self._known:
                pending.pop()
                continue
            statement = self._statements.get(key) if type(value) is Scalar else None
            if statement is None and type(value) is not Expr:
                self._known[key] = self._leaf(value)
                continue
            parts = value.args if statement is None else _parts_of(statement)
            waiting = [part for part in parts if type(part) in (Scalar, Expr) and _identity(part) not in self._known]
            if waiting and key in opened:
                raise FuseirError("cycle", "a scalar depends on a cycle of statements", statement and statement.line)
            if waiting:
                opened.add(key)
                pending += reversed(waiting)
            elif statement is None:
                self._known[key] = self._applied(value.kind, value.spelling, value.dtype, parts)
            else:
                self._known[key] = self._applied(statement.kind, statement.spelling, statement.out.dtype, parts)
                if self._table.terms[self._known[key]][1] and not has_trait(statement, Trait.COPIES):
                    self.written.setdefault(self._known[key], statement)

    def _applied(self, kind: str, spelling: str | None, dtype: str, operands: tuple[Any, ...]) -> int:
        table, parts = self._table, tuple(map(self.of, operands))
        # Releases differ on whether a size is an int64 or an index, which `torch_name` takes as one.
        if len(parts) == 1 and (
            kind == "set" or (kind == "cast" and torch_name(dtype) == torch_name(operands[0].dtype) == "int64")
        ):
            return parts[0]
        if self._as_printed and (simpler := self._simplified(kind, dtype, parts)) is not None:
            return simpler
        # But for a cast, a dump shows no more of a scalar's dtype than the first letter of its name.
        detail = spelling if kind == OPAQUE else torch_name(dtype) if "cast" in kind else scalar_prefix(dtype)
        term = table.number((kind, detail), parts)
        if all(part in table.constants for part in parts):
            try:
                value = table.constants[term] = compute(kind, [table.constants[part] for part in parts], dtype)
            except NoValue:
                return term
            if self._as_printed and dtype in dtypes.DTYPES:
                return self.of(Const(value, dtype))
        return term

    def _simplified(self, kind: str, dtype: str, parts: tuple[int, ...]) -> int | None:
        """Simplify a product that nvFuser starts from 1, or a sum whose terms cancel, such as a cat's widths."""
        table = self._table
        if kind == "mul" and len(parts) == 2 and 1 in (factors := [table.constants.get(part) for part in parts]):
            return parts[1 - factors.index(1)]
        one = self.of(ONE)
        operands = [
            {one: known} if type(known := table.constants.get(part)) is int else self._sums.get(part, {part: 1})
            for part in parts
        ]
        if (weights := linear_sum(kind, dtype, operands)) is None:
            return None
        kept = dict(sorted(weights.items()))
        if kept.keys() <= {one}:
            return self.of(integer(kept.get(one, 0)))
        if list(kept.values()) == [1]:
            return next(iter(kept))
        total = table.number(("sum", *kept.values()), tuple(kept))
        if len(kept) < _LONGEST_SUM and max(map(abs, kept.values())) < 1 << 62:
            self._sums[total] = kept
        return total

    def _leaf(self, value: Any) -> int:
        table = self._table
        if isinstance(value, Const):
            shown = self._as_printed and value.dtype in dtypes.DTYPES
            term = table.number(format_const(value) if shown else Const(value.value, torch_name(value.dtype)))
            table.constants.setdefault(term, value.value)
            return term
        if isinstance(value, Axis):
            return table.number(("axis", self.axis(value)))
        if not isinstance(value, Tensor | Scalar):
            return table.number(("attribute", repr(value)))
        if value.name in self._values:
            return table.number(("value", self._values[value.name]))
        if isinstance(value, Tensor):
            return self.of(Scalar(value.name, value.dtype))
        if "." in value.name or not value.name[-1:].isdigit():
            return table.number(("named", value.name))  # Such as blockDim.x.
        self._met += 1
        return table.number(("free", self._place, self._met))


def _parts_of(statement: Op) -> tuple[Any, ...]:
    return tuple(_flat(arg for name, arg in statement.args.items() if name not in ("dtype", "cache")))
