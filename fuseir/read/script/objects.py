"""What a script's names can stand for while it is read, besides numbers, strings and containers."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.frontend.definition import Definition

Scope = ChainMap[str, Any]


@dataclass(frozen=True, eq=False)
class Unknown:
    """A value that only running the script would give. It does no harm until the fusion depends on it."""

    what: str
    line: int | None

    def refusal(self, line: int | None = None) -> FuseirError:
        origin = f" (line {self.line})" if self.line and line and self.line != line else ""
        message = (
            f"the fusion depends on {self.what}{origin}, which cannot be read without running the script. "
            "Capture it with `fuseir dump -- python SCRIPT`"
        )
        return FuseirError("needs-running", message, line or self.line)


@dataclass(frozen=True)
class Imported:
    """A module, or something in one, by its dotted name."""

    path: str


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    was_called: bool = False


@dataclass(frozen=True, eq=False)
class Builtin:
    """Something that the reader carries out itself."""

    call: Callable[..., Any]
    takes_unknowns: bool = False
    wraps: Any = None
    """The function that it calls, if it is a `functools.partial` or a bound method."""


@dataclass(eq=False)
class Class:
    members: dict[str, Any]
    is_definition: bool


@dataclass(eq=False)
class Instance:
    """An object of one of the script's classes, or a `FusionDefinition`."""

    kind: Class
    line: int
    definition: Definition | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class Operators:
    """`fd.ops`."""

    owner: Instance


@dataclass(eq=False)
class Handle:
    """A tensor or a scalar of a fusion."""

    owner: Instance
    value: Any
    is_named: bool = False


def find(value: Any, kinds: type | tuple[type, ...], depth: int = 1) -> Any:
    """The first thing of these kinds in a value, down to `depth` containers: nested lists can be vast."""
    if isinstance(value, kinds):
        return value
    if depth and type(value) in (list, tuple, dict):
        for item in value.values() if isinstance(value, dict) else value:
            if (found := find(item, kinds, depth - 1)) is not None:
                return found
    return None
