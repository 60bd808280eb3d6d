"""The eager spelling of pointwise ops and casts. Operands are brought to the dtype that nvFuser computes in."""

from typing import NamedTuple

from fuseir.emit.eager import helpers
from fuseir.emit.eager.body import Body, Spelling, converted, held_as, is_float8
from fuseir.ir import Op, Tensor, dtypes
from fuseir.ir.dtypes import BOOL, COMPLEX, FLOATING, INTEGER, category
from fuseir.ops import SPECS
from fuseir.ops.exact import held
from fuseir.ops.pointwise import PROMOTION, computing_dtype
from fuseir.ops.spec import Unsupported


class _Form(NamedTuple):
    template: str
    numbers: tuple[int, ...] = ()
    """The operands that may be Python numbers. Any other scalar is made a tensor."""
    dtype: str | None = None
    """That of its result, where that is neither the operands' nor the op's."""


_SIGNS = {"add": "+", "sub": "-", "mul": "*", "pow": "**", "remainder": "%"}
_SIGNS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SIGNS |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_FORMS = {
    **{kind: _Form(f"{{0}} {sign} {{1}}", (0, 1)) for kind, sign in _SIGNS.items()},
    # torch computes `2.0 / x` as a product with the reciprocal, which rounds twice.
    "div": _Form("{0} / {1}", (1,)),
    "bitwise_left_shift": _Form("{0} << {1}", (1,)),
    "bitwise_right_shift": _Form("{0} >> {1}", (1,)),
    **dict.fromkeys(("mod", "fmod"), _Form("torch.fmod({0}, {1})", (1,))),
    "ceil_div": _Form("-(-{0} // {1})", (1,)),
    "neg": _Form("-{0}"),
    "bitwise_not": _Form("~{0}"),
    "silu": _Form("{0} * torch.sigmoid({0})"),
    "frac": _Form("{0} - torch.trunc({0})"),
    "erfcinv": _Form("-torch.special.ndtri({0}.double() / 2) / 2**0.5", dtype="float64"),
    "bit_ceil": _Form("2 ** {0}.clamp(min=1).double().log2().ceil()", dtype="float64"),
    "print": _Form("{0}"),
    "where": _Form("torch.where({0}, {1}, {2})", (1, 2)),
    "lerp": _Form("torch.lerp({0}, {1}, {2})", (2,)),
    "clamp": _Form("torch.clamp({0}, {1}, {2})", (1, 2)),
    "threshold": _Form("torch.where({0} <= {1}, {2}, {0})", (1, 2)),
}
"""Where it is not the torch function of the op's name."""
_ROUNDING = ("ceil", "floor", "trunc", "round")
_FOR_WHOLE = {
    **dict.fromkeys(_ROUNDING, _Form("{0}")),
    "div": _Form('torch.div({0}, {1}, rounding_mode="trunc")', (1,)),
    # torch refuses a negative number as an exponent, but not a tensor of them.
    "pow": _Form("{0} ** {1}", (0,)),
    "lerp": _Form("{0} + {2} * ({1} - {0})", (1, 2)),
}
_FORMS_BY_CATEGORY = {
    BOOL: {**_FOR_WHOLE, "sub": _Form("{0} ^ {1}", (0, 1)), "relu": _Form("{0}")},
    INTEGER: _FOR_WHOLE,
    FLOATING: {"silu": _Form("torch.nn.functional.silu({0})"), "frac": _Form("torch.frac({0})")},
    COMPLEX: {},
}
_EXACT = ("abs", "relu", "neg", "where", "clamp", *_ROUNDING)
"""What rounds nothing, and so gives the same in 16 bits as in float."""


def _operands_dtype(op: Op, body: Body) -> str:
    """The dtype to compute in: the reference's, or the tensor's own where that gives the same."""
    dtype, own = computing_dtype(op), op.operands[op.kind == "where"].dtype
    if is_float8(dtype):
        return "float32"
    if op.kind == "where" or category(own) != FLOATING or is_float8(own) or {x.dtype for x in op.tensors} != {own}:
        return dtype
    if op.kind == "threshold" and not isinstance(bound := op.operands[1], Tensor):
        return own if (known := body.scalars.known(bound)) is not None and held(known, own) is not None else dtype
    return own if op.kind in _EXACT else dtype


def _pointwise(op: Op, body: Body) -> str:
    dtype, first = _operands_dtype(op, body), int(PROMOTION[op.kind] == "select")
    called = _Form(f"torch.{op.kind}({', '.join(f'{{{at}}}' for at in range(len(op.operands)))})")
    form = _FORMS_BY_CATEGORY[dtypes.DTYPES[dtype].category].get(op.kind) or _FORMS.get(op.kind, called)
    if op.kind == "clamp" and any(isinstance(bound, Tensor) for bound in op.operands[1:]):
        form = form._replace(numbers=())
    texts = []
    # One operand must be a tensor, since torch would take the dtype from nothing else.
    model = next((converted(x.name, x.dtype, dtype) for x in op.operands[first:] if isinstance(x, Tensor)), None)
    for at, value in enumerate(op.operands):
        wanted = "bool" if at < first else dtype
        if isinstance(value, Tensor):
            texts.append(converted(value.name, value.dtype, wanted))
            continue
        text = body.scalars.operand(value, wanted)
        if at < first or (model is None and (at == first or at not in form.numbers)):
            options = body.placed(wanted) if op.tensors else f"dtype=torch.{held_as(wanted)}"
            text = f"torch.tensor({text}, {options})"
        elif at not in form.numbers:
            text = f"{model}.new_tensor({text})"
        texts.append(text)
    # These make another dtype of their own accord.
    is_own = op.out.dtype == "bool" or op.kind == "complex" or dtypes.REAL_PART.get(dtype) == op.out.dtype
    made = form.dtype or (op.out.dtype if is_own and op.kind not in ("clamp", "threshold") else dtype)
    return converted(form.template.format(*texts), made, op.out.dtype)


def cast(text: str, source: str, target: str, body: Body) -> str:
    """Convert a tensor as a kernel does."""
    if category(source) == COMPLEX and category(target) not in (BOOL, COMPLEX):
        text, source = f"({text}).real", dtypes.REAL_PART[source]
    if source == target:
        return text
    if dtypes.is_packed(target):
        return f"{body.helper(helpers.round_to_fp4)}({text})"
    if target == "float8_e8m0fnu":
        return f"{body.helper(helpers.to_e8m0)}({text})"
    if is_float8(target):
        largest = {"float8_e4m3fn": 448, "float8_e5m2": 57344}[target]
        return converted(f"({converted(text, source, 'float32')}).clamp(-{largest}, {largest})", None, target)
    if category(source) == FLOATING and held_as(target) in ("int32", "int64"):
        return f"{body.helper(helpers.to_integer)}({text}, torch.{held_as(target)})"
    if category(source) == FLOATING and target == "uint64":
        return f"{body.helper(helpers.to_uint64)}({text})"
    return converted(text, source, target)


def _cast(op: Op, body: Body) -> str:
    x = op.args["x"]
    text = x.name if isinstance(x, Tensor) else f"torch.tensor({body.text(x)}, dtype=torch.{held_as(x.dtype)})"
    return cast(text, x.dtype, op.args["dtype"], body)


SPELLINGS: dict[str, Spelling] = {
    **{kind: _pointwise for kind in PROMOTION if not isinstance(SPECS[kind].reference, Unsupported)},
    "cast": _cast,
    "bit_cast": lambda op, body: f"{op.args['x'].name}.view(torch.{held_as(op.args['dtype'])})",
}


def spell_scalar(op: Op, body: Body) -> str:
    """An op on scalars, computed on tensors of no axes."""
    return _cast(op, body) if op.kind == "cast" else _pointwise(op, body)
