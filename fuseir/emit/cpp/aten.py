"""What each op computes, as calls to ATen. A test takes its expected values from these, and not from nvFuser's IR."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from fuseir.emit.cpp.syntax import aten_type, braced, literal, numbers, string
from fuseir.ir import Op, Tensor, Value, dtypes
from fuseir.ops import SPECS
from fuseir.ops.calls import Call, Scope
from fuseir.ops.pointwise import OPERANDS, computing_dtype, operand_dtype
from fuseir.ops.resize import width_pairs


class NoReference(Exception):
    """A value that ATen cannot be asked for. Its message says why."""


class Operands(Protocol):
    """The values of one call of a fusion, as far as they are written."""

    scope: Scope
    on_host: bool

    def options(self, dtype: str) -> str:
        """Those of a new tensor, where the reference computes."""

    def tensor(self, value: Value, dtype: str | None = None) -> str:
        """A tensor, converted if it has another dtype. A scalar becomes one with no axes."""

    def number(self, value: Any) -> Any: ...

    def shape(self, tensor: Tensor) -> list[int]: ...


Reference = Callable[[Op, Operands], str | Sequence[str | NoReference]]

_TAKE_A_NUMBER = (
    "add sub mul div mod fmod remainder pow eq ne lt le gt ge "
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
)
_POINTWISE = {
    "erfcinv": "at::special_ndtri({0}.to(at::kDouble) / 2).div(-std::sqrt(2.0)).to({0}.dtype())",
    "bit_ceil": "{0}.clamp_min(1).to(at::kDouble).log2().ceil().exp2().to({0}.dtype())",
    "print": "{0}",
    "mod": "at::fmod({0}, {1})",
    "ceil_div": 'at::div({0}.neg(), {1}, "floor").neg()',
    "clamp": "at::minimum(at::maximum({0}, {1}), {2})",
    "threshold": "at::where(at::le({0}, {1}), {2}, {0})",
}
"""The pointwise ops that ATen has under another name, or not at all."""
_NOT_ROUNDED = dict.fromkeys(("ceil", "floor", "round", "trunc"), "{0}")
_ON_WHOLE_NUMBERS = {
    **_NOT_ROUNDED,
    "div": 'at::div({0}, {1}, "trunc")',
    "frac": "at::zeros_like({0})",
    "silu": "at::sigmoid({0}).mul({0}).to({0}.dtype())",
}
_BY_CATEGORY = {
    dtypes.BOOL: {**_ON_WHOLE_NUMBERS, "sub": "at::ne({0}, {1})", "abs": "{0}", "relu": "{0}"},
    dtypes.INTEGER: _ON_WHOLE_NUMBERS,
    dtypes.COMPLEX: _NOT_ROUNDED,
}
"""The forms for operands that ATen's own op rejects, or treats otherwise than nvFuser's."""


def _converted(text: str, dtype: str, wanted: str) -> str:
    return text if dtypes.torch_name(dtype) == dtypes.torch_name(wanted) else f"{text}.to({aten_type(wanted)})"


def _pointwise(op: Op, given: Operands) -> str:
    operands, dtype = op.operands, computing_dtype(op)
    if op.kind != "where":
        dtype = operand_dtype(op.kind, operands) or dtype
    if dtypes.is_narrow(dtype):
        dtype = "float32"
    texts = [given.tensor(x, "bool" if (op.kind, at) == ("where", 0) else dtype) for at, x in enumerate(operands)]
    if op.kind in _TAKE_A_NUMBER.split() and not isinstance(operands[1], Tensor):
        texts[1] = literal(dtypes.coerce(given.number(operands[1]), dtype))
    category = dtypes.category(dtype) or 0
    forms = _POINTWISE | _BY_CATEGORY.get(category, {})
    made = forms[op.kind].format(*texts) if op.kind in forms else f"at::{op.kind}({', '.join(texts)})"
    is_promoted = op.out.dtype != "bool" and dtypes.category(op.out.dtype) == category
    return _converted(made, dtype, op.out.dtype) if is_promoted else made


def _resized(method: str) -> Reference:
    return lambda op, given: f"{given.tensor(op.args['x'])}.{method}({numbers(given.number(op.args['shape']))})"


def _broadcast(op: Op, given: Operands) -> str:
    added = (f".unsqueeze({dim})" for dim, flag in enumerate(op.args["flags"]) if flag)
    return given.tensor(op.args["x"]) + "".join(added)


def _squeeze(op: Op, given: Operands) -> str:
    # `select` also removes an expanded axis.
    removed = [f".select({dim}, 0)" for dim, flag in enumerate(op.args["flags"]) if flag]
    return given.tensor(op.args["x"]) + "".join(reversed(removed))


def _pad(op: Op, given: Operands) -> str:
    x, pairs = op.args["x"], [given.number(pair) for pair in width_pairs(op.args)]
    widths = [width for pair in reversed(pairs) for width in pair]
    steps = [widths]
    # ATen cuts before it pads, so by itself it cannot cut into the padding of the other side.
    if any(size + min(left, 0) + min(right, 0) <= 0 for size, (left, right) in zip(given.shape(x), pairs, strict=True)):
        steps = [[max(width, 0) for width in widths], [min(width, 0) for width in widths]]
    text, fill = given.tensor(x), literal(dtypes.coerce(given.number(op.args["fill"]), x.dtype))
    for step in steps:
        text = f"at::constant_pad_nd({text}, {numbers(step)}, {fill})"
    return text


def _slice(op: Op, given: Operands) -> str:
    x = op.args["x"]
    ranges = enumerate(zip(given.number(op.args["ranges"]), given.shape(x), strict=True))
    cuts = ((dim, *bounds[: 2 if bounds[2] == 1 else 3]) for dim, (bounds, size) in ranges if bounds != (0, size, 1))
    return given.tensor(x) + "".join(f".slice({', '.join(map(literal, cut))})" for cut in cuts)


def _cat(op: Op, given: Operands) -> str:
    call = _spec_call(op, given)
    if call is None:
        # Its operands are padded already.
        return f"({' + '.join(map(given.tensor, op.tensors))})"
    return f"at::cat({braced(map(given.tensor, call.args[0]))}, {literal(op.args['dim'])})"


def _spec_call(op: Op, given: Operands) -> Call | None:
    """The op's frontend call, if it has a single one."""
    emit = SPECS[op.kind].emit
    call = emit(op, given.scope) if callable(emit) else None
    return call if isinstance(call, Call) else None


def _widest(dtype: str) -> str:
    """What to accumulate in. A GPU adds in an order of its own, so the exact result is the best stand-in."""
    return {dtypes.FLOATING: "float64", dtypes.COMPLEX: "complex128"}.get(dtypes.category(dtype) or 0, "int64")


def _axes(op: Op) -> str:
    """The axes that it reduces. Bare, `{0, 1}` could also be a null pointer to one name of an axis."""
    return f"{'at::IntArrayRef' if list(op.args['dims'][:-1]) == [0] else ''}{numbers(op.args['dims'])}"


def _accumulation(op: Op, given: Operands) -> str:
    x, call = op.args["x"], _spec_call(op, given)
    name = call.name if call else ""
    dtype = x.dtype if name.endswith(("max", "min")) and not dtypes.is_narrow(x.dtype) else _widest(x.dtype)
    text = given.tensor(x, dtype)
    if name in ("max", "min") and 0 in given.shape(x):
        return _filled(op.out, op.args["init"], given)
    if name in ("sum", "max", "min"):
        text += f".{name if name == 'sum' else f'a{name}'}({_axes(op)})"
    elif name == "prod":
        text += "".join(f".prod({literal(dim)})" for dim in sorted(op.args["dims"], reverse=True))
    elif name.startswith("cum"):
        text += f".{name}({literal(op.args['dim'])})"
        text = text if name in ("cumsum", "cumprod") else f"std::get<0>({text})"
    else:
        raise NoReference(f"{op.summary} starts from a value of its own")
    return _converted(text, dtype, op.out.dtype)


def _welford(op: Op, given: Operands) -> Sequence[str]:
    x, dims = op.args["x"], _axes(op)
    wide, back = given.tensor(x, _widest(x.dtype)), f".to({aten_type(op.out.dtype)})"
    count = math.prod(given.shape(x)[dim] for dim in op.args["dims"])
    squares = f"({wide} - {wide}.mean({dims}, true)).abs().square().sum({dims})"
    return f"{wide}.mean({dims}){back}", squares + back, _filled(op.results[2], count, given)


def _argsort(op: Op, given: Operands) -> str:
    options = f"/*stable=*/true, {literal(op.args['dim'])}, {literal(op.args['descending'])}"
    return f"at::argsort({given.tensor(op.args['x'])}, {options})"


def _topk(op: Op, given: Operands) -> Sequence[str]:
    options = ", ".join(literal(given.number(op.args[name])) for name in ("k", "dim", "largest"))
    both = f"at::topk({given.tensor(op.args['x'])}, {options})"
    return f"std::get<0>({both})", f"std::get<1>({both})"


def _select(op: Op, given: Operands) -> str:
    index = op.args["index"]
    at = f"{given.tensor(index)}.item<int64_t>()" if isinstance(index, Tensor) else literal(given.number(index))
    return f"{given.tensor(op.args['x'])}.select({literal(op.args['dim'])}, {at})"


def _index_select(op: Op, given: Operands) -> str:
    x, index = given.tensor(op.args["x"]), given.tensor(op.args["index"])
    return f"at::index_select({x}, {literal(op.args['dim'])}, {index}.flatten())"


def _gather(op: Op, given: Operands) -> str:
    x, index, shape = op.args["x"], op.args["index"], given.shape(op.out)
    dim = op.args["dim"] % x.rank
    stretched = [shape[at] if size == 1 and at != dim else size for at, size in enumerate(given.shape(x))]

    def expanded(tensor: Tensor, dtype: str, sizes: list[int]) -> str:
        return given.tensor(tensor, dtype) + ("" if given.shape(tensor) == sizes else f".expand({numbers(sizes)})")

    return f"at::gather({expanded(x, x.dtype, stretched)}, {dim}, {expanded(index, 'int64', shape)})"


def _scatter(op: Op, given: Operands) -> str:
    x, index, source = op.args["x"], op.args["index"], op.args["src"]
    values = given.tensor(source, x.dtype)
    values += "" if isinstance(source, Tensor) else f".expand({numbers(given.shape(index))})"
    operands = f"{given.tensor(x)}, {literal(op.args['dim'])}, {given.tensor(index, 'int64')}, {values}"
    if "accumulate" not in op.args:
        return f"at::scatter({operands})"
    how = {"add": "sum", "mul": "prod"}.get(op.args["accumulate"], f"a{op.args['accumulate']}")
    return f"at::scatter_reduce({operands}, {string(how)})"


def _index_put(op: Op, given: Operands) -> str:
    x, index, source = (given.tensor(op.args[name]) for name in ("x", "index", "src"))
    return f"at::index_add({x}, 0, {index}.flatten(), {source}.expand_as({x}.index_select(0, {index}.flatten())))"


def _embedding(op: Op, given: Operands) -> str:
    weight, index = given.tensor(op.args["x"]), given.tensor(op.args["index"])
    if "max_norm" in op.args:
        raise NoReference(f"{op.summary} rescales its weight in place")
    return f"at::embedding({weight}, {index})"


def _filled(tensor: Tensor, fill: Any, given: Operands) -> str:
    value = literal(dtypes.coerce(given.number(fill), tensor.dtype))
    return f"at::full({numbers(given.shape(tensor))}, {value}, {given.options(tensor.dtype)})"


def _iota(op: Op, given: Operands) -> str:
    length, start, step = (literal(given.number(op.args[name])) for name in ("length", "start", "step"))
    wide = _widest(op.out.dtype)
    return _converted(f"at::arange({length}, {given.options(wide)}).mul({step}).add({start})", wide, op.out.dtype)


def _eye(op: Op, given: Operands) -> str:
    return f"at::eye({', '.join(map(literal, given.shape(op.out)))}, {given.options(op.out.dtype)})"


def _multiplying_dtype(op: Op, given: Operands) -> str:
    """A GPU sums narrow products in float32. The CPU's own narrow forms are slow, or round as they go."""
    return "float32" if given.on_host and dtypes.is_narrow(op.out.dtype) else str(op.out.dtype)


def _product(op: Op, given: Operands) -> str:
    if op.kind == "linear" and op.args["b"].rank > 2:
        raise NoReference(f"{op.summary} has a stack of weights")
    dtype = _multiplying_dtype(op, given)
    return _converted(f"at::{op.kind}({', '.join(given.tensor(x, dtype) for x in op.tensors)})", dtype, op.out.dtype)


def _mma(op: Op, given: Operands) -> str:
    letters = "".join(chr(ord("a") + dim) for dim in range(op.args["a"].rank))
    kept = "".join(letter for dim, letter in enumerate(letters) if dim not in op.args["dims"])
    operands = braced(given.tensor(op.args[name], op.out.dtype) for name in "ab")
    return f"at::einsum({string(f'{letters},{letters}->{kept}')}, {operands})"


def _attention(op: Op, given: Operands) -> Sequence[str | NoReference]:
    args, heads = op.args, {given.shape(op.args[name])[-3] for name in "qkv"}
    if given.number(args.get("dropout_p", 0)) or "bias" in args or "mask" in args or len(heads) > 1:
        raise NoReference(f"{op.summary} has dropout, a bias, a mask or grouped heads")
    options = ["{}", "0.0", literal(bool(given.number(args.get("is_causal", False))))]
    options += [literal(float(given.number(args["scale"])))] if "scale" in args else []
    dtype = _multiplying_dtype(op, given)
    operands = ", ".join([*(given.tensor(args[name], dtype) for name in "qkv"), *options])
    output = _converted(f"at::scaled_dot_product_attention({operands})", dtype, op.out.dtype)
    return output, *[NoReference(f"ATen gives only the first result of {op.summary}")] * 3


REFERENCES: dict[str, Reference] = {
    **{kind: _pointwise for kind, spec in SPECS.items() if spec.family in OPERANDS and kind != "philox"},
    "cast": lambda op, given: given.tensor(op.args["x"], op.out.dtype),
    "bit_cast": lambda op, given: f"{given.tensor(op.args['x'])}.view({aten_type(op.out.dtype)})",
    **dict.fromkeys(("set", "segment_set"), lambda op, given: given.tensor(op.args["x"])),
    "broadcast": _broadcast,
    "squeeze": _squeeze,
    **dict.fromkeys(("expand", "repeat"), _resized("expand")),
    "reshape": _resized("reshape"),
    "permute": lambda op, given: f"{given.tensor(op.args['x'])}.permute({numbers(op.args['dims'])})",
    "pad": _pad,
    "slice": _slice,
    "cat": _cat,
    **dict.fromkeys(("reduction", "scan"), _accumulation),
    "welford": _welford,
    "argsort": _argsort,
    "topk": _topk,
    "select": _select,
    "index_select": _index_select,
    **dict.fromkeys(("gather", "take_along_axis"), _gather),
    "scatter": _scatter,
    "index_put_accumulate": _index_put,
    "embedding": _embedding,
    "full": lambda op, given: _filled(op.out, op.args["fill"], given),
    "iota": _iota,
    "eye": _eye,
    **dict.fromkeys(("matmul", "linear"), _product),
    "mma": _mma,
    "sdpa": _attention,
}
"""Each gives an expression for the op's result, or one for each of its results. Other ops have no reference."""
