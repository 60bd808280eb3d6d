"""What fuseir knows about an op, as one record."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.ir import ONE, Args, Axis, Domains, Op, ScalarValue, Tensor, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ops.calls import Emit, Scope
from fuseir.ops.traits import Trait


class _Torch:
    """Stands for the torch module, which takes seconds to import, until a reference needs it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("torch"), name)


torch: Any = _Torch()


def torch_dtype(dtype: str) -> Any:
    found = getattr(torch, dtypes.torch_name(dtype), None) if dtype in dtypes.DTYPES else None
    if found is None:
        raise FuseirError("unsupported-dtype", f"this torch has no dtype for {dtypes.printed(dtype)}")
    return found


class Unsupported(NamedTuple):
    """Stands where a spec has no reference or no emission, and says why."""

    reason: str


class Mismatch(Exception):
    """An op's arguments do not fit it or each other."""


class Rules:
    """Receives what an op demands of its operands. This base rejects what plainly cannot hold."""

    def require(self, holds: object, otherwise: str) -> None:
        if not holds:
            raise Mismatch(otherwise)

    def equal(self, a: ScalarValue, b: ScalarValue, *, or_one: bool = False) -> None:
        """With `or_one`, a size of 1 may turn out to be a broadcast."""
        x, y = constant(a), constant(b)
        if x is not None and y is not None and x != y and not (or_one and 1 in (x, y)):
            raise Mismatch(f"sizes {x} and {y} must be equal")

    def at_most(self, a: ScalarValue, b: ScalarValue) -> None:
        x, y = constant(a), constant(b)
        if x is not None and y is not None and x > y:
            raise Mismatch(f"{x} must be at most {y}")

    def declared(self, have: Axis, want: Axis) -> None:
        """An output's axis is printed as `have`, and inferred as `want`."""
        self.equal(have.size, want.size, or_one="?" in (have.kind, want.kind))

    def prefer(self, a: ScalarValue, b: ScalarValue) -> None:
        """The two sizes need not be equal, but equal ones always work."""

    def indexes(self, index: Any, size: ScalarValue, distinct_along: int | None = None) -> None:
        """The tensor or scalar `index` holds positions in an axis of this size."""

    def delimits(self, offsets: Tensor, size: ScalarValue) -> None:
        """`offsets` holds the ends of consecutive groups along an axis of this size."""

    def position(self, dim: int, tensor: Tensor) -> int:
        rank = tensor.rank
        self.require(-rank <= dim < rank, f"{tensor.name} has {rank} axes, so it has no axis {dim}")
        return dim % rank

    def join(self, axes: Sequence[Axis]) -> Axis:
        """The axis that results where these meet, broadcasts giving way."""
        result = axes[0]
        for axis in axes[1:]:
            if axis.kind == "b" and not axis.is_expanded:
                continue
            if (result.kind != "b" or result.is_expanded) and result.size != axis.size:
                self.equal(result.size, axis.size, or_one=result.kind in "?b" or axis.kind in "?b")
            if _firmness(axis) > _firmness(result):
                result = axis
        return like(result)


def _firmness(axis: Axis) -> tuple[int, bool]:
    known = constant(axis.size)
    if axis.kind == "b":
        return 0 if known == 1 else 1 if axis.expanded is None else 2, known is not None
    return 3 if axis.kind == "?" else 4, known is not None


BROADCAST = Axis("b", 0, ONE)


def like(axis: Axis) -> Axis:
    """An axis of the same size, with nothing of the transform that made it."""
    return Axis(axis.kind if axis.kind in "b?" else "i", 0, axis.extent, axis.expanded)


def sized(size: ScalarValue, flags: str = "") -> Axis:
    """A new axis. nvFuser makes it a broadcast if its size is 1, and decides later if that is unknown."""
    known = constant(size)
    return Axis("?" if known is None else "b" if known == 1 else "i", 0, size, None, flags)


def reduced(axis: Axis) -> Axis:
    return Axis("r", 0, axis.size)


def axes_of_x(args: Args, rules: Rules) -> Sequence[Axis]:
    return [like(axis) for axis in args["x"].dims]


def dtype_of_x(args: Args) -> str:
    return str(args["x"].dtype)


def given_dtype(args: Args) -> str:
    return str(args["dtype"])


class Result(NamedTuple):
    """How to infer one output. Axis numbers are left at 0."""

    axes: Callable[[Args, Rules], Sequence[Axis]] = axes_of_x
    dtype: Callable[[Args], str] = dtype_of_x
    is_generator_state: bool = False
    """It holds a seed or an offset, whose type differs between releases and whose value is up to nvFuser."""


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
    """The current one first."""
    reference: Callable[[Args, Op], Any] | Unsupported
    """Computes it with torch, from its arguments with tensors and numbers in place of values."""
    emit: Emit | Unsupported
    """Describes the frontend call that makes it, in the API and the release of a scope."""
    samples: tuple[str, ...]
    """Frontend calls that make it, over the inputs that tests/samples.py defines."""
    results: tuple[Result, ...] = (Result(),)
    attributes: tuple[str, ...] = ()
    """Printed arguments that are plain numbers or words, not values."""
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
    return Op(op.kind, op.outputs, {**op.args, **args}, op.line, op.spelling, (*op.implied, *args), op.assumed)


def with_guess(op: Op, **args: Any) -> Op:
    return with_implied(op, **args)._replace(assumed=(*op.assumed, *args))
