"""Recovers what no single statement shows, from the rest of its body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fuseir.diagnostics import Diagnostic, warning
from fuseir.ir import Fusion, Op, Output, Scalar, Tensor, dtypes
from fuseir.ir.graph import extent_names, map_values, number, tensors
from fuseir.ops import SPECS
from fuseir.ops.copies import cast_dtypes


def _unused_before(ops: Sequence[Op], position: int, used: set[str]) -> list[Scalar]:
    """Statements come just before their first user, so a stray scalar here is an unprinted operand."""
    found = []
    while position and isinstance(ops[position - 1].out, Scalar):
        position -= 1
        if ops[position].out.name not in used:
            found.append(ops[position].out)
    return found


def with_hidden_operands(fusion: Fusion) -> Fusion:
    """Settle the fill of pads and the offset of random ops."""
    open_ops = [at for at, op in enumerate(fusion.ops) if "fill" in op.assumed or "seed" in op.args]
    if not open_ops:
        return fusion
    ops = list(fusion.ops)
    concatenated = {x.name for op in ops if op.kind == "cat" for x in op.tensors}
    for at in open_ops:
        if ops[at].out.name in concatenated and ops[at].assumed:
            ops[at] = ops[at]._replace(assumed=())
    open_ops = [at for at in open_ops if ops[at].assumed or (ops[at].kind in SPECS and SPECS[ops[at].kind].random)]
    if open_ops:
        used = {name for op in ops for name in op.uses} | {output.value.name for output in fusion.outputs}
        used |= {name for tensor in tensors(fusion) for name in extent_names(tensor)}
        idle = [value for value in fusion.inputs if isinstance(value, Scalar) and value.name not in used]
        for at in open_ops:
            ops[at] = _with_hidden_operand(ops[at], _unused_before(ops, at, used), idle)
    return fusion._replace(ops=tuple(ops))


def _with_hidden_operand(op: Op, computed: list[Scalar], idle: list[Scalar]) -> Op:
    name, category = ("fill", dtypes.category(op.out.dtype)) if op.kind == "pad" else ("offset", dtypes.INTEGER)
    for candidates in (computed, idle):
        fitting = [value for value in candidates if dtypes.category(value.dtype) == category]
        if len(fitting) == 1:
            # A stray integer may be a size, and an idle input may serve nothing at all.
            certain = name == "offset" or (candidates is computed and category != dtypes.INTEGER)
            implied = op.implied if name in op.implied else (*op.implied, name)
            return op._replace(
                args={**op.args, name: fitting[0]}, implied=implied, assumed=() if certain else op.assumed
            )
    return op


def inferred_inputs(ops: Sequence[Op]) -> tuple[Tensor | Scalar, ...]:
    """The values that nothing defines: tensors in the order of their numbers, then scalars."""
    made = {value.name for op in ops for value in op.outputs}
    operands = [value for op in ops for value in op.operands]
    free = {value.name: value for value in operands if isinstance(value, Tensor) and value.name not in made}
    sizes = {
        name
        for op in ops
        for value in (*op.outputs, *op.tensors)
        if isinstance(value, Tensor)
        for name in extent_names(value)
    }
    scalars = {value.name: value for value in operands if isinstance(value, Scalar) and "." not in value.name}
    wanted: list[Tensor | Scalar] = [*free.values(), *(scalars[name] for name in scalars.keys() - made - sizes)]
    return tuple(sorted(wanted, key=lambda value: (isinstance(value, Scalar), number(value.name))))


def inferred_outputs(ops: Sequence[Op]) -> tuple[Output, ...]:
    """Tensors in global memory are outputs. If there are none, those that nothing uses are."""
    made = [value for op in ops for value in op.outputs if isinstance(value, Tensor)]
    used = {name for op in ops for name in op.uses}
    ends = {
        op.out.name
        for op in ops
        if not any(value.name in used or getattr(value, "memory", "") == "g" for value in op.outputs)
    }
    return tuple(
        Output(value)
        for value in sorted(made, key=lambda value: number(value.name))
        if value.memory == "g" or value.name in ends
    )


def guessed_dtypes(ops: Sequence[Op], inputs: Sequence[Tensor | Scalar]) -> tuple[dict[str, str], list[Diagnostic]]:
    """Dtypes for inputs that an old dump lists nowhere. A cast's name often gives away its operand's."""
    known: dict[str, str] = {}
    for op in reversed(ops):
        operands = op.tensors
        source = (cast_dtypes(op.spelling or "") or (None,))[0] if op.kind == "cast" else None
        if source and dtypes.category(source) == dtypes.FLOATING and operands:
            known[operands[0].name] = source
        elif op.kind in SPECS and op.kind != "cast" and operands:
            single = op.spelling == f"{op.kind}f"
            for value in operands:
                role = next((name for name, arg in op.args.items() if arg is value), None)
                if role == "index" or (op.kind, role) == ("where", "a"):
                    known[value.name] = "int64" if role == "index" else "bool"
                elif single or (op.out.name in known and known[op.out.name] != "bool"):
                    known[value.name] = "float32" if single else known[op.out.name]
    guesses = [value.name for value in inputs if value.dtype == dtypes.UNKNOWN and value.name not in known]
    message = (
        f"the text gives no dtype for {', '.join(guesses)}; assumed float. List them under `Inputs:` as "
        "`T0_g[...], double`"
    )
    said = [warning("assumed-dtype", message, ops[0].line if ops else None, *guesses)] if guesses else []
    return {value.name: known.get(value.name, "float32") for value in inputs if value.dtype == dtypes.UNKNOWN}, said


def with_dtypes(fusion: Fusion, given: dict[str, str]) -> Fusion:
    """Set these dtypes, and infer those that follow from them."""
    known = dict(given)

    def typed(value: Any) -> Any:
        return value._replace(dtype=known[value.name]) if isinstance(value, Tensor) and value.name in known else value

    for op in fusion.ops:
        if op.kind in SPECS:
            args = op.map_operands(typed).args
            for value, result in zip(op.outputs, SPECS[op.kind].results, strict=False):
                if value.dtype == dtypes.UNKNOWN:
                    try:
                        known[value.name] = result.dtype(args)
                    except (AttributeError, IndexError, KeyError, TypeError):
                        continue
    return map_values(fusion, typed)._replace(segments=fusion.segments, edges=fusion.edges)
