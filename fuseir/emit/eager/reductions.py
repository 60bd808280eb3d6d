"""The eager spelling of reductions, scans and sorting."""

from collections.abc import Sequence

from fuseir.emit.eager.body import Body, Spelling, computable, converted, is_float8, restored
from fuseir.ir import Op, dtypes
from fuseir.ir.arithmetic import product
from fuseir.ops.reductions import binary_kind, operator_of, scan_name, starts_from_identity


def _dims(op: Op) -> str:
    dims = tuple(map(int, op.args["dims"]))
    return str(dims[0] if len(dims) == 1 else dims)


def _finished(text: str, op: Op, body: Body) -> str:
    """Give a result the op's dtype and its initial value. torch adds and multiplies all integers in 64 bits."""
    x, dtype = op.args["x"], op.out.dtype
    is_widened = operator_of(op) in ("add", "mul") and dtypes.category(x.dtype) in (dtypes.BOOL, dtypes.INTEGER)
    text = converted(text, "int64" if is_widened else "float32" if is_float8(x.dtype) else x.dtype, dtype)
    if starts_from_identity(op):
        return text
    start = f"torch.tensor({body.scalars.operand(op.args['init'], dtype)}, {body.placed(dtype)})"
    return f"torch.{binary_kind(op)}({text}, {start})"


def _reduction(op: Op, body: Body) -> str:
    x, operator = op.args["x"], operator_of(op)
    if operator in ("max", "min") and any(body.sizes.shape_of(x)[dim] == 0 for dim in op.args["dims"]):
        # torch has no largest element of nothing.
        start = body.scalars.operand(op.args["init"], op.out.dtype)
        return restored(f"torch.full({body.shape(op.out.shape)}, {start}, {body.placed(op.out.dtype)})", op)
    if operator == "mul" or not op.args["dims"]:
        calls = "".join(f".prod({dim:d})" for dim in sorted(op.args["dims"], reverse=True))
    else:
        calls = f".{'sum' if operator == 'add' else f'a{operator}'}({_dims(op)})"
    return _finished(computable(x) + calls, op, body)


def _welford(op: Op, body: Body) -> Sequence[str]:
    x, dims, dtype = op.args["x"], _dims(op), op.out.dtype
    wide = "float32" if dtypes.is_narrow(dtype) else dtype
    text = converted(x.name, x.dtype, wide)
    centred = f"({text} - {text}.mean({dims}, keepdim=True)){'.abs()' if dtype in dtypes.REAL_PART else ''}"
    counts = ""
    if op.outputs[2].name in body.scope.needed:
        count = body.scalars.size(product([x.shape[dim] for dim in op.args["dims"]]))
        counts = f"torch.full({body.shape(op.out.shape)}, {count}, {body.placed(op.outputs[2].dtype)})"
    squares = converted(f"{centred}.square().sum({dims})", dtypes.REAL_PART.get(wide, wide), dtype)
    return converted(f"{text}.mean({dims})", wide, dtype), squares, counts


def _scan(op: Op, body: Body) -> str:
    x, ending = op.args["x"], "" if operator_of(op) in ("add", "mul") else ".values"
    if dtypes.is_narrow(x.dtype):
        # torch would round each partial result.
        op = op._replace(args={**op.args, "x": x._replace(dtype="float32")})
    text = converted(x.name, x.dtype, op.args["x"].dtype)
    return _finished(f"{text}.{scan_name(op)}({op.args['dim']:d}){ending}", op, body)


def _argsort(op: Op, body: Body) -> str:
    descending = ", descending=True" if op.args["descending"] else ""
    return f"{computable(op.args['x'])}.argsort(dim={op.args['dim']:d}{descending}, stable=True)"


def _topk(op: Op, body: Body) -> str:
    if not op.args["sorted"]:
        body.differs(op, f"{op.out.name} is sorted here, and nvFuser may give its elements in any order")
    smallest = "" if op.args["largest"] else ", largest=False"
    return f"{op.args['x'].name}.topk({body.text(op.args['k'])}, {op.args['dim']:d}{smallest})"


SPELLINGS: dict[str, Spelling] = {
    "reduction": _reduction,
    "welford": _welford,
    "scan": _scan,
    "argsort": _argsort,
    "topk": _topk,
}
