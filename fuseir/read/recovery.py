"""Recovers what no single statement shows, from the rest of its body."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fuseir.diagnostics import Diagnostic, note, warning
from fuseir.ir import Fusion, Op, Output, Scalar, Tensor, dtypes
from fuseir.ir.graph import extent_names, map_values, number, producers, tensors
from fuseir.ops import SPECS, has_trait
from fuseir.ops.copies import cast_dtypes
from fuseir.ops.traits import Trait


def concatenated(ops: Sequence[Op]) -> set[str]:
    """The names of the tensors that a `cat` joins. Each comes from a pad that the `cat` itself made."""
    return {x.name for op in ops if op.kind == "cat" for x in op.tensors}


def _unused_before(ops: Sequence[Op], position: int, used: set[str]) -> list[Scalar]:
    """The unused scalars just before an op. A statement precedes its first user, so these may be its operands."""
    found = []
    while position and isinstance(ops[position - 1].out, Scalar):
        position -= 1
        if ops[position].out.name not in used:
            found.append(ops[position].out)
    return found


def with_hidden_operands(fusion: Fusion) -> Fusion:
    """Find the operands that no statement prints: the fill of a pad, and the offset of a random op."""
    incomplete = [at for at, op in enumerate(fusion.ops) if "fill" in op.assumed or "seed" in op.args]
    if not incomplete:
        return fusion
    ops = list(fusion.ops)
    joined = concatenated(ops)
    for at in incomplete:
        if ops[at].out.name in joined and ops[at].assumed:
            ops[at] = ops[at]._replace(assumed=())
    incomplete = [at for at in incomplete if ops[at].assumed or has_trait(ops[at], Trait.RANDOM)]
    if incomplete:
        used = {name for op in ops for name in op.uses} | {output.value.name for output in fusion.outputs}
        used |= {name for tensor in tensors(fusion) for name in extent_names(tensor)}
        unused_inputs = [value for value in fusion.inputs if isinstance(value, Scalar) and value.name not in used]
        for at in incomplete:
            ops[at] = _with_hidden_operand(ops[at], _unused_before(ops, at, used), unused_inputs)
    return fusion._replace(ops=tuple(ops))


def _with_hidden_operand(op: Op, computed: list[Scalar], unused_inputs: list[Scalar]) -> Op:
    name, category = ("fill", dtypes.category(op.out.dtype)) if op.kind == "pad" else ("offset", dtypes.INTEGER)
    for candidates in (computed, unused_inputs):
        fitting = [value for value in candidates if dtypes.category(value.dtype) == category]
        if len(fitting) == 1:
            # An unused integer may be a size, and an unused input may serve nothing at all.
            certain = name == "offset" or (candidates is computed and category != dtypes.INTEGER)
            implied = op.implied if name in op.implied else (*op.implied, name)
            assumed = () if certain else op.assumed
            return op._replace(args={**op.args, name: fitting[0]}, implied=implied, assumed=assumed)
    return op


def with_inputs_and_outputs(
    fusion: Fusion, unlisted: set[str], earlier: Fusion | None, diagnostics: list[Diagnostic]
) -> Fusion:
    """Infer the lists that the text leaves out, and the dtypes of inputs. `unlisted` holds `inputs` or `outputs`."""
    inputs = _inferred_inputs(fusion.ops) if "inputs" in unlisted else fusion.inputs
    outputs = _inferred_outputs(fusion.ops) if "outputs" in unlisted else [output.value for output in fusion.outputs]
    # Concretization keeps the inputs, though it may rename the outputs.
    if "inputs" in unlisted and earlier and (earlier.stage, fusion.stage) == ("before-concretization", "concretized"):
        used = {value.name: value for value in inputs if isinstance(value, Tensor)}
        inputs, unlisted = tuple(used.get(value.name, value) for value in earlier.inputs), unlisted - {"inputs"}
        made = {value.name: value for value in (*(x for op in fusion.ops for x in op.outputs), *inputs)}
        if all(output.value.name in made for output in earlier.outputs):
            outputs, unlisted = [made[output.value.name] for output in earlier.outputs], set()
        typed = (output.value for output in earlier.outputs if output.value.dtype != dtypes.UNKNOWN)
        known = {value.name: value.dtype for value in (*earlier.inputs, *typed)}
        fusion = fusion._replace(input_lines=earlier.input_lines)
    else:
        known = _guessed_dtypes(fusion.ops, inputs, diagnostics)
    for what, values in (("inputs", inputs), ("outputs", outputs)):
        if values and what in unlisted:
            names = ", ".join(value.name for value in values[:12]) + (", ..." if len(values) > 12 else "")
            message = f"the text does not list its {what}; took them to be {names}"
            diagnostics.append((warning if len(values) > 1 else note)("inferred-boundary", message, fusion.line))
    fusion = fusion._replace(inputs=inputs, outputs=tuple(map(Output, outputs)))
    return _with_dtypes(fusion, known) if any(value.dtype == dtypes.UNKNOWN for value in inputs) else fusion


def _inferred_inputs(ops: Sequence[Op]) -> tuple[Tensor | Scalar, ...]:
    """The values that nothing defines: tensors in the order of their numbers, then scalars."""
    made = producers(ops)
    operands = [value for op in ops for value in op.operands]
    free = {value.name: value for value in operands if isinstance(value, Tensor) and value.name not in made}
    sizes = {name for value in (x for op in ops for x in (*op.results, *op.tensors)) for name in extent_names(value)}
    scalars = {value.name: value for value in operands if isinstance(value, Scalar) and "." not in value.name}
    wanted: list[Tensor | Scalar] = [*free.values(), *(scalars[name] for name in scalars.keys() - made.keys() - sizes)]
    return tuple(sorted(wanted, key=lambda value: (isinstance(value, Scalar), number(value.name))))


def _inferred_outputs(ops: Sequence[Op]) -> list[Tensor | Scalar]:
    """The tensors in global memory, and the first result of each op whose results are all local and unused."""
    made = sorted((tensor for op in ops for tensor in op.results), key=lambda x: number(x.name))
    used = {name for op in ops for name in op.uses}
    ends = {op.out.name for op in ops if not any(x.name in used or getattr(x, "memory", "") == "g" for x in op.outputs)}
    return [value for value in made if value.memory == "g" or value.name in ends]


def _guessed_dtypes(
    ops: Sequence[Op], inputs: Sequence[Tensor | Scalar], diagnostics: list[Diagnostic]
) -> dict[str, str]:
    """Guess the dtypes of inputs that an old dump lists nowhere, from the casts and calls that use them."""
    known: dict[str, str] = {}
    for op in reversed(ops):
        operands = op.tensors
        source = (cast_dtypes(op.spelling or "") or (None,))[0] if has_trait(op, Trait.CASTS) else None
        if source and dtypes.category(source) == dtypes.FLOATING and operands:
            known[operands[0].name] = source
        elif op.kind in SPECS and not has_trait(op, Trait.CASTS) and operands:
            is_float_call = op.spelling == f"{op.kind}f"
            for value in operands:
                role = next((name for name, arg in op.args.items() if arg is value), None)
                if role == "index" or (op.kind, role) == ("where", "a"):
                    known[value.name] = "int64" if role == "index" else "bool"
                elif is_float_call or (op.out.name in known and known[op.out.name] != "bool"):
                    known[value.name] = "float32" if is_float_call else known[op.out.name]
    untyped = [value.name for value in inputs if value.dtype == dtypes.UNKNOWN]
    if guesses := [name for name in untyped if name not in known]:
        hint = "List them under `Inputs:` as `T0_g[...], double`"
        message = f"the text gives no dtype for {', '.join(guesses)}; assumed float. {hint}"
        diagnostics.append(warning("assumed-dtype", message, ops[0].line if ops else None, *guesses))
    return {name: known.get(name, "float32") for name in untyped}


def _with_dtypes(fusion: Fusion, known: dict[str, str]) -> Fusion:
    """Set the `known` dtypes, and infer those that follow from them."""

    def typed(value: Any) -> Any:
        return value._replace(dtype=known[value.name]) if isinstance(value, Tensor) and value.name in known else value

    for op in fusion.ops:
        if op.kind in SPECS:
            args = op.map_operands(typed).args
            for value, result in zip(op.outputs, SPECS[op.kind].results, strict=False):
                if value.dtype == dtypes.UNKNOWN:
                    with suppress(AttributeError, IndexError, KeyError, TypeError):
                        known[value.name] = result.dtype(args)
    return map_values(fusion, typed)
