"""Lowers the instructions that compute: their modifiers are taken off, and the rest is looked up in OPERATIONS."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fuseir.ptx.operations import BITS, FLOATS, OPERATIONS, SMALL_FLOATS
from fuseir.ptx.scope import Scope, members
from fuseir.ptx.steps import ROUNDINGS, Builder, Register
from fuseir.ptx.syntax import Operand, Unmodelled, Vector

Lowering = Callable[[Scope, list[str], Sequence[Operand]], None]
"""Takes the words of an opcode, as in ["add", "rn", "f32"], and the operands. Raises Unmodelled for what it lacks."""

_TO_WHOLE = ("rni", "rzi", "rmi", "rpi")
_UNSIGNED_TESTS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_TRUE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F800000, **dict.fromkeys(("u16", "s16", "u32", "s32"), -1)}


def plain(kind: str) -> str:
    """The type under which OPERATIONS has instructions on untyped bits."""
    return "u32" if kind == "pred" else f"u{kind[1:]}" if kind[0] == "b" and kind[1].isdigit() else kind


def _bits_of(kind: str) -> str:
    return "u64" if BITS[kind] == 64 else "u32"


def _rounding(words: Sequence[str]) -> str:
    return next((word for word in words if word in ROUNDINGS), "rn")


def lanewise(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    builder, kind, rounding = scope.builder, plain(words[-1]), _rounding(words)
    stem = ["fma" if words[0] == "mad" and kind in FLOATS else words[0], *words[1:-1]]
    name = ".".join([*(word for word in stem if word not in (*ROUNDINGS, "sat")), kind])
    flushes = name not in OPERATIONS and kind == "f32" and "ftz" in words
    operation = OPERATIONS.get(name.replace(".ftz", "") if flushes else name)
    if operation is None or (rounding != "rn" and kind not in ("f32", "f64")):
        raise Unmodelled
    kinds = [words[-1] if words[-1] == "pred" else own for own in operation.operands]
    inputs = [scope.value(operand, own) for operand, own in zip(operands[1:], kinds, strict=True)]
    if flushes:
        inputs = [builder.compute("ftz.f32", value) for value in inputs]
    result = builder.compute(
        operation.name, *inputs, into=scope.target(operands[0], operation.result), rounding=rounding
    )
    for modifier, applies in (("ftz", flushes), ("sat", "sat" in words)):
        if applies:
            builder.compute(f"{modifier}.{kind}", result, into=result)


def with_carry(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    """add.cc, addc and their like."""
    builder, kind, verb = scope.builder, words[-1], words[0].removesuffix("c")
    if "cc" not in words and verb == words[0]:
        return lanewise(scope, words, operands)
    if words[1 + (verb == "mad") : -1] not in ([], ["cc"]) or kind not in ("u32", "s32", "u64", "s64"):
        raise Unmodelled
    inputs = [scope.value(operand, kind) for operand in operands[1:]]
    if verb == "mad":
        inputs[:2] = [builder.compute(f"mul.{words[1]}.{kind}", *inputs[:2])]
    # A GPU subtracts by adding the complement and 1, so its flag is set where there is no borrow.
    if verb == "sub":
        inputs[1] = builder.compute(f"not.{_bits_of(kind)}", inputs[1])
    inputs.append(builder.constant(verb == "sub") if verb == words[0] else scope.carry)
    result = builder.compute(f"sum.{_bits_of(kind)}", *inputs)
    if "cc" in words:
        builder.compute(f"carry.{_bits_of(kind)}", *inputs, into=scope.carry)
    builder.move(scope.target(operands[0], kind), result)


def compare(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    """setp and set."""
    builder, kind = scope.builder, plain(words[-1])
    true, modifiers = (_TRUE[words[-2]], words[2:-2]) if words[0] == "set" else (-1, words[2:-1])
    # With a third operand, the first modifier says how to combine it.
    if modifiers[len(operands) - 3 :] not in ([], ["ftz"]):
        raise Unmodelled
    inputs = [scope.value(operand, kind) for operand in operands[1:3]]
    if "ftz" in words:
        inputs = [builder.compute(f"ftz.{kind}", value) for value in inputs]
    name = f"setp.{_UNSIGNED_TESTS.get(words[1], words[1])}.{kind}"
    targets = members(operands[0])
    if words[0] == "setp" and len(targets) == 1 and len(operands) == 3:
        builder.compute(name, *inputs, into=scope.target(targets[0], "pred"))
        return
    holds = builder.compute(name, *inputs)
    results = [holds, builder.compute("not.u32", holds)]
    if len(operands) == 4:
        results = [builder.compute(f"{words[2]}.u32", one, scope.value(operands[3], "pred")) for one in results]
    for target, result in zip(targets, results, strict=False):
        builder.compute("and.u32", result, builder.constant(true), into=scope.target(target, "u32"))


def select(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    _, kind = words
    inputs = [scope.value(operand, own) for operand, own in zip(operands[1:], (kind, kind, "pred"), strict=True)]
    scope.builder.compute(f"selp.{_bits_of(kind)}", *inputs, into=scope.target(operands[0], kind))


def _packed(scope: Scope, parts: Sequence[Register], each: int) -> Register:
    """One register with these parts of so many bits, the first lowest."""
    builder, half = scope.builder, len(parts) // 2
    if not half:
        return parts[0]
    low, high = _packed(scope, parts[:half], each), _packed(scope, parts[half:], each)
    if half * each == 32:
        return builder.compute("pack.u64", low, high)
    return builder.compute("pack.u32", low, high, builder.constant(half * each))


def _part(scope: Scope, whole: Register, start: int) -> Register:
    """The bits of a register from `start` on."""
    builder = scope.builder
    word = builder.compute("high.u64", whole) if start >= 32 else builder.resized(whole, False)
    return builder.compute("shr.u32", word, builder.constant(start % 32)) if start % 32 else word


def move(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    (target, source), kind, builder = operands, words[1], scope.builder
    if len(words) > 2:
        raise Unmodelled
    if isinstance(target, Vector):
        whole, each = scope.value(source, kind), BITS[kind] // len(target.members)
        parts = [_part(scope, whole, at * each) for at in range(len(target.members))]
        for member, part in zip(target.members, parts, strict=True):
            builder.move(scope.target(member, "u32"), part)
    elif isinstance(source, Vector):
        parts = [scope.value(member, "u32") for member in source.members]
        builder.move(scope.target(target, kind), _packed(scope, parts, BITS[kind] // len(parts)))
    else:
        builder.move(scope.target(target, kind), scope.value(source, kind))


def _clamped(builder: Builder, value: Register, into: str, source: str) -> tuple[Register, str]:
    """An integer within the range of another type, and the wide type that it then has."""
    wide, digits = f"{source[0]}64", BITS[into] - (into[0] == "s")
    value = builder.compute(f"cvt.{wide}.{source}", value)
    if wide == "s64":
        value = builder.compute("max.s64", value, builder.constant(-(2**digits) if into[0] == "s" else 0, True))
    return builder.compute(
        "min.u64" if into[0] == "u" else f"min.{wide}", value, builder.constant(2**digits - 1, True)
    ), wide


def _converted(scope: Scope, value: Register, into: str, source: str, modifiers: Sequence[str]) -> Register:
    builder, rounding = scope.builder, _rounding(modifiers)
    if "ue8m0" in (into, source):
        return builder.compute(".".join(["cvt", *modifiers, into, source]), value)
    known = {*ROUNDINGS, *_TO_WHOLE, "ftz", "sat", *(["satfinite"] if into in SMALL_FLOATS else [])}
    if not known.issuperset(modifiers) or (rounding != "rn" and into not in ("f32", "f64")):
        raise Unmodelled
    if "ftz" in modifiers and source == "f32":
        value = builder.compute("ftz.f32", value)
    for whole in set(_TO_WHOLE).intersection(modifiers):
        value = builder.compute(f"{whole}.{source}", value)
    # From a float to an integer it always saturates.
    if "sat" in modifiers and into not in FLOATS and source not in FLOATS:
        value, source = _clamped(builder, value, into, source)
    if into != source or into not in FLOATS:
        stem = "cvt.ftz" if "ftz" in modifiers and (into, source) == ("f32", "f64") else "cvt"
        value = builder.compute(f"{stem}.{into}.{source}", value, rounding=rounding)
    if rounding == "rm" and source[0] == "u":
        # clang converts by a subtraction, which makes -0 of 0 when it rounds down.
        value = builder.compute(f"abs.{into}", value)
    if "ftz" in modifiers and into == "f32":
        value = builder.compute("ftz.f32", value)
    if "sat" in modifiers and into in FLOATS:
        value = builder.compute(f"sat.{into}", value)
    return value


def convert(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    *modifiers, into, source = words[1:]
    each_into, each_source = into.removesuffix("x2"), source.removesuffix("x2")
    # Of two operands, the first goes into the upper half.
    values = [scope.value(operand, source) for operand in reversed(operands[1:])]
    if source != each_source:
        values.append(_part(scope, values[0], BITS[each_source]))
    results = [_converted(scope, value, each_into, each_source, modifiers) for value in values]
    scope.builder.move(scope.target(operands[0], into), _packed(scope, results, BITS[each_into]), into[0] == "s")


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys((name.partition(".")[0] for name in OPERATIONS), lanewise),
    **dict.fromkeys(("add", "addc", "sub", "subc", "mad", "madc"), with_carry),
    "setp": compare,
    "set": compare,
    "selp": select,
    "mov": move,
    "cvt": convert,
}
