"""Reads PTX into records."""

from __future__ import annotations

import functools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Transformer, UnexpectedInput


class Unmodelled(Exception):
    """The CPU device can't run something. The message is a noun phrase that names it."""


class Address(NamedTuple):
    base: str
    offset: int


class Vector(NamedTuple):
    """Operands in braces, or a call's in parentheses."""

    members: tuple[str, ...]


Operand = str | Address | Vector


class Instruction(NamedTuple):
    guard: str | None
    opcode: str
    operands: tuple[Operand, ...]

    def __str__(self) -> str:
        guard = f"@{self.guard} " if self.guard else ""
        return f"{guard}{self.opcode} {', '.join(map(_text, self.operands))}".rstrip()


class Label(NamedTuple):
    name: str


class Variable(NamedTuple):
    qualifiers: tuple[str, ...]
    """Its state space, alignment and type, without their dots."""
    name: str
    numbered: bool
    """It stands for registers whose names are its own and a number."""
    length: int
    """0 for an array of no stated length."""
    initializer: str | None


class Block(NamedTuple):
    statements: tuple[Instruction | Label | Variable | Block, ...]


class Function(NamedTuple):
    name: str
    results: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    body: Block | None


class Module(NamedTuple):
    functions: dict[str, Function]
    variables: tuple[Variable, ...]


def integer(text: str) -> int:
    """The value of an integer literal, in which a leading 0 means octal."""
    digits = text.removesuffix("U")
    return int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0)


def _text(operand: Operand) -> str:
    if isinstance(operand, Address):
        return f"[{operand.base}{operand.offset:+}]" if operand.offset else f"[{operand.base}]"
    return f"{{{', '.join(operand.members)}}}" if isinstance(operand, Vector) else operand


def _flattened(items: list[Any]) -> list[Any]:
    return [one for item in items for one in (item if isinstance(item, list) else [item])]


class _Records(Transformer[Any, Module]):
    def module(self, items: list[Any]) -> Module:
        found = _flattened(items)
        # A definition follows its prototype, and so replaces it.
        functions = {one.name: one for one in found if isinstance(one, Function)}
        return Module(functions, tuple(one for one in found if isinstance(one, Variable)))

    def function(self, items: list[Any]) -> Function:
        _, results, name, parameters, _, *body = items
        return Function(name.value, results or (), parameters or (), body[0] if body else None)

    def parameters(self, items: list[Any]) -> tuple[Variable, ...]:
        return tuple(_flattened(items))

    def variables(self, items: list[Any]) -> list[Variable]:
        return [Variable(items[0], *declarator) for declarator in items[1:]]

    parameter = variables

    def qualifiers(self, items: list[Any]) -> tuple[str, ...]:
        return tuple(item.lstrip(".") for item in items)

    def declarator(self, items: list[Any]) -> tuple[str, bool, int, str | None]:
        name, numbered, extents, initializer = items
        length = math.prod(int(extent or 0) for extent in re.findall(r"\[(\d*)\]", extents or ""))
        return name.value, bool(numbered), length, initializer and initializer[1:]

    def block(self, items: list[Any]) -> Block:
        return Block(tuple(_flattened(items)))

    def label(self, items: list[Any]) -> Label:
        return Label(items[0].value)

    def instruction(self, items: list[Any]) -> Instruction:
        guard, opcode, *operands = items
        return Instruction(guard and guard[1:], opcode.value, tuple([getattr(one, "value", one) for one in operands]))

    def address(self, items: list[Any]) -> Address:
        return Address(items[0].value, integer(re.sub(r"[+\s]", "", items[1])) if items[1] else 0)

    def vector(self, items: list[Any]) -> Vector:
        return Vector(tuple(item.value for item in items))


@functools.cache
def _parser(cache: Path | None) -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, start="module", parser="lalr", transformer=_Records(), cache=str(cache) if cache else False)


def parse(text: str, cache: Path | None = None) -> Module:
    """Read a module. `cache` is a file in which to keep the parser's tables."""
    try:
        module: Any = _parser(cache).parse(text)
    except UnexpectedInput as failure:
        line = text.splitlines()[failure.line - 1] if failure.line > 0 and text else "the end"
        raise Unmodelled(f"the PTX at `{' '.join(line.split())[:200]}`") from None
    assert isinstance(module, Module)
    return module
