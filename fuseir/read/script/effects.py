"""Skips code that may or may not run: whatever it could change becomes unknown."""

import ast
import contextlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from fuseir.frontend import METHODS
from fuseir.ir import Example
from fuseir.read.script.data import MUTATING
from fuseir.read.script.expressions import Expressions
from fuseir.read.script.objects import Builtin, Class, Function, Imported, Instance, Scope, Unknown
from fuseir.read.script.tensors import is_in_place

BUILDING = {"ops", *METHODS}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.While)


def _builds_here(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in BUILDING and getattr(node.value, "id", None) != "torch"


def builds(node: ast.AST) -> bool:
    """Whether any part of this code adds to a definition."""
    return any(map(_builds_here, ast.walk(node)))


def own_nodes(nodes: Sequence[ast.AST], closed: tuple[type, ...] = _FUNCTIONS) -> Iterator[ast.AST]:
    """Every part of the code, but not the insides of the `closed` kinds."""
    waiting = list(reversed(nodes))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, closed):
            waiting += reversed(list(ast.iter_child_nodes(node)))


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    return None if isinstance(node, ast.alias) else getattr(node, "name", None) or getattr(node, "rest", None)


def _mutated_by(node: ast.AST) -> ast.expr | None:
    """The expression whose value this node changes in place, if any."""
    if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return node.value
    if isinstance(node, ast.Attribute) and (node.attr in MUTATING or is_in_place(node.attr)):
        return node.value
    if isinstance(node, ast.Call) and node.args and is_shuffle(node):
        return node.args[0]
    return node.target if isinstance(node, ast.AugAssign) else None


def is_shuffle(call: ast.AST) -> bool:
    """Whether it calls `shuffle`, the one function from outside the script that is taken to change its argument."""
    callee = getattr(call, "func", None)
    return getattr(callee, "attr", getattr(callee, "id", None)) == "shuffle"


def _is_same_import(old: Any, new: Any) -> bool:
    if isinstance(old, Imported) and isinstance(new, Imported):
        return True  # Both APIs' modules have the same names, and anything else from outside is unknown anyway.
    return old is new or (isinstance(old, Builtin) and isinstance(new, Builtin)) or (type(old) is float and old == new)


class Effects(Expressions):
    """Adds to the script reader the effects of code that it skips."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.classes: list[Class] = []
        self.is_defining = False
        self._exits: list[tuple[type, list[Unknown]]] = []

    @abstractmethod
    def is_building(self) -> bool:
        """Whether a definition is under way."""

    @contextlib.contextmanager
    def defining(self, does: bool = True) -> Iterator[None]:
        """Mark a definition as under way inside this block, if it `does` open one."""
        was_defining, self.is_defining = self.is_defining, self.is_defining or does
        try:
            yield
        finally:
            self.is_defining = was_defining

    def imports(self, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Any]]:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                yield alias.asname or alias.name, self.attribute(Imported(node.module or ""), alias.name, node)
            else:
                top = alias.name.partition(".")[0]
                yield alias.asname or top, Imported(alias.name if alias.asname else top)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if isinstance(owner, Instance | Class):
            (owner.attributes if isinstance(owner, Instance) else owner.members)[name] = value
        elif isinstance(owner, Example) and name == "requires_grad":
            self.supersede(owner, owner._replace(requires_grad=value is True))
        elif isinstance(owner, Example) and name == "data":
            self.supersede(owner, Unknown("a tensor whose `data` was replaced", None))

    def invalidate(self, value: Any, why: Unknown, inside: bool = False) -> None:
        """Forget what a list, a dict or a tensor holds, and with `inside` what the things in it hold too."""
        waiting, seen = [value], set()
        while waiting:
            if id(value := self.current(waiting.pop())) in seen:
                continue
            seen.add(id(value))
            if inside and type(value) in (list, tuple, dict):
                self.count_steps(len(value), why.line or 1)
                waiting += value.values() if type(value) is dict else value
            if type(value) in (list, dict, Example):
                self.supersede(value, why)
            if type(value) is list:
                value[:] = [why]  # For whoever reaches it through another container.
            elif type(value) is dict:
                value.clear()
                value[why] = why

    @contextlib.contextmanager
    def watching_exits(self, body: Sequence[ast.AST], scope: Scope, by: type) -> Iterator[list[Unknown]]:
        """Run a function's body or a loop, and invalidate what it wrote if skipped code may have left it early.

        One that defines a whole fusion is spared: the fusion exists only in the runs that get that far.
        """
        early_exits: list[Unknown] = []
        self._exits.append((by, early_exits))
        try:
            yield early_exits
        finally:
            self._exits.pop()
            if early_exits and any(map(builds, body)):
                early_exits.clear()
            elif early_exits:
                self._invalidate_writes(body, early_exits[0], scope, set())

    def skip(self, nodes: Sequence[ast.AST], why: Unknown, scope: Scope) -> None:
        for part in (part for node in nodes for part in ast.walk(node)):
            if isinstance(part, ast.Attribute) and _builds_here(part):
                raise why.refusal(part.lineno)
        returns = [(ast.Return, part) for part in own_nodes(nodes) if isinstance(part, ast.Return)]
        outside_loops = own_nodes(nodes, _FUNCTIONS + _LOOPS)
        breaks = [(ast.Break, part) for part in outside_loops if isinstance(part, ast.Break | ast.Continue)]
        for kind, part in (*returns, *breaks):
            if self.is_building():
                raise why.refusal(part.lineno)
            next((early_exits for by, early_exits in reversed(self._exits) if by is kind), []).append(why)
        self._invalidate_writes(nodes, why, scope, set())

    def skip_call(self, callees: Any, why: Unknown, seen: set[Function] | None = None) -> None:
        """Invalidate what the script's own functions among `callees` would change, however often they are called."""
        is_passed_on, seen = seen is None, set() if seen is None else seen
        for callee in callees if type(callees) is list else [callees]:
            function = getattr(callee, "wraps", callee)
            if isinstance(function, Instance) and isinstance(callee, Builtin) and self.is_building():
                raise why.refusal()
            if isinstance(function, Function) and function not in seen:
                seen.add(function)
                function.skipped_call = why if is_passed_on else function.skipped_call
                node = function.node
                if builds(node) and self.is_building():
                    raise why.refusal(node.lineno)
                parameters = {part.arg: why for part in ast.walk(node.args) if isinstance(part, ast.arg)}
                body = node.body if isinstance(node.body, list) else [node.body]
                self._invalidate_writes(body, why, function.scope.new_child(parameters), seen)

    def _invalidate_writes(self, nodes: Sequence[ast.AST], why: Unknown, scope: Scope, seen: set[Function]) -> None:
        """Make unknown every name, attribute and container that this code could assign or change."""
        parts = [part for node in nodes for part in ast.walk(node)]
        self.count_steps(len(parts), why.line or 1)
        # What is bound in here, or is a parameter, may stand for anything that the code names.
        bound = {name for part in own_nodes(nodes) if (name := _bound_name(part))}
        named = [scope.get(part.id) for part in parts if isinstance(part, ast.Name)]
        bare_calls = {part.func for part in parts if isinstance(part, ast.Call) and not part.args + part.keywords}
        for part in parts:
            if isinstance(part, ast.Name) and part not in bare_calls and isinstance(scope.get(part.id), Function):
                scope[part.id].skipped_call = why
        methods = {part.attr for part in parts if isinstance(part, ast.Attribute)}
        callees = [*named, *(kind.members.get(name) for kind in self.classes for name in methods & kind.members.keys())]
        callees += [value.members.get("__init__") for value in named if isinstance(value, Class)]
        inner = [part for value in callees if isinstance(value, Function) for part in ast.walk(value.node)]
        self.count_steps(len(inner), why.line or 1)
        if any(_mutated_by(part) for part in inner):
            self.invalidate(tuple(value for value in named if type(value) is not Example), why, inside=True)
        for part in (*parts, *inner):
            if isinstance(part, ast.Attribute) and not isinstance(part.ctx, ast.Load):
                for owner in named:
                    if isinstance(owner, Instance | Class):
                        self.set_attribute(owner, part.attr, why)
        for part in parts:
            if isinstance(part, ast.Global | ast.Nonlocal):
                scope.declare(part)
            elif isinstance(part, ast.Import | ast.ImportFrom):
                for name, value in self.imports(part):
                    scope[name] = value if _is_same_import(scope.get(name, value), value) else why
            elif (changed := _mutated_by(part)) is not None:
                self._invalidate_at(changed, why, scope, set() if isinstance(part, ast.AugAssign) else bound, named)
        self.skip_call(callees, why, seen)
        scope.update(dict.fromkeys(bound, why))

    def _invalidate_at(self, place: ast.expr, why: Unknown, scope: Scope, bound: set[str], named: list[Any]) -> None:
        path = []
        while isinstance(place, ast.Attribute | ast.Subscript):
            path.append(place)
            place = place.value
        if not isinstance(place, ast.Name) or place.id in bound:
            self.invalidate(tuple(named), why, inside=True)
            return
        value = scope.get(place.id)
        while path and isinstance(value, Instance) and isinstance(step := path.pop(), ast.Attribute):
            value = value.attributes.get(step.attr, value.kind.members.get(step.attr))
        self.invalidate(value, why, inside=bool(path))
