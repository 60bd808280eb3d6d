"""Edits that make a fusion more ordinary: common dtypes, fixed sizes, dense strides and returned outputs."""

from collections.abc import Collection
from typing import Any

from fuseir.ir import ONE, Axis, Const, Fusion, Op, Tensor, dtypes, integer
from fuseir.ir.graph import tensors
from fuseir.ir.layout import dense_layout
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.workflows.reduce.case import Case, plain_dtype
from fuseir.workflows.reduce.rebuild import Input, rebuild


def odd_dtypes(case: Case) -> list[str]:
    return list(dict.fromkeys(x.dtype for x in tensors(case.fusion) if x.dtype != plain_dtype(x.dtype)))


def with_plain_dtypes(odd: Collection[str], case: Case) -> Fusion:
    """Replace these dtypes with the common ones, and drop the casts that are left with nothing to do."""

    def edit_input(given: Input) -> Input:
        return given._replace(dtype=plain_dtype(given.dtype)) if given.dtype in odd else given

    def edit_op(op: Op, args: dict[str, Any]) -> dict[str, Any] | Tensor:
        if args.get("dtype") in odd:
            args["dtype"] = plain_dtype(args["dtype"])
        for name, arg in args.items():
            if isinstance(arg, Const) and arg.dtype in odd and dtypes.is_narrow(arg.dtype):
                args[name] = Const(arg.value, plain_dtype(arg.dtype))
        x = args.get("x")
        return x if has_trait(op, Trait.CASTS) and isinstance(x, Tensor) and x.dtype == args["dtype"] else args

    return rebuild(case, edit_input, edit_op)


def with_fixed_sizes(names: Collection[str], case: Case) -> Fusion:
    def fixed(axis: Axis, size: int) -> Axis:
        if axis.kind == "b" and size != 1:
            return Axis("b", axis.number, ONE, integer(size))
        return Axis("b" if size == 1 else "i", axis.number, integer(size))

    def edit(given: Input) -> Input:
        return given._replace(axes=tuple(map(fixed, given.axes, given.shape))) if given.name in names else given

    return rebuild(case, edit)


def with_dense_strides(names: Collection[str], case: Case) -> Fusion:
    """Make these inputs dense. An expanded axis gets memory of its own, and a CPU scalar moves to the GPU."""

    def edit(given: Input) -> Input:
        if given.name not in names:
            return given
        axes = tuple(Axis("i", axis.number, axis.size) if axis.is_expanded else axis for axis in given.axes)
        layout = dense_layout([axis.kind == "b" for axis in axes])._replace(is_cpu=False)
        return given._replace(axes=axes, layout=layout, example=given.example._replace(stride=None))

    return rebuild(case, edit)


def with_plain_output(at: int, case: Case) -> Fusion:
    """Return an output in the default memory order, and update nothing with it."""
    outputs = list(case.fusion.outputs)
    outputs[at] = outputs[at]._replace(into=None, stride_order=None)
    return case.fusion._replace(outputs=tuple(outputs))
