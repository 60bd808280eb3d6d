"""Picks values for the sizes that nothing has fixed.

Sizes that must be equal form a class. A class takes a given value, a constant or an expression that it must
equal, or else a default. What then still fails is repaired by a bounded search, one class at a time.
"""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any

from fuseir.analysis.sizes.demands import Demand, Demands
from fuseir.ir import ZERO, Const, Expr, Scalar, ScalarValue
from fuseir.ir.arithmetic import constant, try_evaluate
from fuseir.ir.graph import number
from fuseir.ir.values import fold, names_in
from fuseir.unionfind import UnionFind

_EFFORT = 1_000_000
"""Demands evaluated in one search."""
_LARGEST_PICK = 1 << 24


def _symbol(value: ScalarValue) -> str | None:
    while isinstance(value, Expr) and value.kind in ("cast", "set") and value.dtype in ("index", "int64"):
        value = value.args[0]
    return value.name if isinstance(value, Scalar) else None


class Solver:
    def __init__(self, demands: Demands, known: dict[Any, Any], rank: int, scalar_inputs: set[str]) -> None:
        self.demands, self._known, self._scalar_inputs = demands, dict(known), scalar_inputs
        self._defaults = (8, 16, 24, 32) if rank <= 4 else (2, 4, 3)
        self._equations: dict[str, ScalarValue] = {}
        self._least: dict[str, int] = {}
        names = {name: None for size in demands.sizes for name in sorted(names_in(size), key=number)}
        classes = self.classes(also_given=False)
        self._root, self.members = classes.root, classes.sets(names)
        self._fix_classes()
        self.free = [root for root, members in self.members.items() if members[0] not in self._known]
        if self.free:
            self._find_lower_bounds()

    def classes(self, also_given: bool) -> UnionFind[str]:
        """The names of sizes that must be equal. For picking, two sizes that were both given stay apart."""
        classes = UnionFind[str]()
        for demand in self._equalities():
            a, b = _symbol(demand.a), _symbol(demand.b)
            if a and b and (also_given or a not in self._known or b not in self._known):
                classes.join((a, b))
        return classes

    def _equalities(self) -> Iterator[Demand]:
        for demand in self.demands.all.values():
            may_broadcast = demand.relation == "equal or 1" and 1 in (
                try_evaluate(side, self._known) for side in (demand.a, demand.b)
            )
            # A mere preference is left to the search, which can give it up.
            if demand.relation != "at most" and not demand.is_soft and not may_broadcast:
                yield demand

    def _fix_classes(self) -> None:
        values = {self._root(name): value for name, value in self._known.items() if isinstance(name, str)}
        for demand in sorted(self._equalities(), key=lambda demand: demand.relation):
            for side, other in ((demand.a, demand.b), (demand.b, demand.a)):
                if (name := _symbol(side)) and not _symbol(other):
                    root = self._root(name)
                    if not names_in(other):
                        values.setdefault(root, constant(other))
                    elif root not in map(self._root, names_in(other)):
                        self._equations.setdefault(root, other)
        for root, members in self.members.items():
            if values.get(root) is not None:
                for name in members:
                    self._known.setdefault(name, values[root])

    def _find_lower_bounds(self) -> None:
        """Ask for sizes that are large enough for each slice, which would otherwise clamp its bounds."""

        def visit(expr: Expr, _: list[None]) -> None:
            if expr.kind == "minimum":
                for side, other in (expr.args, expr.args[::-1]):
                    bound = constant(other)
                    if type(bound) is int and 1 < bound <= 1 << 16 and names_in(side):
                        self.demands.add(other, "at most", side, is_soft=True)

        seen: dict[Expr, None] = {}
        for size in self.demands.sizes:
            fold(size, lambda leaf: None, visit, seen)
        for demand in self.demands.all.values():
            name = _symbol(demand.b) if demand.relation == "at most" else None
            if name and type(bound := constant(demand.a)) is int:
                self._least[self._root(name)] = max(bound, self._least.get(self._root(name), 0))

    def _attempt(self, picks: dict[str, int]) -> dict[Any, Any]:
        env = dict(self._known)

        def assign(root: str, value: int) -> None:
            env.update(dict.fromkeys(self.members[root], value))

        waiting = [root for root in self.free if root in self._equations]
        for root in self.free:
            if root not in self._equations:
                assign(root, picks[root])
        while waiting:
            stuck = []
            for root in waiting:
                if type(value := try_evaluate(self._equations[root], env)) is int:
                    assign(root, value)
                else:
                    stuck.append(root)
            if len(stuck) == len(waiting):
                assign(stuck[0], picks[stuck.pop(0)])
            waiting = stuck
        return env

    def violations(self, env: dict[Any, Any]) -> list[Demand]:
        return [demand for demand in self.demands.all.values() if not demand.is_soft and not demand.holds(env)]

    def _judge(self, picks: dict[str, int]) -> tuple[tuple[int, int], list[Demand], dict[Any, Any]]:
        env = self._attempt(picks)
        broken = sorted(
            (demand for demand in self.demands.all.values() if not demand.holds(env)), key=lambda demand: demand.is_soft
        )
        soft = sum(demand.is_soft for demand in broken)
        return (len(broken) - soft, soft), broken, env

    def _roots(self, names: frozenset[str]) -> list[str]:
        found: dict[str, None] = {}
        pending = sorted(names, key=number)
        while pending:
            root = self._root(pending.pop())
            if root not in found:
                found[root] = None
                pending += sorted(names_in(self._equations[root])) if root in self._equations else ()
        return [root for root in found if root in self.members and root not in self._known]

    def _moves(self, demand: Demand, picks: dict[str, int], env: dict[Any, Any]) -> Iterator[dict[str, int]]:
        def gap(at: dict[Any, Any]) -> Any:
            a, b = try_evaluate(demand.a, at), try_evaluate(demand.b, at)
            return a - b if isinstance(a, int) and isinstance(b, int) else 0

        leaves: list[ScalarValue] = []
        for side in (demand.a, demand.b):
            fold(side, leaves.append, lambda *_: None, {})
        constants = {leaf.value for leaf in leaves if isinstance(leaf, Const) and type(leaf.value) is int}
        least = 0 if ZERO in (demand.a, demand.b) and demand.relation == "equal" else 1
        common = math.prod(abs(value) or 1 for value in constants)
        for root in self._roots(names_in(demand.a) | names_in(demand.b)):
            now = picks[root]
            # Most demands are linear in any one size.
            slope = gap(self._attempt({**picks, root: now + 1})) - gap(env)
            exact = [now - gap(env) // slope] if slope else []
            for value in dict.fromkeys(
                [*exact, *sorted(map(abs, constants)), common, 2 * common, now * 2, now * 4, 4, 3, 2, 1]
            ):
                if value != now and least <= value <= _LARGEST_PICK:
                    yield {**picks, root: value}

    def solve(self) -> dict[Any, Any]:
        """The best values found. Check them with `violations`."""
        if not self.free:
            return dict(self._known)
        budget = max(8, _EFFORT // (len(self.demands.all) + len(self._known) + len(self.free)) // 20)
        results = []
        for defaults in (self._defaults, (4,), (2,), (1,)):
            picks = {root: self._first_pick(root, default) for root, default in zip(self.free, cycle(defaults))}
            results.append(self._search(picks, min(budget, 1500)))
            if results[-1][0][0] == 0:
                break
        return min(results, key=lambda result: result[0])[1]

    def _first_pick(self, root: str, default: int) -> int:
        if self._least.get(root, 0) > 2:
            return self._least[root]
        # An integer input that is no tensor's size may be a shift or an exponent, so keep it small.
        return 2 if self._scalar_inputs.issuperset(self.members[root]) else default

    def _search(self, picks: dict[str, int], budget: int) -> tuple[tuple[int, int], dict[Any, Any]]:
        score, broken, env = self._judge(picks)
        improved = True
        while broken and improved and budget > 0:
            improved = False
            for moved in (move for demand in broken[:12] for move in self._moves(demand, picks, env)):
                budget -= 1
                judged = self._judge(moved)
                improved = judged[0] < score
                if improved:
                    picks, (score, broken, env) = moved, judged
                if improved or budget <= 0:
                    break
        return score, env
