"""The eager spelling of matrix products and attention."""

from collections.abc import Sequence

from fuseir.emit.eager import helpers
from fuseir.emit.eager.body import Body, Spelling, computable, converted, held_as, restored
from fuseir.ir import Op, dtypes
from fuseir.ops import refusal
from fuseir.ops.products import NO_SCALED_REFERENCE


def _matmul(op: Op, body: Body) -> str:
    return restored(f"{computable(op.args['a'])} @ {computable(op.args['b'])}", op)


def _linear(op: Op, body: Body) -> str:
    a, b, *bias = map(computable, op.tensors)
    if op.args["b"].rank == 2 and all(x.rank == 1 for x in op.tensors[2:]):
        return restored(f"torch.nn.functional.linear({', '.join([a, b, *bias])})", op)
    return restored(" + ".join([f"{a} @ {b}{'.mT' if op.args['b'].rank > 1 else ''}", *bias]), op)


def _mma(op: Op, body: Body) -> str:
    every = list(range(op.args["a"].rank))
    wide = "float32" if dtypes.is_narrow(op.args["a"].dtype) else op.args["a"].dtype
    a, b = (converted(x.name, x.dtype, wide) for x in op.tensors)
    kept = [dim for dim in every if dim not in op.args["dims"]]
    return converted(f"torch.einsum({a}, {every}, {b}, {every}, {kept})", wide, op.out.dtype)


def _grouped_mm(op: Op, body: Body) -> str:
    if "scale1" in op.args:
        raise refusal(op, "write eager PyTorch for", NO_SCALED_REFERENCE)
    return restored(f"{body.helper(helpers.grouped_mm)}({', '.join(map(computable, op.tensors))})", op)


def _options(op: Op, body: Body) -> dict[str, str]:
    """The options of attention that are not at their defaults."""
    options = {name: op.args[name].name for name in ("bias", "mask") if name in op.args}
    for name in ("dropout_p", "is_causal", "scale"):
        if name in op.args and (name == "scale" or body.scalars.known(op.args[name]) != 0):
            options[name] = body.scalars.operand(op.args[name], "bool" if name == "is_causal" else "float64")
    if "dropout_p" in options and body.sizes.value_of(op.args["dropout_p"]) != 0:
        body.differs(op, f"the dropout in {op.summary} drops other elements than nvFuser's")
    return options


def _call(function: str, op: Op, names: Sequence[str], options: dict[str, str]) -> str:
    arguments = [*(op.args[name].name for name in names), *(f"{name}={text}" for name, text in options.items())]
    return f"{function}({', '.join(arguments)})"


def _sdpa(op: Op, body: Body) -> Sequence[str]:
    options, needed = _options(op, body), body.scope.needed
    heads = {body.sizes.shape_of(op.args[name])[-3] for name in "qk"}
    if len(heads) == 1 and options.keys().isdisjoint(("bias", "mask")):
        output = _call("torch.nn.functional.scaled_dot_product_attention", op, "qkv", options)
    else:
        output = _call(body.helper(helpers.attention), op, "qkv", options)
    options.pop("dropout_p", None)
    logsumexp = ""
    if op.outputs[1].name in needed:
        scores = _call(body.helper(helpers.attention_scores), op, "qk", options)
        wide = "float64" if op.args["q"].dtype == "float64" else "float32"
        logsumexp = converted(f"{scores}.logsumexp(-1)", wide, op.outputs[1].dtype)
    states = op.results[2:]
    if returned := [x.name for x in states if x.name in body.returned]:
        body.differs(op, f"zeros stand for the state of torch's random generator in {' and '.join(returned)}")
    zeros = (f"torch.zeros({(2,) * x.rank}, dtype=torch.{held_as(x.dtype)})" for x in states)
    return output, logsumexp, *zeros


def _sdpa_backward(op: Op, body: Body) -> str:
    names = ("grad", "q", "k", "v", "out", "logsumexp")
    return _call(body.helper(helpers.attention_backward), op, names, _options(op, body))


SPELLINGS: dict[str, Spelling] = {
    "matmul": _matmul,
    "linear": _linear,
    "mma": _mma,
    "grouped_mm": _grouped_mm,
    "sdpa": _sdpa,
    "sdpa_bwd": _sdpa_backward,
}
