"""Evaluates a script's expressions, as far as they are plain data."""

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from fuseir import limits
from fuseir.diagnostics import FuseirError
from fuseir.frontend.definition import DataType
from fuseir.ir import Example
from fuseir.read.script import tensors
from fuseir.read.script.data import CONTAINERS, FAILURES, LONGEST, comparable, items_of
from fuseir.read.script.objects import UNKNOWN_TYPES, Function, Handle, Imported, Instance, Scope, Unknown, find

# Each operator on plain data, and the call that it makes on a fusion's values.
_OPERATORS: dict[type, tuple[Callable[..., Any], str | None]] = {
    ast.Add: (operator.add, "add"),
    ast.Sub: (operator.sub, "sub"),
    ast.Mult: (operator.mul, "mul"),
    ast.Div: (operator.truediv, "div"),  # On nvFuser's integers, `/` truncates.
    ast.FloorDiv: (operator.floordiv, None),
    ast.Mod: (operator.mod, "mod"),
    ast.Pow: (operator.pow, "pow"),
    ast.LShift: (operator.lshift, "bitwise_left_shift"),
    ast.RShift: (operator.rshift, "bitwise_right_shift"),
    ast.BitAnd: (operator.and_, "bitwise_and"),
    ast.BitOr: (operator.or_, "bitwise_or"),
    ast.BitXor: (operator.xor, "bitwise_xor"),
    ast.USub: (operator.neg, "neg"),
    ast.UAdd: (operator.pos, None),
    ast.Invert: (operator.invert, "bitwise_not"),
    ast.Eq: (operator.eq, "eq"),
    ast.NotEq: (operator.ne, "ne"),
    ast.Lt: (operator.lt, "lt"),
    ast.LtE: (operator.le, "le"),
    ast.Gt: (operator.gt, "gt"),
    ast.GtE: (operator.ge, "ge"),
    ast.In: (lambda a, b: a in b, None),
    ast.NotIn: (lambda a, b: a not in b, None),
    ast.Is: (operator.is_, None),
    ast.IsNot: (operator.is_not, None),
}


def _bounded(kind: type, operands: Sequence[Any]) -> None:
    """Refuse arithmetic whose result would take unreasonable time or memory."""
    whole = [value for value in operands if type(value) is int]
    lengths = [len(value) for value in operands if type(value) in (list, tuple, str)]
    if (
        any(abs(value) >> 256 for value in whole)
        or (kind in (ast.Pow, ast.LShift) and len(whole) == 2 and whole[1] > 256)
        or (kind is ast.Mod and lengths)
        or (kind in (ast.Add, ast.Mult) and sum(lengths) * math.prod(whole if kind is ast.Mult else ()) > LONGEST)
    ):
        raise OverflowError


class Expressions(ABC):
    """The base of the script reader. Effects, Statements, Definitions, Calls and ScriptReader extend it in turn."""

    def __init__(self, length: int) -> None:
        self._steps = -length
        self._successors: dict[int, tuple[Any, Any]] = {}

    def supersede(self, old: Any, new: Any) -> None:
        """Make every reference to `old` stand for `new` from now on."""
        if old is not new:
            self._successors[id(old)] = old, new

    def current(self, value: Any) -> Any:
        """What a value stands for now, after any change in place."""
        passed = []
        while id(value) in self._successors:
            passed.append(value)
            value = self._successors[id(value)][1]
        for old in passed:
            self.supersede(old, value)
        return value

    @abstractmethod
    def attribute(self, owner: Any, name: str, node: ast.AST) -> Any: ...

    @abstractmethod
    def call(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: ast.AST) -> Any: ...

    @abstractmethod
    def call_op(self, owner: Instance, name: str, args: Sequence[Any], keywords: dict[str, Any], line: int) -> Any: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None: ...

    @abstractmethod
    def skip(self, nodes: Sequence[ast.AST], why: Unknown, scope: Scope) -> None:
        """Skip code that may or may not run, and invalidate whatever it could change."""

    @abstractmethod
    def function(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function: ...

    def count_steps(self, steps: int, line: int) -> None:
        self._steps += steps
        if self._steps > limits.SCRIPT_STEPS:
            raise FuseirError("too-large", f"reading the script takes more than {limits.SCRIPT_STEPS:,} steps", line)

    def unknown(self, node: Any) -> Unknown:
        """An `Unknown` that stands for this piece of code."""
        shown = ast.unparse(node.func) + "(...)" if isinstance(node, ast.Call) else ast.unparse(node)
        self.count_steps(len(shown) // 8, node.lineno)
        return Unknown(f"`{shown.splitlines()[0][:60]}`", node.lineno)

    def truth(self, value: Any, node: ast.AST) -> bool | Unknown:
        if isinstance(value, Unknown):
            return value
        decides = isinstance(value, Instance) and {"__bool__", "__len__"} & value.kind.members.keys()
        return self.unknown(node) if decides or isinstance(value, Example | Imported) else bool(value)

    def evaluate(self, node: ast.expr, scope: Scope) -> Any:
        """The value of an expression, or an `Unknown`. The method for each kind is named after its `ast` class."""
        self.count_steps(1, node.lineno)
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            self.skip([node], self.unknown(node), scope)
            return self.unknown(node)
        try:
            value = method(node, scope)
            return self.current(value) if id(value) in self._successors else value
        except FAILURES:
            return self.unknown(node)

    def _constant(self, node: ast.Constant, scope: Scope) -> Any:
        return node.value

    def _name(self, node: ast.Name, scope: Scope) -> Any:
        if node.id in scope:
            return scope[node.id]
        return Unknown(f"`{node.id}`, a name that the script does not define", node.lineno)

    def _attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        return self.attribute(self.evaluate(node.value, scope), node.attr, node)

    def _lambda(self, node: ast.Lambda, scope: Scope) -> Any:
        return self.function(node, scope)

    def _namedexpr(self, node: ast.NamedExpr, scope: Scope) -> Any:
        scope[node.target.id] = self.evaluate(node.value, scope)
        return scope[node.target.id]

    def _elements(self, nodes: Sequence[ast.expr], scope: Scope) -> list[Any] | Unknown:
        values: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node, scope))
            elif isinstance(several := self.evaluate(node.value, scope), Unknown):
                return several
            else:
                values += items_of(several)
                self.count_steps(len(values), node.lineno)
        return values

    def _list(self, node: ast.List, scope: Scope) -> Any:
        return self._elements(node.elts, scope)

    def _tuple(self, node: ast.Tuple, scope: Scope) -> Any:
        values = self._elements(node.elts, scope)
        return values if isinstance(values, Unknown) else tuple(values)

    def _dict(self, node: ast.Dict, scope: Scope) -> Any:
        result: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                result |= {**self.evaluate(value, scope)}
            else:
                name = self.evaluate(key, scope)
                result[comparable(name)] = self.evaluate(value, scope)
        return result

    def _slice(self, node: ast.Slice, scope: Scope) -> Any:
        return slice(*(part and self.evaluate(part, scope) for part in (node.lower, node.upper, node.step)))

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        owner, key = self.evaluate(node.value, scope), self.evaluate(node.slice, scope)
        if isinstance(owner, Unknown) or isinstance(key, Unknown):
            return owner if isinstance(owner, Unknown) else key
        if isinstance(owner, Example):
            return tensors.subscript(owner, key)
        return owner[comparable(key)] if type(owner) in CONTAINERS else self.unknown(node)

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        callee, args = self.evaluate(node.func, scope), self._elements(node.args, scope)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            if keyword.arg is None and type(value) is not dict:
                args = self.unknown(keyword.value)
            else:
                keywords.update({keyword.arg: value} if keyword.arg else value)
        if isinstance(args, Unknown):
            # They may be for any of the parameters, even one with a default.
            function = getattr(callee, "wraps", callee)
            if isinstance(function, Function):
                keywords = dict.fromkeys(function.defaults, args) | keywords
            args = [args]
        return self.call(callee, args, keywords, node)

    def operate(self, kind: type, operands: list[Any], node: Any) -> Any:
        """Apply an operator to a fusion's values, to an input tensor or to plain data."""
        function, name = _OPERATORS[kind]
        handle = next((value for value in operands if isinstance(value, Handle)), None)
        if handle is not None and name is not None:
            return self.call_op(handle.owner, name, operands, {}, node.lineno)
        if unknown := next((value for value in operands if isinstance(value, UNKNOWN_TYPES)), None):
            return unknown if isinstance(unknown, Unknown) else self.unknown(node)
        if isinstance(operands[0], Example) and kind not in (ast.Is, ast.IsNot):
            if any(type(value) not in (int, float) for value in operands[1:]) or "float" not in str(operands[0].dtype):
                return self.unknown(node)
            result = tensors.with_other_values(operands[0])
            return result._replace(dtype="bool") if issubclass(kind, ast.cmpop) else result
        if kind in (ast.Is, ast.IsNot):
            if all(isinstance(value, DataType) for value in operands):
                function = operator.eq if kind is ast.Is else operator.ne
        elif kind in (ast.In, ast.NotIn) and type(operands[1]) is dict:
            comparable(operands[0])
        elif kind not in (ast.Add, ast.Mult) or not any(type(value) in (list, tuple) for value in operands):
            comparable(operands)
        elif any(isinstance(value, Example | DataType) for value in operands):
            return self.unknown(node)
        _bounded(kind, operands)
        result = function(*operands)
        self.count_steps(len(result) if type(result) in (list, tuple, str) else 0, node.lineno)
        return result

    def _binop(self, node: ast.BinOp, scope: Scope) -> Any:
        return self.operate(type(node.op), [self.evaluate(node.left, scope), self.evaluate(node.right, scope)], node)

    def _unaryop(self, node: ast.UnaryOp, scope: Scope) -> Any:
        value = self.evaluate(node.operand, scope)
        if not isinstance(node.op, ast.Not):
            return self.operate(type(node.op), [value], node)
        truth = self.truth(value, node)
        return truth if isinstance(truth, Unknown) else not truth

    def _compare(self, node: ast.Compare, scope: Scope) -> Any:
        left, result = self.evaluate(node.left, scope), True
        for kind, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand, scope)
            result, left = self.operate(type(kind), [left, right], node), right
            if result is not True:
                break
        return result

    def _boolop(self, node: ast.BoolOp, scope: Scope) -> Any:
        for at, operand in enumerate(node.values[:-1]):
            value = self.evaluate(operand, scope)
            truth = self.truth(value, operand)
            if isinstance(truth, Unknown):
                self.skip(node.values[at + 1 :], truth, scope)
                return truth
            if truth == isinstance(node.op, ast.Or):
                return value
        return self.evaluate(node.values[-1], scope)

    def _ifexp(self, node: ast.IfExp, scope: Scope) -> Any:
        truth = self.truth(self.evaluate(node.test, scope), node.test)
        if isinstance(truth, Unknown):
            self.skip([node.body, node.orelse], truth, scope)
            return truth
        return self.evaluate(node.body if truth else node.orelse, scope)

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp, scope: Scope) -> Any:
        inner, results = scope.new_child(), []
        for part in ast.walk(node):
            self.count_steps(1, node.lineno)
            if isinstance(part, ast.NamedExpr):
                inner.redirect(part.target.id, scope)

        def loop(level: int) -> Unknown | None:
            if level == len(node.generators):
                results.append(self.evaluate(node.elt, inner))
                return None
            clause = node.generators[level]
            source = self.evaluate(clause.iter, inner)
            if type(source) not in CONTAINERS:
                return source if isinstance(source, Unknown) else self.unknown(clause.iter)
            for item in items_of(source):
                self.assign(clause.target, item, inner)
                truths = [self.truth(self.evaluate(test, inner), test) for test in clause.ifs]
                if stop := find(truths, Unknown) or (all(truths) and loop(level + 1)):
                    return stop
            return None

        if why := loop(0):
            self.skip([node], why, inner)
        return why or results

    _generatorexp = _listcomp
