"""What fuseir knows about an op, as one record."""

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.ir import Args, Domains, Op, ScalarValue, Tensor, dtypes
from fuseir.ops.calls import Emit, Scope
from fuseir.ops.inference import Result
from fuseir.ops.traits import Trait


class _Torch:
    """Stands for the torch module, which takes seconds to import, until a reference needs it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("torch"), name)


torch: Any = _Torch()


def working_device() -> Any:
    """Where the reference computes: the CPU, except in a heat, which makes the GPU torch's default."""
    return torch.empty(0).device


def torch_dtype(dtype: str) -> Any:
    """The dtype that the reference holds a tensor in. torch cannot compute on a packed one."""
    if dtypes.is_packed(dtype):
        return torch.float32
    found = getattr(torch, dtypes.torch_name(dtype), None) if dtype in dtypes.DTYPES else None
    if found is None:
        raise FuseirError("unsupported-dtype", f"this torch has no dtype for {dtypes.printed(dtype)}")
    return found


class Unsupported(NamedTuple):
    """Stands where a spec has no reference or no emission, and says why."""

    reason: str


class Form(NamedTuple):
    """One way that releases print an op.

    In the template `$0` is an output, `$x` an argument, `$*xs` any number of arguments, `$^flag` a boolean
    with a capital letter, and `%` the name.
    A part in `<<` and `>>` is optional. What follows a `/` in a name only tells two forms apart.
    """

    names: tuple[str, ...]
    template: str


class Parameter(NamedTuple):
    keyword: str | None
    name: str
    variadic: bool
    optional: bool


_PARAMETER = re.compile(r"(<<|>>)|(?:([a-z_]\w*(?: [a-z]+)?) ?= ?)?\$([*^]?)([a-z]\w*)")


@cache
def parameters(template: str) -> tuple[Parameter, ...]:
    found, optional = [], False
    for bracket, keyword, mark, name in _PARAMETER.findall(template):
        if bracket:
            optional = bracket == "<<"
        else:
            found.append(Parameter(keyword or None, name, mark == "*", optional))
    return tuple(found)


def printed_name(spelling: str) -> str:
    return spelling.partition("/")[0] if len(spelling) > 1 else spelling


class Nearby(NamedTuple):
    """What the rest of a dump offers when an op's statement leaves something out."""

    domains: Mapping[str, Domains]


class Resizing(NamedTuple):
    """The actual sizes on both sides of an edit."""

    shape_before: Callable[[str], tuple[int, ...]]
    number_now: Callable[[ScalarValue], int]


class OpSpec(NamedTuple):
    kind: str
    family: str
    forms: tuple[Form, ...]
    """The ways in which releases print it, the current one first."""
    reference: Callable[[Args, Op], Any] | Unsupported
    """Computes it with torch, from its arguments with tensors and numbers in place of values."""
    emit: Emit | Unsupported
    """Describes the frontend call that makes it, in the API and the release of a scope."""
    samples: tuple[str, ...] = ()
    """Frontend calls that make it, over the operands in samples.py. The tests run them, and `fuzz` varies them."""
    results: tuple[Result, ...] = (Result(),)
    recover: Callable[[Op, Nearby], Op] | None = None
    """Adds the arguments that its statement does not print."""
    assumptions: Mapping[str, Callable[[Op], str]] | None = None
    """The warning for each argument that may have to be guessed."""
    spell: Callable[[Op], str] | None = None
    """Its current name, where that depends on dtypes."""
    reads: Callable[[Op, Scope], Sequence[Tensor]] | None = None
    """The tensors that its frontend call reads, where those are not its operands."""
    traits: tuple[Trait, ...] = ()
    restated: tuple[str, ...] = ()
    """Printed arguments that only say again what the others, or the output's type, say."""
    source_axes: Callable[[Op], Sequence[int | None]] | None = None
    """If it only rearranges axes: which of its operand's each axis of its output is, or None for one that it makes."""
    refit: Callable[[Op, Args, Resizing], Args] | None = None
    """Adjusts the arguments that hold sizes, once an edit has changed those of its operands."""
    changes: Callable[[Op], Tensor | None] | None = None
    """The operand that it modifies in place, if any. Its reference does so too."""


def call_form(*names: str, args: str, end: str = "") -> Form:
    """The commonest form: the output on one line, the call on the next."""
    return Form(names, f"$0\n   = %({args}){end}")


def with_implied(op: Op, **args: Any) -> Op:
    """An op with arguments that its text does not print, and that are certain."""
    return Op(op.kind, op.outputs, {**op.args, **args}, op.line, op.spelling, (*op.implied, *args), op.assumed)


def with_guess(op: Op, **args: Any) -> Op:
    return with_implied(op, **args)._replace(assumed=(*op.assumed, *args))
