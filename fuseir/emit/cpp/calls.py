"""The C++ for each call that the op specs describe, and for the ops that only C++ can make."""

import re
from collections.abc import Mapping
from datetime import date

from fuseir.diagnostics import FuseirError
from fuseir.emit.cpp import history
from fuseir.ir import Op
from fuseir.ops import SPECS
from fuseir.ops.calls import Call, DataType, Defined, Emit, Scope, ops_call, unsupported
from fuseir.ops.pointwise import OPERANDS

_LAYOUT = "BlockScalingFactorLayout::Block128x4"
_SCALED = "$alpha?, $bias?, $beta?, $dtype, 0, DataType::BFloat16"
_SCANS = {"cumsum": "Add", "cumprod": "Mul", "cummax": "Max", "cummin": "Min"}
_ACCUMULATORS = ("add", "mul", "max", "min")

_SPELLINGS: dict[str, tuple[str, ...]] = {
    **{
        kind: (f"{kind}({', '.join(f'${at}' for at in range(len(OPERANDS[spec.family])))})",)
        for kind, spec in SPECS.items()
        if spec.family in OPERANDS
    },
    "bit_ceil": ("bitceil($0)",),
    "cast": ("castOp($dtype, $0)",),
    "bit_cast": ("bitCastOp($dtype, $0)",),
    "set": ("set($0)",),
    "segment_set": ("segment_set($0)",),
    "size": ("size($0, $dim)",),
    "broadcast": ("broadcast($0, $is_broadcast_dim)",),
    # Bare braces would choose an overload that the library does not export.
    "squeeze": (
        "squeeze($0, std::vector<int64_t>$dims)",
        "squeeze($0, std::vector<int64_t>$dims, /*squeeze_expanded=*/$squeeze_expanded)",
    ),
    "expand": ("expand($0, $shape)",),
    "reshape": ("reshape($0, $new_shape)",),
    "permute": ("permute($0, $dims)",),
    "pad": ("pad($0, $1)", "pad($0, $1, $2)"),
    "slice": ("slice($0, $start_indices, $end_indices, $strides)", "slice($0, $ranges)"),
    "cat": ("cat($0, /*dim=*/$dim)",),
    **{
        name: (f"{name}($0, $dims)", f"{name}($0, $dims, /*keep_dim=*/false, $dtype)")
        for name in ("sum", "prod", "max", "min")
    },
    "welford": ("WelfordRaw($0, $dims)",),
    **{name: (f"scan($0, /*dim=*/$dim, BinaryOpType::{operator})",) for name, operator in _SCANS.items()},
    "argsort": ("argsort($0, /*dim=*/$dim, /*descending=*/$descending, /*stable=*/$stable)",),
    "topk": ("topk($0, $1, /*dim=*/$dim, /*largest=*/$largest, /*sorted=*/$sorted)",),
    "select": ("select($0, /*dim=*/$dim, $1)",),
    "index_select": ("indexSelect($0, /*dim=*/$dim, $1)",),
    "gather": ("gather($0, /*dim=*/$dim, $1)",),
    "take_along_axis": ("takeAlongAxis($0, $1, /*dim=*/$dim)",),
    "scatter": ("scatter($0, /*dim=*/$dim, $1, $2)",),
    "scatter_reduce": tuple(
        f"scatter($0, /*dim=*/$dim, $1, ${name}, BinaryOpType::{name.title()})" for name in _ACCUMULATORS
    ),
    "index_put_accumulate": ("indexPutAccumulate($0, $1, $2)",),
    "embedding_fwd": ("embedding_fwd($0, $1, $padding_idx?, $max_norm?, $norm_type?, $scale_grad_by_freq?, $sparse?)",),
    "full": ("full($0, $1, $2)",),
    "iota": ("iota($0, $1, $2, $dtype)",),
    "eye": ("eye($0, $1, $dtype)",),
    **{
        name: (f"{name}($2, $0, $1, $dtype)", f"{name}($2, $0, $1, $dtype, $rng_seed, $rng_offset)")
        for name in ("uniform", "normal")
    },
    "matmul": ("matmul($0, $1)",),
    "linear": ("linear($0, $1)", "linear($0, $1, $2)"),
    "mma": ("fusedMultiplySum($0, $1, $dims)",),
    "grouped_mm": ("grouped_mm($0, $1, $2).tv", f"grouped_mm($0, $1, $2, $3, $4, {_SCALED})"),
    "scaled_mm": (f"scaled_mm($0, $1, $2, $3, {_SCALED})",),
    "cutlass_nvfp4_grouped_mm": ("cutlass_nvfp4_grouped_mm($0, $1, $2, $3, $4, $5, $6, $7, $dtype)",),
    "nv_block_quantize": (
        "blockQuantize($0, $global_scale?, $block_size, /*swizzle_scales=*/false, $dtype)",
        "blockQuantize($0, $global_scale?, $block_size, /*swizzle_scales=*/$swizzle_block_scales, $dtype)",
    ),
    "nv_grouped_block_quantize": (f"groupedBlockQuantize($0, $1, $2, {_LAYOUT}, $global_scale?, $block_size, $dtype)",),
    "preprocess_grouped_matmul_input_sf": (f"preprocessGroupedMatmulInputSf($0, $1, $2, {_LAYOUT})",),
    "sdpfa_fwd": ("sdpfa_fwd($0, $1, $2, $bias?, $mask?, $dropout_p?, $is_causal?, $scale?)",),
    "sdpfa_bwd": ("sdpfa_bwd($0, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",),
}
"""For each call, its forms. `$0` is a positional argument, `$dim` a keyword, and `$bias?` one that may be null."""

_FORMER: dict[str, dict[str, tuple[str, ...]]] = {
    "maximum": {"maximum": ("binaryOp(BinaryOpType::Max, $0, $1, TypePromotion::default_op_config)",)},
    "minimum": {"minimum": ("binaryOp(BinaryOpType::Min, $0, $1, TypePromotion::default_op_config)",)},
    "squeeze_expanded": {"squeeze": _SPELLINGS["squeeze"][:1]},
    "camel_case": {
        "index_select": ("index_select($0, /*dim=*/$dim, $1)",),
        "gather": ("torch_gather($0, /*dim=*/$dim, $1)",),
        "take_along_axis": ("take_along_axis($0, $1, /*dim=*/$dim)",),
    },
    "plain_gather": {"gather": ("torchGather($0, /*dim=*/$dim, $1)",)},
    "attention_bias": {"sdpfa_fwd": ("sdpfa_fwd($0, $1, $2, $dropout_p?, $is_causal?, $scale?)",)},
}
"""For each change of `history`, oldest first, the forms that calls had before it."""

MEMBERS = {
    **dict.fromkeys(("grouped_mm", "scaled_mm"), ("tv",)),
    **dict.fromkeys(("nv_block_quantize", "nv_grouped_block_quantize"), ("quantized_tensor", "block_scales")),
}
"""For the calls whose results are taken one by one, the member that holds each."""

_FIELD = re.compile(r"\$(\w+)(\?)?")


def spelled(name: str, arguments: Mapping[str, str], day: date) -> str:
    """A call in the C++ of a day. Only a form with a place for every argument serves, so that no option is lost."""
    former = next((old[name] for change, old in _FORMER.items() if name in old and not history.has(day, change)), None)
    if former is None or name == "sdpfa_fwd":
        history.require(day, name)
    for form in former or _SPELLINGS.get(name, ()):
        fields = dict(_FIELD.findall(form))
        if {field for field, optional in fields.items() if not optional} <= arguments.keys() <= fields.keys():
            return _FIELD.sub(lambda field: arguments.get(field[1], "nullptr"), form)
    keywords = ", ".join(key for key in arguments if not key.isdigit())
    raise FuseirError("unsupported-op", f"this release's C++ has no `{name}` that takes {keywords or 'these operands'}")


def _scatter(op: Op, scope: Scope) -> Call:
    x, index, source, dim = op.args["x"], op.args["index"], Defined(op.args["src"]), op.args["dim"]
    if "accumulate" not in op.args:
        return ops_call("scatter", x, index, source, dim=dim)
    if op.args["accumulate"] not in _ACCUMULATORS:
        raise unsupported(op, f"fuseir does not know the scatter operator `{op.args['accumulate']}`")
    return ops_call("scatter_reduce", x, index, dim=dim, **{op.args["accumulate"]: source})


def _with_operands(op: Op, scope: Scope) -> Call:
    return ops_call(op.kind, *op.operands)


OWN_CALLS: dict[str, Emit] = {
    **dict.fromkeys(("bit_ceil", "print", "index_put_accumulate"), _with_operands),
    "bit_cast": lambda op, scope: ops_call("bit_cast", op.args["x"], dtype=DataType(op.args["dtype"])),
    "eye": lambda op, scope: ops_call("eye", *op.args["shape"], dtype=DataType(op.out.dtype)),
    "mma": lambda op, scope: ops_call("mma", op.args["a"], op.args["b"], dims=list(op.args["dims"])),
    "scatter": _scatter,
}
"""The ops that the direct Python API lacks, wholly or in part. Every other op has the call of its spec."""

NO_CALL = {
    "view_as_scalar": "its operand holds arrays, for which fuseir has no dtype",
    "philox": "it appears only in lowered kernels",
    **{kind: "it describes a lowered kernel" for kind, spec in SPECS.items() if spec.family == "kernel"},
}
"""The ops that have no C++ form, and why."""
