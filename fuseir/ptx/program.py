"""Writes a kernel as the text that runtime/program.c reads.

The first line has the kernel's name and sizes. A line for each parameter follows, with its offset, size and name, then
the kernel's constant data in hexadecimal, and a line for each step: its kind, its operation, its outputs, inputs and
numbers, each as a count and that many values, and its source.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from fuseir.ptx.kernel import Kernel
from fuseir.ptx.optimize import split
from fuseir.ptx.registers import lay_out
from fuseir.ptx.steps import Step
from fuseir.ptx.syntax import Block, Function, Instruction, Module, Unmodelled, parse

_SIGNATURE = re.compile(r"// __global__ void (?:__\w+__\(.*?\) )*(\w+)\((.*)\)")
_NAMED_IN_MESSAGES = ("load", "store", "atomic", "barrier", "shuffle", "vote", "assertion", "trap", "unmodelled")


def translate(ptx: str, entry: str, parser_cache: Path | None = None) -> str:
    """The program for one kernel of a module. If the module can't be read, it is a program that says so when run."""
    try:
        module = parse(ptx, parser_cache)
        if entry not in module.functions:
            raise Unmodelled(f"a module without the kernel {entry}")
        kernel = Kernel(module, module.functions[entry])
    except Unmodelled as gap:
        kernel = Kernel(Module({}, ()), Function(entry, (), (), Block((Instruction(None, "exit", ()),))))
        kernel.builder.steps.insert(0, Step("unmodelled", source=str(gap) or "a branch to an unknown place"))
    return _text(kernel, *_names(ptx, entry, len(kernel.parameters)))


def _names(ptx: str, entry: str, count: int) -> tuple[str, list[str]]:
    """The kernel's name and those of its parameters, as its CUDA source has them if runtime/nvrtc.c noted that."""
    numbered = [f"parameter {at}" for at in range(count)]
    signature = _SIGNATURE.match(ptx)
    if not signature or signature[1] not in entry:
        return entry[:255], numbered
    without_templates = re.sub(r"<.*?>(?= )", "", signature[2])
    names = [parameter.rpartition(" ")[2][:60] for parameter in without_templates.split(", ")]
    return signature[1][:255], names if len(names) == count and all(names) else numbered


def _counted(values: Sequence[int]) -> str:
    return " ".join(map(str, (len(values), *map(int, values))))


def _text(kernel: Kernel, name: str, parameter_names: Sequence[str]) -> str:
    builder = kernel.builder
    prologue, body = split([*builder.preamble, *builder.steps])
    layout = lay_out(prologue, body, builder.is_wide)
    # Otherwise a thread would read what the block before it left.
    zeros = [Step("constant", [register], (), (builder.is_wide[register], 0)) for register in layout.unset]
    steps, labelled = [*prologue, Step("exit"), *zeros], {}
    for step in body:
        if step.kind == "label":
            labelled[step.numbers[0]] = len(steps)
        else:
            steps.append(step)
    has_unordered_sums = any(step.kind == "atomic" and step.numbers[-1] for step in steps)
    sizes = (layout.total_bytes, layout.fixed_bytes, kernel.shared_bytes, kernel.local_bytes, kernel.parameter_bytes)
    counts = (len(kernel.data), int(has_unordered_sums), len(prologue) + 1, len(kernel.parameters), len(steps))
    lines = [" ".join(map(str, (name, *sizes, *counts)))]
    lines += [f"{offset} {size} {own}" for (offset, size), own in zip(kernel.parameters, parameter_names, strict=True)]
    lines.append(kernel.data.hex())
    for step in steps:
        numbers = [labelled[step.numbers[0]], *step.numbers[1:]] if step.kind in ("branch", "jump") else step.numbers
        outputs, inputs = ([layout.offsets[register] for register in own] for own in (step.outputs, step.inputs))
        source = step.source if step.kind in _NAMED_IN_MESSAGES else "-"
        lines.append(
            f"{step.kind} {step.operation} {_counted(outputs)} {_counted(inputs)} {_counted(numbers)} {source}"
        )
    return "\n".join(lines) + "\n"
