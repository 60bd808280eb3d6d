"""pad(f(a, b)) becomes f(pad(a), pad(b)), with fills that f turns into the pad's own."""

from collections.abc import Sequence

from fuseir.ir import Const, Op, Tensor, Value
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.pads.fills import Padded, Problem, free_reach, solve
from fuseir.rewrite.pads.moves import Context, Move, Request, Stop


def applies(op: Op) -> bool:
    return has_trait(op, Trait.POINTWISE) and isinstance(op.out, Tensor) and not has_trait(op, Trait.HAS_EFFECT)


def problem_of(op: Op, padded: Sequence[Tensor], context: Context) -> Problem:
    slots = {
        tensor.name: Padded(slot, tensor.dtype, context.reach.get(tensor.name) or free_reach(tensor.dtype))
        for slot, tensor in enumerate(padded)
    }

    def operand(value: Value) -> Padded | Const | None:
        if isinstance(value, Tensor):
            return slots.get(value.name)
        return None if (number := context.known(value)) is None else Const(number, value.dtype)

    dtype = op.out.dtype if op.kind == "where" else op.tensors[0].dtype
    return Problem(op.kind, tuple(map(operand, op.operands)), dtype, op.out.dtype)


def distinct_tensors(op: Op) -> list[Tensor]:
    return list({tensor.name: tensor for tensor in op.tensors}.values())


def pass_pointwise(op: Op, request: Request, context: Context) -> Move | Stop:
    dims = [dim for dim, margin in enumerate(request.margins) if margin]
    operands, padded = distinct_tensors(op), []
    for tensor in operands:
        axes = [(tensor.dims[dim], op.out.dims[dim]) for dim in dims]
        if len(operands) == 1 or all(context.spans(*pair) for pair in axes):
            padded.append(tensor)
        elif not all(axis.is_unit for axis, _ in axes):
            how = "may be" if all(axis.kind != "b" for axis, _ in axes) else "is"
            return f"{tensor.name} {how} broadcast along a padded axis in {op.summary}"
    if not padded:
        return f"each operand of {op.summary} is broadcast along a padded axis"
    problem = problem_of(op, padded, context)
    wants = solve(problem, request.want)
    if wants is None:
        unknown = [value for value, seen in zip(op.operands, problem.operands, strict=True) if seen is None]
        whatever = f", whatever {getattr(unknown[0], 'name', 'its scalar')} holds" if unknown else ""
        return f"no {padded[0].dtype} fill makes {op.summary} give exactly {request.want}{whatever}"

    def build(results: Sequence[Tensor]) -> Tensor:
        new = {tensor.name: result for tensor, result in zip(padded, results, strict=True)}
        changed = op.map_operands(lambda value: new.get(value.name, value) if isinstance(value, Tensor) else value)
        return context.replay(changed)

    needs = tuple(Request(tensor, request.margins, want) for tensor, want in zip(padded, wants, strict=True))
    fills = " and ".join(f"{need.x.name} with {need.want}" for need in needs)
    return Move("pass-pointwise", needs, build, f"replayed {op.summary} after a pad of {fills}")
