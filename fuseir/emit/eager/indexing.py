"""The eager spelling of the ops that read or write at computed positions."""

from fuseir.emit.eager.body import Body, Spelling, computable, converted, is_float8, restored
from fuseir.emit.eager.shapes import stretched
from fuseir.emit.writer import tensors_read
from fuseir.ir import Op, Tensor
from fuseir.ops.calls import unsupported


def _select(op: Op, body: Body) -> str:
    index = op.args["index"]
    position = f"int({index.name})" if isinstance(index, Tensor) else body.text(index)
    return f"{op.args['x'].name}.select({op.args['dim']}, {position})"


def _flat(index: Tensor) -> str:
    return index.name if index.rank == 1 else f"{index.name}.flatten()"


def _index_select(op: Op, body: Body) -> str:
    x, index = tensors_read(op, body.scope)
    return restored(f"{computable(x)}.index_select({op.args['dim']}, {_flat(index)})", op)


def _long_index(op: Op) -> str:
    return converted(op.args["index"].name, op.args["index"].dtype, "int64")


def _gather(op: Op, body: Body) -> str:
    x, dim = op.args["x"], op.args["dim"]
    if op.kind == "take_along_axis":
        return restored(f"torch.take_along_dim({computable(x)}, {_long_index(op)}, {dim})", op)
    return restored(f"{stretched(x, op.args['index'], dim, body)}.gather({dim}, {_long_index(op)})", op)


def _scatter(op: Op, body: Body) -> str:
    x, index, source = computable(op.args["x"]), _long_index(op), op.args["src"]
    if isinstance(source, Tensor):
        text = converted(source.name, source.dtype, "float32" if is_float8(op.out.dtype) else op.out.dtype)
        text = text if source.rank else f"{text}.expand({index}.shape)"
    else:
        text = body.scalars.operand(source, op.out.dtype)
    if "accumulate" not in op.args:
        return restored(f"{x}.scatter({op.args['dim']}, {index}, {text})", op)
    how = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}.get(op.args["accumulate"])
    if how is None:
        raise unsupported(op, f"fuseir does not know the scatter operator `{op.args['accumulate']}`")
    text = text if isinstance(source, Tensor) else f"{x}.new_full({index}.shape, {text})"
    return restored(f'{x}.scatter_reduce({op.args["dim"]}, {index}, {text}, "{how}")', op)


def _index_put(op: Op, body: Body) -> str:
    x, index, source = (op.args[name] for name in ("x", "index", "src"))
    return restored(f"{computable(x)}.index_put(({_flat(index)},), {computable(source)}, accumulate=True)", op)


def _embedding(op: Op, body: Body) -> str:
    # The other options change only the gradient.
    names = [name for name in ("max_norm", "norm_type") if name in op.args and "max_norm" in op.args]
    options = "".join(f", {name}={body.text(op.args[name])}" for name in names)
    return f"torch.nn.functional.embedding({op.args['index'].name}, {op.args['x'].name}{options})"


SPELLINGS: dict[str, Spelling] = {
    "select": _select,
    "index_select": _index_select,
    **dict.fromkeys(("gather", "take_along_axis"), _gather),
    "scatter": _scatter,
    "index_put_accumulate": _index_put,
    "embedding": _embedding,
}
