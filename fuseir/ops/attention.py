"""Scaled dot-product attention and its gradient."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fuseir.ir import Args, Axis, Op, Tensor, integer
from fuseir.ir.graph import number
from fuseir.ops.calls import Call, Defined, Scope, ops_call, unsupported
from fuseir.ops.inference import Result, Rules, dtype_of, like, sized
from fuseir.ops.products import in_float
from fuseir.ops.spec import Form, Nearby, OpSpec, torch
from fuseir.ops.traits import Trait


def _output_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    q, k, v = (args[name].dims for name in "qkv")
    rules.require(len(q) == len(k) == len(v) >= 3, "the query, the key and the value need the same axes")
    batches = [*zip(q[:-3], k, strict=False), *zip(k[:-2], v, strict=False)]
    for a, b in [(q[-1], k[-1]), (k[-2], v[-2]), (q[-1], v[-1]), *batches]:
        rules.equal(a.size, b.size)
    for extra in (args[name] for name in ("bias", "mask") if name in args):
        for pair in zip(reversed(extra.dims), reversed((*q[:-1], k[-2])), strict=False):
            rules.join(pair)
    rules.prefer(q[-3].size, k[-3].size)
    return [*map(like, q[:-1]), like(v[-1])]


def _gradient_axes(name: str) -> Callable[[Args, Rules], Sequence[Axis]]:
    def axes(args: Args, rules: Rules) -> Sequence[Axis]:
        output = _output_axes(args, rules)
        for given in (args["grad"], args["out"], args["logsumexp"]):
            for a, b in zip(given.dims, output, strict=False):
                rules.equal(a.size, b.size)
        return [like(axis) for axis in args[name].dims]

    return axes


_FORWARD = (
    Result(_output_axes, dtype_of("q")),
    Result(lambda args, rules: [like(axis) for axis in args["q"].dims[:-1]], lambda args: "float32"),
    Result(lambda args, rules: [sized(integer(2))], lambda args: "uint64", is_generator_state=True),
    Result(lambda args, rules: [], lambda args: "uint64", is_generator_state=True),
)


def _recover_outputs(op: Op, nearby: Nearby) -> Op:
    """Add the three outputs that dumps from before November 2024 leave out. They have the next numbers."""
    if len(op.outputs) > 1:
        return op
    axes = tuple(like(axis)._replace(number=-1) for axis in op.args["q"].dims[:-1])
    extra = [(axes, "float32"), ((), "int64"), ((), "int64")]
    unprinted = (Tensor(f"T{number(op.out.name) + at}", dtype, dims) for at, (dims, dtype) in enumerate(extra, 1))
    return op._replace(outputs=(op.out, *unprinted), implied=("1", "2", "3"))


def _per_query_head(x: Any, q: Any) -> Any:
    return in_float(x).repeat_interleave(q.shape[-3] // x.shape[-3], -3)


def _scale(args: Args) -> float:
    return float(args.get("scale", args["q"].shape[-1] ** -0.5))


def _scores(args: Args) -> Any:
    scores = in_float(args["q"]) @ _per_query_head(args["k"], args["q"]).mT * _scale(args)
    if "bias" in args:
        scores = scores + args["bias"]
    if "mask" in args:
        scores = scores.masked_fill(~args["mask"].bool(), -math.inf)
    if args.get("is_causal"):
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    return scores


def _forward(args: Args, op: Op) -> Any:
    scores = _scores(args)
    weights = scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0)
    weights = torch.nn.functional.dropout(weights, args.get("dropout_p", 0.0))
    output = (weights @ _per_query_head(args["v"], args["q"])).to(args["q"].dtype)
    state = [torch.zeros([2] * x.rank, dtype=getattr(torch, x.dtype)) for x in op.results[2:]]
    return output, scores.logsumexp(-1), *state


def _backward(args: Args, op: Op) -> Any:
    q, grad = args["q"], in_float(args["grad"])
    k, v = _per_query_head(args["k"], q), _per_query_head(args["v"], q)
    weights = (_scores(args) - args["logsumexp"][..., None]).exp()
    kept = torch.nn.functional.dropout(torch.ones_like(weights), args.get("dropout_p", 0.0))
    slope = weights * (kept * (grad @ v.mT) - (grad * in_float(args["out"])).sum(-1, keepdim=True)) * _scale(args)
    gradients = slope @ k, slope.mT @ in_float(q), (weights * kept).mT @ grad
    return tuple(
        gradient.unflatten(-3, (args[name].shape[-3], -1)).sum(-3).to(q.dtype)
        for name, gradient in zip("qkv", gradients, strict=True)
    )


def _emit_forward(op: Op, scope: Scope) -> Call:
    options = {name: Defined(value) for name, value in op.args.items() if name not in ("q", "k", "v")}
    return ops_call("sdpfa_fwd", *(op.args[name] for name in "qkv"), **options)


def _emit_backward(op: Op, scope: Scope) -> Call:
    if "cum_seq_q" in op.args:
        raise unsupported(op, "no Python frontend call takes attention's sequence lengths")
    return ops_call("sdpfa_bwd", *(Defined(op.args[name]) if name in op.args else None for name in BACKWARD_ARGS))


BACKWARD_ARGS = ("grad", "q", "k", "v", "out", "logsumexp", "dropout_p", "is_causal", "seed", "offset", "scale")
_NEXT = ",\n            "
_FORWARD_FORM = (
    f"$0<<,\n$1,\n$2,\n$3>>\n   = %($q{_NEXT}$k{_NEXT}$v<<{_NEXT}bias=$bias>><<{_NEXT}mask=$mask>>"
    f"<<{_NEXT}dropout_p = $dropout_p>><<{_NEXT}is_causal=$is_causal>><<{_NEXT}scale=$scale>>,\n  )"
)
_LENGTHS = "".join(f"<<{_NEXT}{name} = ${name}>>" for name in ("cum_seq_q", "cum_seq_k", "max_q", "max_k"))
_BACKWARD_FORM = (
    f"$0,\n$1,\n$2\n   = %($grad{_NEXT}$q{_NEXT}$k{_NEXT}$v{_NEXT}$out{_NEXT}logsum_exp = $logsumexp{_LENGTHS}"
    f"{_NEXT}dropout_p = $dropout_p{_NEXT}is_causal = $is_causal{_NEXT}philox_seed = $seed"
    f"{_NEXT}philox_offset = $offset<<{_NEXT}scale = $scale>>,\n  )"
)
_QKV = "heads, heads, heads"
_SAMPLE = f"fd.ops.sdpfa_fwd({_QKV})"
_attention = partial(OpSpec, family="attention", traits=(Trait.OWN_KERNEL, Trait.RUN_BY_TORCH, Trait.FIXED_RANK))

SPECS = (
    _attention(
        "sdpa",
        forms=(Form(("sdpa",), _FORWARD_FORM),),
        reference=_forward,
        emit=_emit_forward,
        samples=(
            f"{_SAMPLE}[:2]",
            f"fd.ops.sdpfa_fwd({_QKV}, is_causal=fd.define_scalar(True, DataType.Bool), scale=quarter)[0]",
        ),
        results=_FORWARD,
        recover=_recover_outputs,
    ),
    _attention(
        "sdpa_bwd",
        forms=(Form(("sdpa_bwd",), _BACKWARD_FORM),),
        reference=_backward,
        emit=_emit_backward,
        samples=(f"fd.ops.sdpfa_bwd(heads, {_QKV}, *(r := {_SAMPLE})[:2], None, None, r[2], r[3], None)",),
        results=tuple(Result(_gradient_axes(name), dtype_of("q")) for name in "qkv"),
    ),
)
