"""Ops that make a tensor from scalars: constants, ranges and random numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fuseir.ir import ONE, ZERO, Args, Axis, Const, Op, dtypes
from fuseir.ops.pointwise import as_tensor
from fuseir.ops.shapes import broadcast_call
from fuseir.ops.spec import Nearby, OpSpec, Result, Rules, call, given_dtype, sized, torch, torch_dtype, with_implied

if TYPE_CHECKING:
    from fuseir.emit.writer import Writer


def _given_shape(args: Args, rules: Rules) -> Sequence[Axis]:
    for size in args["shape"]:
        rules.at_most(ZERO, size)
    return [sized(size) for size in args["shape"]]


def _recover_full(op: Op, nearby: Nearby) -> Op:
    return with_implied(op, dtype=op.args["fill"].dtype if op.out.dtype == dtypes.UNKNOWN else op.out.dtype)


def _emit_full(op: Op, writer: Writer) -> str:
    fill = op.args["fill"]
    if isinstance(fill, Const):
        fill = Const(fill.value, dtypes.of_number(fill.value))
    listed = writer.sizes if writer.target.has("full_by_scalars") else writer.fixed_sizes
    return writer.call("full", listed(op.args["shape"]), writer.operand(fill), writer.dtype(op.args["dtype"]))


def _iota(args: Args, op: Op) -> Any:
    whole = dtypes.category(args["dtype"]) == dtypes.INTEGER
    steps = torch.arange(args["length"], dtype=torch.int64 if whole else torch.float64)
    return (args["start"] + steps * args["step"]).to(torch_dtype(args["dtype"]))


def _emit_iota(op: Op, writer: Writer) -> str:
    return writer.call("iota", *map(writer.operand, op.operands), dtype=writer.dtype(op.args["dtype"]))


def _emit_eye(op: Op, writer: Writer) -> str:
    counted = [writer.call("iota", *map(writer.operand, (size, ZERO, ONE))) for size in op.args["shape"]]
    rows = writer.temporary(broadcast_call(counted[0], (False, True), writer))
    return writer.call("cast", writer.call("eq", rows, writer.temporary(counted[1])), dtype=writer.dtype(op.out.dtype))


def _random(kind: str, name: str, parameters: str, sample: str) -> OpSpec:
    """`parameters` is empty for the standard distribution."""
    distribution = kind.split("_")[0]

    def reference(args: Args, op: Op) -> Any:
        a, b, dtype = args.get("a", 0), args.get("b", 1), torch_dtype(args["dtype"])
        if distribution == "normal":
            return (a + b * torch.randn(args["shape"], dtype=torch.float64)).to(dtype)
        return a + (b - a) * torch.rand(args["shape"], dtype=dtype)

    def emit(op: Op, writer: Writer) -> str:
        args = op.args
        bounds = [writer.operand(args.get(key, Const(default, "float64"))) for key, default in (("a", 0.0), ("b", 1.0))]
        shape = writer.sizes(args["shape"])
        if not writer.target.has("random_shape_vectors"):
            shape = f"[{', '.join(map(writer.scalar, args['shape']))}]"
        keywords = {}
        if "seed" in args:
            keywords = {"rng_seed": writer.scalar(args["seed"]), "rng_offset": writer.scalar(args.get("offset", ZERO))}
        return writer.call(distribution, *bounds, shape, **keywords, dtype=writer.dtype(args["dtype"]))

    form = call(name, args=f"$shape, {parameters}$dtype<<, $seed>>", end=";")
    results = (Result(_given_shape, given_dtype),)
    return OpSpec(kind, "random", (form,), reference, emit, (sample,), results, attributes=("dtype",), random=True)


SPECS = (
    OpSpec(
        "full",
        "factory",
        (call("full", args="$shape, $fill", end=";"),),
        lambda args, op: as_tensor(args["fill"], args["dtype"]).expand(args["shape"]),
        _emit_full,
        ("fd.ops.full([2, 1, 3], quarter, DataType.Half)", "fd.ops.full(x.shape(), scale, DataType.Float)"),
        (Result(_given_shape, given_dtype),),
        recover=_recover_full,
    ),
    OpSpec(
        "iota",
        "factory",
        (call("iota", args="$length, $start, $step, $dtype", end=";"),),
        _iota,
        _emit_iota,
        ("fd.ops.iota(x.size(1), two, two, DataType.Int32)", "fd.ops.triu(x, 1)"),
        (Result(lambda args, rules: [sized(args["length"])], given_dtype),),
        attributes=("dtype",),
    ),
    OpSpec(
        "eye",
        "factory",
        (call("eye", args="$rows, $dtype", end=";"),),
        lambda args, op: torch.eye(*args["shape"], dtype=torch_dtype(args["dtype"])),
        _emit_eye,
        (),
        (Result(_given_shape, given_dtype),),
        attributes=("dtype",),
        recover=lambda op, nearby: with_implied(op, shape=op.out.shape),
    ),
    _random("uniform", "rng_uniform", "", "fd.ops.rand_like(x)"),
    _random("uniform_range", "rng_uniform_range", "$a, $b, ", "fd.ops.uniform(quarter, scale, x.shape())"),
    _random("normal", "rng_normal_standard", "", "fd.ops.randn_like(x)"),
    _random("normal_general", "rng_normal_general", "$a, $b, ", "fd.ops.normal(quarter, scale, [2, 3])"),
)
