"""What the operands of an instruction stand for: registers, literals, labels and variables in memory."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from fuseir.ptx.operations import BITS
from fuseir.ptx.steps import SPECIALS, Builder, Register
from fuseir.ptx.syntax import Address, Operand, Unmodelled, Variable, Vector, integer

_THREAD_REGISTERS = SPECIALS[: SPECIALS.index("parameters")]
_ASK_THE_CLUSTER = {"clusterid": ("div", "ctaid"), "nclusterid": ("div", "nctaid"), "cluster_ctaid": ("rem", "ctaid")}


class Place(NamedTuple):
    """Somewhere in memory. A shared address counts from the block's memory, and any other is the host's."""

    space: str
    base: Register
    offset: int


def size_and_alignment(variable: Variable) -> tuple[int, int]:
    words = variable.qualifiers
    bits = next((BITS[word] for word in words if word in BITS), None)
    if bits is None or any(word in ("v2", "v4") for word in words):
        raise Unmodelled(f"a variable of the type .{' .'.join(words)}")
    alignment = int(words[words.index("align") + 1]) if "align" in words else 1
    return variable.length * bits // 8, max(alignment, bits // 8)


def literal(text: str, kind: str) -> int:
    """The bits of a literal, as an operand of this type."""
    layouts = {"f32": ("<f", "<I"), "f64": ("<d", "<Q")}
    own = {"0f": "f32", "0d": "f64"}.get(text[:2].lower())
    if own and (kind == own or kind not in layouts):
        return int(text[2:], 16)
    if kind in layouts:
        value = (
            struct.unpack(layouts[own][0], struct.pack(layouts[own][1], int(text[2:], 16)))[0] if own else float(text)
        )
        return int(struct.unpack(layouts[kind][1], struct.pack(layouts[kind][0], value))[0])
    return -bool(integer(text)) if kind == "pred" else integer(text)


class Scope:
    """The names of one block of statements, in front of those of the blocks around it."""

    def __init__(self, builder: Builder, outer: Scope | None = None) -> None:
        self.builder, self._outer = builder, outer
        self.carry: Register = outer.carry if outer else builder.register()
        self.places: dict[str, Place] = {}
        self.labels: dict[str, int] = {}
        self._registers: dict[str, Register] = {}
        self._kinds: dict[str, str] = {}
        """The type of each register. Numbered ones are under their stem and `<>`."""

    def declare_register(self, variable: Variable) -> None:
        if variable.qualifiers[-1] in BITS and len(variable.qualifiers) == 2:
            self._kinds[f"{variable.name}<>" if variable.numbered else variable.name] = variable.qualifiers[-1]

    def _own_kind(self, name: str) -> str | None:
        return self._kinds.get(name) or self._kinds.get(f"{name.rstrip('0123456789')}<>")

    def is_predicate(self, operand: Operand) -> bool:
        kind = self._own_kind(str(operand))
        return self._outer.is_predicate(operand) if kind is None and self._outer else kind == "pred"

    def _find(self, name: str) -> Register | Place | None:
        if name not in self._registers and (kind := self._own_kind(name)):
            self._registers[name] = self.builder.register(BITS[kind] == 64)
        found = self._registers.get(name, self.places.get(name))
        return self._outer._find(name) if found is None and self._outer else found

    def label(self, name: Operand) -> int:
        if isinstance(name, str) and name in self.labels:
            return self.labels[name]
        if self._outer is None:
            raise Unmodelled
        return self._outer.label(name)

    def target(self, operand: Operand, kind: str) -> Register:
        """The register that an instruction writes a value of this type to."""
        if operand == "_":
            return self.builder.register(BITS[kind] == 64)
        found = self._find(operand) if isinstance(operand, str) else None
        if found is None or isinstance(found, Place):
            raise Unmodelled
        return found

    def value(self, operand: Operand, kind: str) -> Register:
        """A register that holds an operand as this type."""
        builder, is_wide = self.builder, BITS[kind] == 64
        if not isinstance(operand, str):
            raise Unmodelled
        if operand[0] in "-0123456789":
            return builder.constant(literal(operand, kind), is_wide)
        if operand[0] == "!":
            return builder.compute("not.u32", self.value(operand[1:], kind))
        found = self._find(operand)
        if isinstance(found, Place):
            found = builder.compute("add.u64", found.base, builder.constant(found.offset, True))
        return builder.resized(self._special(operand) if found is None else found, is_wide)

    def _special(self, operand: str) -> Register:
        builder = self.builder
        name, _, letter = operand[1:].partition(".")
        axis = "xyz".index(letter or "x")
        if operand == "WARP_SZ":
            return builder.constant(32)
        if name in _THREAD_REGISTERS:
            return builder.special(name, axis)
        if name in _ASK_THE_CLUSTER:
            how, of = _ASK_THE_CLUSTER[name]
            return builder.compute(f"{how}.u32", builder.special(of, axis), builder.special("cluster_nctaid", axis))
        raise Unmodelled

    def place(self, operand: Operand, space: str = "generic") -> Place:
        """Where an address in brackets, or a variable's name, points. `space` is the instruction's."""
        if isinstance(operand, Vector):
            raise Unmodelled
        base, offset = operand if isinstance(operand, Address) else (operand, 0)
        found = self._find(base)
        if isinstance(found, Place):
            return found._replace(offset=found.offset + offset)
        # Only a name can be known to be a kernel's parameter, which never changes.
        return Place("shared" if space == "shared" else "generic", self.value(base, "u64"), offset)


def members(operand: Operand) -> tuple[Operand, ...]:
    """The parts of a vector or of a pair such as `%r1|%p1`, or else the operand alone."""
    if isinstance(operand, Vector):
        return operand.members
    return tuple(re.split(r"\s*\|\s*", operand)) if isinstance(operand, str) and "|" in operand else (operand,)
