"""The statements of an eager function as they are collected, and the text for the values that they read."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import Diagnostic, warning
from fuseir.emit.eager.scalars import Scalars
from fuseir.emit.writer import scope_of
from fuseir.ir import Op, ScalarValue, Tensor, dtypes
from fuseir.ir.graph import number, tensors
from fuseir.ops.calls import literal
from fuseir.ops.target import Target

Spelling = Callable[[Op, "Body"], str | Sequence[str]]
"""Gives the expression for an op, or one for each of its outputs. Parentheses that it need not have are dropped."""

_METHODS = {"float64": "double", "float32": "float", "float16": "half", "bfloat16": "bfloat16", "bool": "bool"}
_METHODS |= {"int64": "long", "int32": "int"}


def held_as(dtype: str) -> str:
    """The name of the torch dtype that holds a tensor. torch cannot compute on fp4, so that is held in float."""
    return "float32" if dtypes.is_packed(dtype) else dtypes.torch_name(dtype)


def is_float8(dtype: str) -> bool:
    return held_as(dtype).startswith("float8")


def converted(text: str, source: str | None, target: str) -> str:
    """torch's own conversion of a tensor, if its dtype is another or is not known."""
    name = held_as(target)
    if source is not None and held_as(source) == name:
        return text
    return f"({text}).{_METHODS[name]}()" if name in _METHODS else f"({text}).to(torch.{name})"


def computable(tensor: Tensor) -> str:
    """A tensor in a dtype that torch has kernels for."""
    return f"{tensor.name}.float()" if is_float8(tensor.dtype) else tensor.name


def restored(text: str, op: Op) -> str:
    """The result of an op on `computable` tensors, in the op's own dtype."""
    return converted(text, None, op.out.dtype) if is_float8(op.out.dtype) else text


def tidy(expression: str) -> str:
    """Drop the parentheses that are not needed."""
    return ast.unparse(ast.parse(expression, mode="eval")).replace("'", '"')


class Body:
    """Collects the statements of one function in `lines`, with what they need and what they cannot promise."""

    def __init__(self, given: Sized, spell_scalar: Callable[[Op, "Body"], str]) -> None:
        fusion, self.sizes = given
        self.scope = scope_of(fusion, self.sizes, Target())
        self.returned = {output.value.name for output in fusion.outputs}
        self.targets: dict[str, str] = {}
        """The name that an updated input has, where its own stands for a copy."""
        self.lines: list[str] = []
        self.helpers: list[Callable[..., Any]] = []
        self.caveats: list[Diagnostic] = []
        self.needs_device = False
        self._counter = 1 + max((number(tensor.name) for tensor in tensors(fusion)), default=-1)
        self.scalars = Scalars(given, self.temporary, lambda op: spell_scalar(op, self))

    def assign(self, names: str, expression: str) -> None:
        self.lines.append(f"{names} = {tidy(expression)}")

    def temporary(self, expression: str, prefix: str = "S") -> str:
        self.assign(name := f"{prefix}{self._counter}", expression)
        self._counter += 1
        return name

    def text(self, value: Any) -> str:
        """A tensor's name, or a number in parentheses."""
        if isinstance(value, Tensor):
            return value.name
        return self.scalars.text(value) if isinstance(value, ScalarValue) else f"({literal(value)})"

    def shape(self, sizes: Sequence[ScalarValue]) -> str:
        """Sizes as a tuple."""
        return f"({''.join(f'{self.scalars.size(size)}, ' for size in sizes)})"

    def device(self) -> str:
        self.needs_device = True
        return "device"

    def placed(self, dtype: str) -> str:
        """The keywords of a call that makes a tensor."""
        return f"dtype=torch.{'float32' if is_float8(dtype) else held_as(dtype)}, device={self.device()}"

    def helper(self, function: Callable[..., Any]) -> str:
        self.helpers.append(function)
        return function.__name__

    def differs(self, op: Op, how: str) -> None:
        """Note that eager torch cannot mean the same as nvFuser here."""
        self.caveats.append(warning("eager-differs", how, op.line))
