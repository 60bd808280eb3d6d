"""Lowers the instructions by which threads wait for each other, exchange values and end."""

from __future__ import annotations

from collections.abc import Sequence

from fuseir.ptx.arithmetic import Lowering
from fuseir.ptx.scope import Scope, members
from fuseir.ptx.steps import Register
from fuseir.ptx.syntax import Operand, Unmodelled

_SHUFFLES = ("up", "down", "bfly", "idx")
_CLUSTER_BARRIER = "16"
"""As in runtime/runtime.h: the number after those of a block's barriers."""


def _ballot(scope: Scope, partners: Operand, predicate: Operand = "1") -> Register:
    ballot = scope.builder.register()
    scope.builder.add("vote", [ballot], [scope.value(partners, "u32"), scope.value(predicate, "pred")])
    return ballot


def barrier(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    if "warp" in words:
        _ballot(scope, operands[0])
    elif "cluster" in words:
        # Threads arrive before they wait, so to do both at the wait changes no value.
        if "wait" in words:
            barrier(scope, ["bar", "sync"], [_CLUSTER_BARRIER])
    elif "sync" in words:
        number, expected = [*operands, "0"][:2]
        scope.builder.add("barrier", (), [scope.value(number, "u32"), scope.value(expected, "u32")])
    else:
        raise Unmodelled


def shuffle(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    targets = [scope.target(target, "u32") for target in [*members(operands[0]), "_"][:2]]
    value, offset, limits, partners = (scope.value(operand, "u32") for operand in operands[1:])
    mode = next(_SHUFFLES.index(word) for word in words if word in _SHUFFLES)
    scope.builder.add("shuffle", targets, [partners, value, offset, limits], [mode])


def vote(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    builder, (target, predicate, partners) = scope.builder, operands
    into, ballot = scope.target(target, "u32"), _ballot(scope, partners, predicate)
    if "ballot" in words:
        builder.move(into, ballot)
    elif "any" in words:
        builder.compute("setp.ne.u32", ballot, builder.constant(0), into=into)
    elif "all" in words:
        builder.compute("setp.eq.u32", ballot, _ballot(scope, partners), into=into)
    else:
        raise Unmodelled


def elect(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    """The manual lets any lane be chosen. This takes the lowest."""
    builder, ballot = scope.builder, _ballot(scope, operands[1])
    number, is_chosen = members(operands[0])
    lowest = builder.compute("clz.u32", builder.compute("brev.u32", ballot), into=scope.target(number, "u32"))
    builder.compute("setp.eq.u32", lowest, builder.special("laneid"), into=scope.target(is_chosen, "pred"))


def _step(kind: str) -> Lowering:
    return lambda scope, words, operands: scope.builder.add(kind)


LOWERINGS: dict[str, Lowering] = {
    "bar": barrier,
    "barrier": barrier,
    "shfl": shuffle,
    "vote": vote,
    "elect": elect,
    "nanosleep": _step("sleep"),
    "exit": _step("exit"),
    "trap": _step("trap"),
}
