"""Adds an op to a draft by playing one of its spec's samples, on other operands and with other arguments."""

import functools
import re
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

from fuseir.frontend import CALLS
from fuseir.frontend.definition import DataType
from fuseir.frontend.overloads import Function
from fuseir.ir import Const, Tensor, dtypes
from fuseir.ops.inference import Mismatch
from fuseir.ops.samples import OPERAND, OPERANDS, Operand
from fuseir.ops.spec import OpSpec
from fuseir.ops.traits import Trait
from fuseir.workflows.fuzz.arguments import ALWAYS_DRAWN, DRAWS
from fuseir.workflows.fuzz.draft import Draft
from fuseir.workflows.fuzz.operands import can_play, dtype_for, partner, scalar_for

_DATA_TYPES = SimpleNamespace(**{member: DataType(dtype) for member, dtype in dtypes.FROM_FRONTEND.items()})
_FOR_ANY_DTYPE = ("shape", "resize", "set", "cast", "factory")
_METHOD = re.compile(r"\b(\w+)\.(shape|size)\(")


class _Ops:
    """Stands for `fd.ops` in a sample. With a `focus`, it draws each call's arguments anew."""

    def __init__(self, draft: Draft, focus: Tensor | None) -> None:
        self._draft, self._focus = draft, focus

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        function = CALLS[name]
        if self._focus is None or not isinstance(function, Function):
            return self._draft.call(name, *args, **keywords)
        names = function.parameter_names()
        given = dict(zip(names, args, strict=False)) | keywords
        x = next((arg for arg in args if isinstance(arg, Tensor)), self._focus)
        for parameter in [*given, *(one for one in ALWAYS_DRAWN if one in names and one not in given)]:
            if draw := DRAWS.get(f"{name}.{parameter}", DRAWS.get(parameter)):
                given |= draw(self._draft, x)
        return self._draft.call(name, *(given.pop(one) for one in names[: len(args)]), **given)


@functools.cache
def _compiled(sample: str) -> tuple[CodeType, dict[str, Operand]]:
    """A sample's code, in which each use of an operand has a name of its own, and what those names stand for."""
    roles: dict[str, Operand] = {}

    def named(found: re.Match[str]) -> str:
        roles[name := f"{found[0]}_{len(roles)}"] = OPERANDS[found[0]]
        return name

    return compile(OPERAND.sub(named, _METHOD.sub(r"fd.ops.\2(\1, ", sample)), "<sample>", "eval"), roles


def _play(draft: Draft, sample: str, operands: dict[str, Any], focus: Tensor | None) -> list[Tensor]:
    fd = SimpleNamespace(ops=_Ops(draft, focus), define_scalar=draft.define_scalar)
    # A sample is fuseir's own code, never a user's.
    made = eval(_compiled(sample)[0], {"fd": fd, "DataType": _DATA_TYPES, **operands})
    results = [x for x in ([made] if isinstance(made, Tensor) else made) if isinstance(x, Tensor)]
    if any(x in draft.tensors for x in results):
        raise Mismatch("it does nothing")
    draft.tensors += results
    return results


def add_varied(draft: Draft, spec: OpSpec, x: Tensor) -> list[Tensor]:
    """Add the op, with `x` for one of its operands. Raises Mismatch if what was drawn does not fit."""
    sample = draft.chance.choice(spec.samples)
    roles = _compiled(sample)[1]
    names = [name for name, role in roles.items() if role.shape is not None]
    own = draft.chance.choice([name for name in names if can_play(x, roles[name])] or names[:1]) if names else None
    if own and spec.family not in _FOR_ANY_DTYPE:
        x = _in_role(draft, spec, x, roles[own])
    operands: dict[str, Any] = {}
    for name, role in roles.items():
        if role.shape is None:
            operands[name] = scalar_for(draft, role)
        elif name == own:
            operands[name] = x
        else:
            is_alike = own and dtypes.category(role.dtype) == dtypes.category(roles[own].dtype)
            operands[name] = other = partner(draft, x, x.dtype if is_alike else dtype_for(draft, role))
            if is_alike and other.dtype != x.dtype and Trait.POINTWISE not in spec.traits:
                raise Mismatch("only a pointwise op promotes its operands")
    if Trait.OWN_KERNEL in spec.traits and any(
        operands[name].rank != len(roles[name].shape or ()) for name in names[1:]
    ):
        raise Mismatch("a library's kernel may take no other ranks than the sample's")
    return _play(draft, sample, operands, x)


def _in_role(draft: Draft, spec: OpSpec, x: Tensor, role: Operand) -> Tensor:
    """`x` in a dtype that the samples show the op to take. A library's kernel may take only the very one."""
    is_exact = Trait.OWN_KERNEL in spec.traits and dtypes.is_narrow(role.dtype)
    if x.dtype == role.dtype if is_exact else can_play(x, role):
        return x
    if draft.chance.random() < 0.9:
        raise Mismatch("the sample is for another dtype")
    cast: Tensor = draft.call("cast", x, DataType(role.dtype if is_exact else dtype_for(draft, role)))
    return cast


def add_as_sampled(draft: Draft, spec: OpSpec) -> list[Tensor]:
    """Add the op on new inputs like its sample's own, which suit it whatever it demands."""
    sample = draft.chance.choice(spec.samples)
    made: dict[Operand, Any] = dict.fromkeys(_compiled(sample)[1].values())
    for role in made:
        made[role] = (
            Const(role.value or 0, role.dtype) if role.shape is None else draft.new_input(role.shape, role.dtype)
        )
    return _play(draft, sample, {name: made[role] for name, role in _compiled(sample)[1].items()}, None)
