"""Builds the spec of a pointwise op, and holds the rules for dtypes and axes that other families share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from fuseir.ir import Args, Axis, Op, Tensor, Value, dtypes
from fuseir.ops.calls import Call, DataType, Emit, Scope, ops_call
from fuseir.ops.inference import Result, Rules, like
from fuseir.ops.promotion import common_dtype
from fuseir.ops.spec import Form, OpSpec, Unsupported, call_form, torch, torch_dtype
from fuseir.ops.traits import Trait

Promotion = Literal["none", "default", "float", "bool", "select"]
NO_CALL = Unsupported("no Python frontend call makes it")
ARITHMETIC = (Trait.POINTWISE, Trait.ARITHMETIC, Trait.PLAIN_AXES)

OPERANDS = {"unary": "x", "binary": "ab", "ternary": "abc"}
"""The names of the operands in each family, a letter each."""
PROMOTION: dict[str, Promotion] = {}
"""What the frontend call of each kind does to its operands first."""


def operand_dtype(kind: str, operands: Sequence[Value]) -> str | None:
    """The dtype that the frontend casts these operands to, or None if it leaves them alone."""
    promotion = PROMOTION[kind]
    if promotion in ("none", "bool"):
        return "bool" if promotion == "bool" else None
    if promotion == "select":
        return common_dtype(operands[1:], widen=False)
    return common_dtype(operands, to_float=promotion == "float")


def joined_axes(tensors: Sequence[Tensor], rules: Rules) -> Sequence[Axis]:
    """The axes of an op that combines these tensors element by element."""
    dims = [tensor.dims for tensor in tensors]
    if len(dims) == 1:
        return [like(axis) for axis in dims[0]]
    for tensor, axes in zip(tensors, dims, strict=True):
        if len(axes) != len(dims[0]):
            rules.require(False, f"{tensors[0].name} has {len(dims[0])} axes and {tensor.name} has {len(axes)}")
    return [rules.join(column) for column in zip(*dims, strict=True)]


def _axes(args: Args, rules: Rules) -> Sequence[Axis]:
    return joined_axes([value for value in args.values() if isinstance(value, Tensor)], rules)


def shared_dtype(*operands: Value) -> str:
    """The dtype that operands have once nvFuser has made its casts. A scalar may stay wider than a tensor."""
    for value in operands:
        if isinstance(value, Tensor):
            return value.dtype
    return common_dtype(operands, widen=False)


def as_tensor(value: Any, dtype: str, device: Any = None) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(torch_dtype(dtype))
    exact = torch.tensor(value, dtype=torch_dtype(dtypes.of_number(value)), device=device)
    return exact.to(torch_dtype(dtype))


def computing_dtype(op: Op) -> str:
    """The dtype that a kernel brings a pointwise op's operands to, apart from the condition of a `where`."""
    promotion, operands = PROMOTION[op.kind], op.operands
    dtype = common_dtype(operands[promotion == "select" :], widen=promotion != "select")
    if isinstance(operands[0], Tensor) and promotion == "none" and not dtypes.is_narrow(operands[0].dtype):
        dtype = operands[0].dtype
    if promotion == "none" and len(operands) == 3:
        # The kernel has the bounds of a clamp or a threshold in 64 bits, whatever the tensor's dtype.
        dtype = {dtypes.FLOATING: "float64", dtypes.INTEGER: "int64"}.get(dtypes.category(dtype) or 0, dtype)
    return dtype


def _reference(compute: Callable[..., Any], promotion: Promotion) -> Callable[[Args, Op], Any]:
    def reference(args: Args, op: Op) -> Any:
        values, dtype, skip = args.values(), computing_dtype(op), 1 if promotion == "select" else 0
        cast = [as_tensor(value, "bool" if index < skip else dtype) for index, value in enumerate(values)]
        return compute(*cast).to(torch_dtype(op.out.dtype))

    return reference


def emit_call(op: Op, scope: Scope) -> Call:
    """Call the frontend op of the same name, and cast back if the frontend's promotion changes the dtype."""
    made, dtype = ops_call(op.kind, *op.operands), op.out.dtype
    # A dump does not tell the integer scalar types apart.
    dtype_shows = isinstance(op.out, Tensor) or dtypes.category(dtype) != dtypes.INTEGER
    if dtype != "bool" and operand_dtype(op.kind, op.operands) not in (None, dtype) and dtype_shows:
        return ops_call("cast", made, dtype=DataType(dtype))
    return made


def pointwise(
    family: str,
    kind: str,
    *names: str,
    promotion: Promotion,
    on: Sequence[str],
    compute: Callable[..., Any] | Unsupported | None = None,
    dtype: Callable[[Args], str],
    emit: Emit | Unsupported = emit_call,
    traits: tuple[Trait, ...] = (),
) -> OpSpec:
    """Make the spec of a pointwise op that is printed under `names`, or else as its kind.

    `on` holds the operands of each sample. `compute` is its torch reference, on operands that are promoted already.
    """
    PROMOTION[kind], names = promotion, names or (kind,)
    if names[0][0].isalpha():
        form = call_form(*names, args="\n  , ".join(f"${name}" for name in OPERANDS[family]), end=";")
    else:
        form = Form(names, "$0\n   = %$x;" if family == "unary" else "$0\n   = $a\n   % $b;")

    def spell(op: Op) -> str:
        """Pick the op's printed name: C's single-precision functions end in `f`."""
        return names[0] + "f" if op.out.dtype == "float32" and names[0] + "f" in names else names[0]

    reference = compute if isinstance(compute, Unsupported) else _reference(compute or named(kind), promotion)
    samples, results = tuple(f"fd.ops.{kind}({operands})" for operands in on), (Result(_axes, dtype),)
    traits = (*ARITHMETIC, *([Trait.RECOMPUTED] if family == "unary" else []), *traits)
    return OpSpec(kind, family, (form,), reference, emit, samples, results, spell=spell, traits=traits)


def named(function: str) -> Callable[..., Any]:
    """The torch function of that name, looked up when it is first needed."""
    return lambda *args: getattr(torch, function)(*args)


def boolean(args: Args) -> str:
    return "bool"


def real_dtype(args: Args) -> str:
    return dtypes.REAL_PART.get(args["x"].dtype, str(args["x"].dtype))
