"""The eager spelling of the ops that make a tensor from scalars."""

from fuseir.emit.eager.body import Body, Spelling, converted, restored
from fuseir.ir import Op, dtypes


def _full(op: Op, body: Body) -> str:
    shape, fill = body.shape(op.args["shape"]), body.scalars.operand(op.args["fill"], op.out.dtype)
    return restored(f"torch.full({shape}, {fill}, {body.placed(op.out.dtype)})", op)


def _iota(op: Op, body: Body) -> str:
    dtype, start, step = op.out.dtype, op.args["start"], op.args["step"]
    is_plain = (body.scalars.known(start), body.scalars.known(step)) == (0, 1)
    wide = "int64" if dtypes.category(dtype) == dtypes.INTEGER else "float64"
    counted = dtype if is_plain and not dtypes.is_narrow(dtype) else wide
    text = f"torch.arange({body.scalars.size(op.args['length'])}, {body.placed(counted)})"
    text = text if body.scalars.known(step) == 1 else f"{text} * {body.text(step)}"
    return converted(text if body.scalars.known(start) == 0 else f"{body.text(start)} + {text}", counted, dtype)


def _eye(op: Op, body: Body) -> str:
    rows, columns = map(body.scalars.size, op.args["shape"])
    return restored(f"torch.eye({rows}, {columns}, {body.placed(op.out.dtype)})", op)


def _random(op: Op, body: Body) -> str:
    body.differs(op, f"{op.out.name} has the distribution of nvFuser's random numbers, but other values")
    is_normal = op.kind.startswith("normal")
    text = f"torch.{'randn' if is_normal else 'rand'}({body.shape(op.args['shape'])}, {body.placed(op.out.dtype)})"
    if "a" in op.args:
        a, b = body.text(op.args["a"]), body.text(op.args["b"])
        text = f"{a} + {b if is_normal else f'({b} - {a})'} * {text}"
    return restored(text, op)


SPELLINGS: dict[str, Spelling] = {
    "full": _full,
    "iota": _iota,
    "eye": _eye,
    **dict.fromkeys(("uniform", "uniform_range", "normal", "normal_general"), _random),
}
