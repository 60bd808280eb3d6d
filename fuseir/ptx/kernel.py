"""Lowers one kernel: lays out its variables, and puts the functions that it calls in line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import nullcontext

from fuseir.ptx import arithmetic, memory, threads
from fuseir.ptx.modifiers import require_known
from fuseir.ptx.operations import BITS
from fuseir.ptx.scope import Place, Scope, literal, members, size_and_alignment
from fuseir.ptx.steps import Builder, Step
from fuseir.ptx.syntax import Block, Function, Instruction, Label, Module, Operand, Unmodelled, Variable, Vector

LOWERINGS = {**arithmetic.LOWERINGS, **memory.LOWERINGS, **threads.LOWERINGS}
_WIDEST_ACCESS = 32
_MANGLED = re.compile(r"\b_Z\w*?(param_\d+|\b)")


def _aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


class Kernel:
    """The steps and the memory of an entry function. What it can't lower becomes a step that says so, if reached."""

    def __init__(self, module: Module, entry: Function) -> None:
        self.builder = Builder()
        self.data = bytearray()
        self.parameters: list[tuple[int, int]] = []
        """The offset and size of each."""
        self.parameter_bytes = self.shared_bytes = self.local_bytes = 0
        self._module, self._stack, self._calling = module, 0, [entry.name]
        self._dynamic_shared, self._dynamic_alignment = self.builder.register(True), 1
        self._globals = Scope(self.builder)
        for variable in module.variables:
            self._declare(self._globals, variable)
        scope = Scope(self.builder, self._globals)
        for parameter in entry.parameters:
            size, alignment = size_and_alignment(parameter)
            offset = _aligned(self.parameter_bytes, alignment)
            scope.places[parameter.name] = Place("parameters", self.builder.special("parameters"), offset)
            self.parameters.append((offset, size))
            self.parameter_bytes = offset + size
        self._lower_block(entry.body or Block(()), scope, None)
        self.builder.add("exit")
        self.local_bytes = _aligned(self.local_bytes, _WIDEST_ACCESS)
        self.shared_bytes = _aligned(self.shared_bytes, self._dynamic_alignment)
        self.builder.preamble.append(
            Step("constant", [self._dynamic_shared], (), (True, self.shared_bytes), is_pure=True)
        )

    def _declare(self, scope: Scope, variable: Variable) -> None:
        builder, words = self.builder, variable.qualifiers
        if "reg" in words:
            return scope.declare_register(variable)
        size, alignment = size_and_alignment(variable)
        if "shared" in words and "extern" in words:
            self._dynamic_alignment = max(self._dynamic_alignment, alignment)
            scope.places[variable.name] = Place("shared", self._dynamic_shared, 0)
        elif "shared" in words:
            offset = _aligned(self.shared_bytes, alignment)
            scope.places[variable.name] = Place("shared", builder.constant(0, True), offset)
            self.shared_bytes = offset + size
        elif "local" in words or "param" in words:
            offset = _aligned(self._stack, alignment)
            scope.places[variable.name] = Place("generic", builder.special("local"), offset)
            self._stack = offset + size
            self.local_bytes = max(self.local_bytes, self._stack)
        elif "extern" not in words and (content := _initial_content(variable)) is not None:
            offset = _aligned(len(self.data), alignment)
            scope.places[variable.name] = Place("generic", builder.special("data"), offset)
            self.data += bytes(offset - len(self.data)) + content.ljust(size, b"\0")

    def _lower_block(self, block: Block, outer: Scope, on_return: int | None) -> None:
        builder, scope, stack = self.builder, Scope(self.builder, outer), self._stack
        scope.labels = {one.name: builder.label() for one in block.statements if isinstance(one, Label)}
        for statement in block.statements:
            if isinstance(statement, Instruction):
                self._lower_or_refuse(statement, scope, on_return)
            elif isinstance(statement, Label):
                builder.add("label", numbers=[scope.labels[statement.name]])
            elif isinstance(statement, Variable):
                self._declare(scope, statement)
            else:
                self._lower_block(statement, scope, on_return)
        self._stack = stack

    def _lower_or_refuse(self, instruction: Instruction, scope: Scope, on_return: int | None) -> None:
        builder, (guard, opcode, operands) = self.builder, instruction
        builder.source = _MANGLED.sub(lambda found: found[1] or "variable", str(instruction))[:300]
        verb, *_ = words = opcode.split(".")
        predicate, holds = guard and scope.value(guard.lstrip("!"), "pred"), not (guard or "").startswith("!")
        if verb == "bra":
            target = scope.label(operands[0])
            if isinstance(predicate, int):
                return builder.add("branch", (), [predicate], [target, not holds])
            return builder.add("jump", numbers=[target])
        with builder.only_if(predicate, holds) if isinstance(predicate, int) else nullcontext():
            start = len(builder.steps)
            try:
                if verb == "ret":
                    builder.add("exit") if on_return is None else builder.add("jump", numbers=[on_return])
                elif verb == "call":
                    self._call(scope, operands)
                else:
                    require_known(words)
                    LOWERINGS[verb](scope, words, operands)
            # An unknown type or form shows as a failed lookup or unpacking.
            except (Unmodelled, LookupError, ValueError) as gap:
                del builder.steps[start:]
                reason = str(gap) if isinstance(gap, Unmodelled) else ""
                builder.source = reason or f"the instruction `{builder.source}`"
                builder.add("unmodelled")

    def _call(self, caller: Scope, operands: Sequence[Operand]) -> None:
        builder = self.builder
        results, name, *rest = operands if isinstance(operands[0], Vector) else [Vector(()), *operands]
        arguments = members(rest[0]) if rest else ()
        if name == "__assertfail":
            memory.read(builder, caller.place(arguments[0]), 8, [message := builder.register(True)])
            return builder.add("assertion", (), [message])
        function = self._module.functions.get(str(name))
        if function is None or function.body is None or name in self._calling:
            raise Unmodelled(f"{'a recursive call' if name in self._calling else 'a call'} of {name}")
        scope, after = Scope(builder, self._globals), builder.label()
        for own, given in zip((*function.results, *function.parameters), (*members(results), *arguments), strict=True):
            if "param" not in own.qualifiers:
                raise Unmodelled(f"a call of {name} with arguments in registers")
            scope.places[own.name] = caller.place(given)
        self._calling.append(function.name)
        try:
            self._lower_block(function.body, scope, after)
        finally:
            self._calling.pop()
        builder.add("label", numbers=[after])


def _initial_content(variable: Variable) -> bytes | None:
    """None if it holds an address. Such a variable stays undeclared, so that only its use is refused."""
    kind = next(word for word in variable.qualifiers if word in BITS)
    size = BITS[kind] // 8
    try:
        values = [literal(text, kind) for text in re.findall(r"[^\s,{}]+", variable.initializer or "")]
    except ValueError:
        return None
    return b"".join((value % 256**size).to_bytes(size, "little") for value in values)
