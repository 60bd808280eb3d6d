"""Matrix products."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from fuseir.ir import Args, Axis, Op, dtypes
from fuseir.ops.calls import Call, Composite, DataType, Item, Scope, Variable, ops_call, unsupported
from fuseir.ops.inference import BROADCAST, Mismatch, Result, Rules, dtype_of, like, reduced
from fuseir.ops.pointwise import joined_axes
from fuseir.ops.reductions import recover_dims
from fuseir.ops.spec import Form, OpSpec, Resizing, Unsupported, call_form, torch, torch_dtype
from fuseir.ops.traits import Trait


def in_float(x: Any) -> Any:
    """A narrow tensor in float, and any other as it is."""
    return x.float() if x.element_size() < 4 else x


def _contracted(a: Axis, b: Axis, rules: Rules) -> list[Axis]:
    rules.equal(a.size, b.size)
    return [] if a.kind == "b" else [reduced(a)]


def _operand_dims(args: Args, rules: Rules) -> tuple[Sequence[Axis], Sequence[Axis]]:
    a, b = args["a"], args["b"]
    rules.require(a.rank and b.rank, "its operands need at least one axis")
    return a.dims, b.dims


def matmul_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    a, b = _operand_dims(args, rules)
    count = max(len(a), len(b), 2) - 2
    batches = ([BROADCAST] * (count - len(dims[:-2])) + list(dims[:-2]) for dims in (a, b))
    batch = [rules.join(pair) for pair in zip(*batches, strict=True)]
    columns = b[-1:] if len(b) > 1 else ()
    return [*batch, *map(like, (*a[-2:-1], *columns)), *_contracted(a[-1], b[max(len(b) - 2, 0)], rules)]


def _linear_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    a, b = _operand_dims(args, rules)
    features = b[-2:-1]
    if "bias" in args and args["bias"].rank and features:
        features = [rules.join([features[0], args["bias"].dims[-1]])]
    return [*map(like, (*b[:-2], *a[:-1], *features)), *_contracted(a[-1], b[-1], rules)]


def _require_fitting_bias(op: Op, args: Args, resizing: Resizing) -> Args:
    if "bias" in args and args["bias"].rank != args["b"].rank - 1:
        raise Mismatch("the bias does not fit the weight")
    return args


def _linear(args: Args, op: Op) -> Any:
    weight = in_float(args["b"])
    result = in_float(args["a"]) @ (weight.mT if weight.dim() > 1 else weight)
    return (result + in_float(args["bias"]) if "bias" in args else result).to(args["a"].dtype)


def _emit_product(op: Op, scope: Scope) -> Call:
    return ops_call(op.kind, *op.tensors)


def _mma_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    axes = joined_axes([args["a"], args["b"]], rules)
    return [reduced(axis) if dim in args["dims"] else axis for dim, axis in enumerate(axes)]


def _mma(args: Args, op: Op) -> Any:
    every = list(range(args["a"].dim()))
    kept = [dim for dim in every if dim not in args["dims"]]
    return torch.einsum(in_float(args["a"]), every, in_float(args["b"]), every, kept).to(torch_dtype(op.out.dtype))


def _emit_mma(op: Op, scope: Scope) -> Call:
    return ops_call("sum", ops_call("mul", op.args["a"], op.args["b"]), list(op.args["dims"]))


def _grouped_axes(args: Args, rules: Rules) -> Sequence[Axis]:
    a, b, offsets = args["a"].dims, args["b"].dims, args["offsets"]
    rules.require(len(a) + len(b) in (4, 5) and min(len(a), len(b)) == 2, "it takes matrices, or one stack of them")
    rules.require(offsets.rank == 1, "its offsets must be a vector")
    for stack in (a, b):
        if len(stack) == 3:
            rules.equal(stack[0].size, offsets.shape[0])
    rules.delimits(offsets, (a[-2] if len(b) == 3 else b[-1] if len(a) == 3 else a[-1]).size)
    groups = offsets.dims if len(a) == len(b) else ()
    for name, dims in (("scale1", a), ("scale2", b)) if "scale1" in args else ():
        rank = max(len(dims), 2 + len(groups))
        rules.require(args[name].rank == rank, f"its `{name}` must have {rank} axes")
    return [*map(like, (*groups, a[-2], b[-1])), *_contracted(a[-1], b[-2], rules)]


def _grouped_dtype(args: Args) -> str:
    return str(args.get("dtype", dtypes.UNKNOWN) if "scale1" in args else args["a"].dtype)


def _grouped_mm(args: Args, op: Op) -> Any:
    if "scale1" in op.args:
        raise unsupported(op, f"cannot evaluate {op.summary}: {NO_SCALED_REFERENCE.reason}")
    a, b = in_float(args["a"]), in_float(args["b"])
    parts = [slice(start, stop) for start, stop in pairwise([0, *args["offsets"].tolist()])]
    if a.dim() == b.dim():
        return torch.stack([a[:, part] @ b[part] for part in parts]).to(args["a"].dtype)
    result = torch.zeros(a.shape[-2], b.shape[-1], dtype=args["a"].dtype)
    for group, part in enumerate(parts):
        if b.dim() == 3:
            result[part] = a[part] @ b[group]
        else:
            result[:, part] = a[group] @ b[:, part]
    return result


def emit_scaled(op: Op, scope: Scope) -> Composite:
    """Call a product with scales. It returns its result first, and then two values that are None."""
    if len(op.outputs) > 1:
        raise unsupported(op, f"{op.summary} scales its output, which fuseir cannot emit")
    operands = (op.args[name] for name in ("a", "b", "offsets", "scale1", "scale2") if name in op.args)
    options = {name: op.args[name] for name in SCALED_OPTIONS if name in op.args}
    results = Variable(ops_call(op.kind, *operands, **options, dtype=DataType(op.out.dtype)))
    return Composite([results], [Item(results, 0)])


def _emit_grouped_mm(op: Op, scope: Scope) -> Call | Composite:
    return emit_scaled(op, scope) if "scale1" in op.args else _emit_product(op, scope)


NO_SCALED_REFERENCE = Unsupported("what its scales mean is up to the kernel that nvFuser picks")
SCALED_OPTIONS = ("alpha", "bias", "beta")
SCALED_FORM = "".join(f"<<, {name}=${name}>>" for name in ("scale1", "scale2", *SCALED_OPTIONS))
SCALED_OUTPUTS = "$0<<, $1>><<, $2>>"
_BY_ITSELF = (Trait.OWN_KERNEL, Trait.RUN_BY_TORCH)
_product = partial(OpSpec, family="matmul", emit=_emit_product, traits=(*_BY_ITSELF, Trait.PLAIN_AXES))

SPECS = (
    _product(
        "matmul",
        forms=(call_form("matmul", args="$a,\n            $b"),),
        reference=lambda args, op: (in_float(args["a"]) @ in_float(args["b"])).to(args["a"].dtype),
        samples=("fd.ops.matmul(x, fd.ops.permute(y, [1, 0]))", "fd.ops.matmul(x, row)", "fd.ops.matmul(cube, cube)"),
        results=(Result(matmul_axes, dtype_of("a")),),
    ),
    _product(
        "linear",
        forms=(call_form("linear", args="$a,\n            $b<<  ,\n          $bias>>  "),),
        reference=_linear,
        samples=("fd.ops.linear(x, y)", "fd.ops.linear(x, y, fd.ops.sum(y, [1]))"),
        results=(Result(_linear_axes, dtype_of("a")),),
        refit=_require_fitting_bias,
    ),
    _product(
        "mma",
        forms=(call_form("mma", args="$a,\n         $b"),),
        reference=_mma,
        emit=_emit_mma,
        results=(Result(_mma_axes, lambda args: "float32"),),
        recover=recover_dims,
        traits=(Trait.PLAIN_AXES,),
    ),
    _product(
        "grouped_mm",
        forms=(Form(("GroupedMmaOp",), f"{SCALED_OUTPUTS} = %(mat1=$a, mat2=$b, offsets=$offsets{SCALED_FORM})"),),
        reference=_grouped_mm,
        emit=_emit_grouped_mm,
        results=(Result(_grouped_axes, _grouped_dtype),),
        restated=("dtype",),
    ),
)
