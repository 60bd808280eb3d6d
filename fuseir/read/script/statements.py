"""Follows a script's statements: assignments, loops, conditions and its own functions."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.read.script.expressions import FAILURES, Expressions, items_of
from fuseir.read.script.objects import Class, Function, Imported, Instance, Scope, Unknown

_DEEPEST_CALLS = 40


class _Leave(Exception):
    """A `return`, `break`, `continue` or `raise`."""

    def __init__(self, kind: type, value: Any = None) -> None:
        self.kind, self.value = kind, value


class Statements(Expressions):
    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.functions: list[Function] = []
        self.classes: list[Class] = []
        self._depth = 0

    @abstractmethod
    def named(self, name: str, value: Any) -> None:
        """A variable takes a value."""

    @abstractmethod
    def is_definition_class(self, base: Any) -> bool: ...

    def run(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        for node in body:
            self.spend(1, node.lineno)
            method = getattr(self, f"_run_{type(node).__name__.lower()}", None)
            if method is not None:
                method(node, scope)
            elif isinstance(node, ast.Break | ast.Continue | ast.Raise):
                raise _Leave(type(node))
            elif not isinstance(node, ast.Pass | ast.Assert | ast.Delete):
                self.skip([node], Unknown(f"a `{type(node).__name__.lower()}` statement", node.lineno), scope)

    def run_to_end(self, body: Sequence[ast.stmt], scope: Scope) -> Any:
        try:
            self.run(body, scope)
        except _Leave as leaving:
            return leaving.value
        return None

    def function(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function:
        spec = node.args
        positional = [*spec.posonlyargs, *spec.args]
        pairs = [
            *zip(reversed(positional), reversed(spec.defaults), strict=False),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        function = Function(
            node, scope, {name.arg: self.evaluate(default, scope) for name, default in pairs if default}
        )
        self.functions.append(function)
        return function

    def call_function(self, function: Function, args: Sequence[Any], keywords: dict[str, Any], line: int) -> Any:
        if self._depth > _DEEPEST_CALLS:
            raise FuseirError(
                "too-large", f"the script's functions call each other more than {_DEEPEST_CALLS} deep", line
            )
        spec = function.node.args
        positional = [name.arg for name in (*spec.posonlyargs, *spec.args)]
        names = [*positional, *(name.arg for name in spec.kwonlyargs)]
        bound = {name: Unknown(f"the parameter `{name}`", function.node.lineno) for name in names} | function.defaults
        bound |= dict(zip(positional, args, strict=False)) | {
            name: value for name, value in keywords.items() if name in names
        }
        if spec.vararg:
            bound[spec.vararg.arg] = tuple(args[len(positional) :])
        if spec.kwarg:
            bound[spec.kwarg.arg] = {name: value for name, value in keywords.items() if name not in names}
        function.was_called = True
        self._depth += 1
        try:
            body, scope = function.node.body, function.scope.new_child(bound)
            return self.run_to_end(body, scope) if isinstance(body, list) else self.evaluate(body, scope)
        finally:
            self._depth -= 1

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = value
            self.named(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, value, scope)
        elif isinstance(target, ast.Attribute) and isinstance(owner := self.evaluate(target.value, scope), Instance):
            owner.attributes[target.attr] = value
            self.named(target.attr, value)
        elif isinstance(target, ast.Subscript) and type(owner := self.evaluate(target.value, scope)) in (list, dict):
            try:
                owner[self.evaluate(target.slice, scope)] = value
            except FAILURES:
                self.skip([target], self.unknown(target), scope)

    def _unpack(self, target: ast.Tuple | ast.List, value: Any, scope: Scope) -> None:
        parts = list(value) if type(value) in (list, tuple) else []
        star = next((at for at, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
        if star is not None and type(value) in (list, tuple):
            end = len(parts) - (len(target.elts) - star - 1)
            parts[star:end] = [parts[star:end]]
        if len(parts) != len(target.elts):
            parts = [value if isinstance(value, Unknown) else self.unknown(target)] * len(target.elts)
        for part, item in zip(target.elts, parts, strict=True):
            self.assign(part.value if isinstance(part, ast.Starred) else part, item, scope)

    def _run_expr(self, node: ast.Expr, scope: Scope) -> None:
        self.evaluate(node.value, scope)

    def _run_assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self.evaluate(node.value, scope)
        for target in node.targets:
            self.assign(target, value, scope)

    def _run_annassign(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value is not None:
            self.assign(node.target, self.evaluate(node.value, scope), scope)

    def _run_augassign(self, node: ast.AugAssign, scope: Scope) -> None:
        before = self.evaluate(node.target, scope)
        value = self.evaluate(ast.copy_location(ast.BinOp(node.target, node.op, node.value), node), scope)
        if type(before) is list and type(value) is list:
            before[:] = value
        else:
            self.assign(node.target, value, scope)

    def _run_return(self, node: ast.Return, scope: Scope) -> None:
        raise _Leave(ast.Return, node.value and self.evaluate(node.value, scope))

    def _run_import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            scope[alias.asname or top] = Imported(alias.name if alias.asname else top)

    def _run_importfrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            scope[alias.asname or alias.name] = self.attribute(Imported(node.module or ""), alias.name, node)

    def _run_functiondef(self, node: ast.FunctionDef, scope: Scope) -> None:
        scope[node.name] = self.function(node, scope)

    def _run_classdef(self, node: ast.ClassDef, scope: Scope) -> None:
        bases = [self.evaluate(base, scope) for base in node.bases]
        members = {
            name: value for base in reversed(bases) if isinstance(base, Class) for name, value in base.members.items()
        }
        self.run_to_end(node.body, scope.new_child(members))
        scope[node.name] = Class(members, any(map(self.is_definition_class, bases)))
        self.classes.append(scope[node.name])

    def _run_with(self, node: ast.With, scope: Scope) -> None:
        for item in node.items:
            value = self.evaluate(item.context_expr, scope)
            if item.optional_vars is not None:
                self.assign(item.optional_vars, value, scope)
        self.run(node.body, scope)

    def _run_try(self, node: ast.Try, scope: Scope) -> None:
        self.run([*node.body, *node.orelse, *node.finalbody], scope)

    def _run_if(self, node: ast.If, scope: Scope) -> None:
        truth = self.truth(self.evaluate(node.test, scope), node.test)
        if isinstance(truth, Unknown):
            self.skip([*node.body, *node.orelse], truth, scope)
        else:
            self.run(node.body if truth else node.orelse, scope)

    def _turn(self, body: Sequence[ast.stmt], scope: Scope) -> bool:
        """One turn of a loop. False after a `break`."""
        try:
            self.run(body, scope)
        except _Leave as leaving:
            if leaving.kind not in (ast.Break, ast.Continue):
                raise
            return leaving.kind is ast.Continue
        return True

    def _run_for(self, node: ast.For, scope: Scope) -> None:
        source = self.evaluate(node.iter, scope)
        try:
            items = items_of(source)
        except FAILURES:
            self.skip([node], source if isinstance(source, Unknown) else self.unknown(node.iter), scope)
            return
        self.spend(len(items) // 16, node.lineno)
        for item in items:
            self.assign(node.target, item, scope)
            if not self._turn(node.body, scope):
                return
        self.run(node.orelse, scope)

    def _run_while(self, node: ast.While, scope: Scope) -> None:
        for _ in range(1 << 12):
            truth = self.truth(self.evaluate(node.test, scope), node.test)
            if isinstance(truth, Unknown):
                return self.skip([node], truth, scope)
            if not truth:
                return self.run(node.orelse, scope)
            if not self._turn(node.body, scope):
                return None
        return self.skip([node], Unknown("a loop that does not seem to end", node.lineno), scope)
