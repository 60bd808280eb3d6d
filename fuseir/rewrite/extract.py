"""Cuts a part out of a fusion and makes it a fusion of its own."""

from collections.abc import Sequence
from typing import Any

from fuseir.analysis.sizes import Sizes
from fuseir.editor import Editor
from fuseir.ir import Axis, Const, Example, Expr, Fusion, Output, Scalar, ScalarValue, Tensor, Value, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import map_values, normalized, pruned, size_names
from fuseir.ir.values import fold, integer, substitute


def _as_input(tensor: Tensor, sizes: Sizes, editor: Editor, table: dict[Any, ScalarValue]) -> Tensor:
    """A tensor as an input: with no reduction axes and no transforms, and each size a constant or a name."""
    axes = []
    for axis, actual in zip(tensor.dims, sizes.shape_of(tensor), strict=True):
        size = axis.size
        if type(known := constant(sizes.demands.expand(size))) is int:
            size = integer(known)
        elif axis.kind != "i" and actual == 1 and axis.expanded is None:
            size = integer(1)
        elif isinstance(size, Expr) or (isinstance(size, Scalar) and size.name in sizes.demands.definitions):
            size = table.setdefault(size if isinstance(size, Expr) else size.name, editor.new_scalar("int64"))
        kind = "b" if axis.kind == "b" or (size == integer(1) and axis.kind == "?") else "i"
        axes.append(Axis(kind, axis.number, *((size,) if axis.expanded is None else (axis.extent, size))))
    return Tensor(tensor.name, tensor.dtype, tuple(axes), "g")


def extract(fusion: Fusion, sizes: Sizes, inputs: Sequence[Tensor | Scalar], outputs: Sequence[Output]) -> Fusion:
    """Make a fusion of the ops between these inputs and outputs. `sizes` are those of the whole fusion.

    A size or a scalar that the part needs from outside becomes a constant.
    """
    editor = Editor(fusion)
    table: dict[Any, ScalarValue] = {}
    own = dict(zip((value.name for value in fusion.inputs), sizes.examples, strict=True))
    boundary = {
        value.name: _as_input(value, sizes, editor, table) if isinstance(value, Tensor) else value for value in inputs
    }
    renamed = {size.name for size in table.values() if isinstance(size, Scalar)}
    for op in fusion.ops:
        if op.out.name in table or all(value.name in boundary for value in op.outputs):
            editor.erase(op)
    editor.inputs, editor.outputs = list(boundary.values()), list(outputs)
    part = pruned(editor.edited())

    available = {*boundary, *renamed, *(value.name for op in part.ops for value in op.outputs)}
    available.update(*map(size_names, part.inputs))
    # Sizes that must be equal go by several names, and the part may show only one of them.
    twins = {sizes.equal.root(name): name for name in sorted(available, reverse=True)}

    def resolve(leaf: Any) -> None:
        if isinstance(leaf, Scalar) and leaf.name not in available and leaf.name not in table:
            twin = twins.get(sizes.equal.root(leaf.name))
            known = sizes.value_of(leaf)
            if twin is not None and sizes.env.get(twin) == known:
                table[leaf.name] = Scalar(twin, leaf.dtype)
            elif known is not None:
                table[leaf.name] = Const(known, dtypes.of_number(known))

    seen: dict[Any, None] = dict.fromkeys(table)

    def size(value: ScalarValue) -> ScalarValue:
        fold(value, resolve, lambda expr, _: None, seen)
        return substitute(value, table)

    def localize(value: Value) -> Value:
        if not isinstance(value, Tensor):
            return value if isinstance(value, Scalar) and value.name in boundary else size(value)
        if value.name in boundary:
            return boundary[value.name]
        axes = tuple(
            axis._replace(extent=size(axis.extent), expanded=axis.expanded and size(axis.expanded))
            for axis in value.domain
        )
        return value._replace(axes=axes, logical=None)

    def example(value: Tensor | Scalar) -> Example | None:
        if isinstance(value, Tensor):
            return Example(sizes.shape_of(value))
        return None if (known := sizes.value_of(value)) is None else Example(value=known)

    return normalized(pruned(map_values(part, localize)))._replace(
        domains={},
        layouts={name: layout for name, layout in fusion.layouts.items() if name in boundary},
        examples=tuple(own.get(name) or example(value) for name, value in {x.name: x for x in inputs}.items()),
        diagnostics=(),
    )
