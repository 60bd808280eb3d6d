"""A script that defines a fusion and runs it, with nothing but torch and nvFuser."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Sequence
from typing import Literal

from fuseir.analysis.reference.inputs import WHOLE_RANGE
from fuseir.analysis.sizes import Sizes, solve
from fuseir.analysis.validate import assumptions, usable
from fuseir.diagnostics import FuseirError
from fuseir.emit.writer import Writer
from fuseir.ir import Example, Fusion, Layout, Scalar, Tensor, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import dead_ends, in_order, is_printed, number, pruned, with_dead_ends_returned
from fuseir.ir.layout import layout_of, memory_order, storage_size, strides_for
from fuseir.ops.calls import DataType, Defined, literal, ops_call
from fuseir.ops.target import Target

InputStyle = Literal["random", "empty"]
MODULES = {"direct": "nvfuser_direct", "legacy": "nvfuser"}


def _layout(fusion: Fusion, tensor: Tensor, example: Example, broadcast: Sequence[bool]) -> Layout:
    known = fusion.layouts.get(tensor.name)
    if known is None:
        return layout_of(example.shape or (), example.stride or (), broadcast)
    flags = zip(memory_order(known.stride_order, tensor.rank), known.contiguity, strict=True)
    return known._replace(contiguity=tuple(None if broadcast[axis] else bool(flag) for axis, flag in flags))


def _definition(fusion: Fusion, value: Tensor | Scalar, example: Example, writer: Writer) -> str:
    if isinstance(value, Scalar):
        return f"fd.define_scalar(None, dtype={writer.text(DataType(value.dtype))})"
    shape = [-1 if (size := constant(writer.expanded(axis.size))) is None else size for axis in value.dims]
    layout = _layout(
        fusion, value, example, [axis.kind == "b" or size == 1 for axis, size in zip(value.dims, shape, strict=True)]
    )
    options = (
        f"shape={writer.text(list(shape))}, contiguity={writer.text(list(layout.contiguity))}, "
        f"dtype={writer.text(DataType(value.dtype))}"
    )
    if example.device == "cpu":
        options += ", is_cpu=True"
    if layout.stride_order:
        options += f", stride_order={writer.text(list(layout.stride_order))}"
    return f"fd.define_tensor({options})"


def _elements(example: Example, shape: tuple[int, ...]) -> str:
    name = example.dtype or "float32"
    category = dtypes.category(name)
    device = f'device="{example.device}"'
    options = f"dtype=torch.{name}, {device}"
    if example.data is not None:
        return f"torch.tensor([{', '.join(map(literal, example.data))}], {options}).reshape({shape})"
    if example.pattern is not None and example.pattern[0] == "order":
        return f"torch.rand({shape}).argsort({example.pattern[1]:d}).to({options})"
    if example.pattern is not None:
        return f"(torch.arange(1, {shape[0] + 1}) * {example.pattern[1]:d} // {shape[0]}).to({options})"
    if example.bounds is not None and example.bounds[0] == example.bounds[1]:
        return f"torch.full({shape}, {literal(example.bounds[0])}, {options})"
    if name == "uint64" or (category == dtypes.FLOATING and dtypes.DTYPES[name].bits < 16):
        # torch has no generator for these.
        stand_in = example._replace(dtype="int64" if name == "uint64" else "float32")
        return f"{_elements(stand_in, shape)}.to(torch.{name})"
    if category in (dtypes.BOOL, dtypes.INTEGER):
        low, high = example.bounds or (WHOLE_RANGE if category == dtypes.INTEGER else (0, 2))
        return f"torch.randint({int(low)}, {int(high)}, {shape}, {options})"
    if example.bounds is None:
        return f"torch.randn({shape}, {options})"
    return (
        f"torch.testing.make_tensor({shape}, {options}, low={literal(example.bounds[0])}, "
        f"high={literal(example.bounds[1])})"
    )


def _argument(example: Example, style: InputStyle) -> str:
    if example.shape is None:
        return literal(example.value)
    shape, stride = example.shape, example.stride or ()
    is_explicit = example.data is not None or example.pattern is not None
    if style == "empty" and example.device != "cpu" and not is_explicit:
        return f'torch.empty_strided({shape}, {stride}, dtype=torch.{example.dtype}, device="cuda")'
    if stride == strides_for(shape) or is_explicit:
        return _elements(example, shape)
    return f"{_elements(example, (storage_size(shape, stride),))}.as_strided({shape}, {stride})"


def _body(fusion: Fusion, sizes: Sizes, target: Target) -> list[str]:
    writer = Writer(fusion, sizes, target)
    for value, example in zip(fusion.inputs, sizes.examples, strict=True):
        writer.define_input(value, _definition(fusion, value, example, writer))
    # A dump is in dependency order. Tensor numbers give back the order in which it was written.
    for op in (
        fusion.ops
        if not is_printed(fusion)
        else in_order(fusion.ops, lambda op: number(op.out.name) if isinstance(op.out, Tensor) else -1)[0]
    ):
        writer.define(op)
    for value, into, order in fusion.outputs:
        name = writer.text(Defined(value))
        if into is not None:
            writer.lines.append(f"fd.add_output({name}, {into})")
        elif order is not None:
            ordered = writer.text(ops_call("stride_order", Defined(value), stride_order=list(order)))
            writer.lines.append(
                f"fd.add_output({ordered})"
                if target.api == "direct"
                else f"fd.add_output({name}, stride_order={writer.text(list(order))})"
            )
        else:
            writer.lines.append(f"fd.add_output({name})")
    return writer.lines


def scriptable(fusion: Fusion) -> tuple[Fusion, Sizes]:
    """The usable fusion and its sizes. A script's own dead code stays where it is valid, since that can fail too."""
    live = usable(fusion)
    if not is_printed(fusion) and dead_ends(fusion):
        with contextlib.suppress(FuseirError):
            whole = usable(with_dead_ends_returned(fusion))
            return whole._replace(outputs=fusion.outputs), solve(whole)
    return live, solve(live)


def _body_or_live_part(fusion: Fusion, sizes: Sizes, target: Target) -> list[str]:
    try:
        return _body(fusion, sizes, target)
    except FuseirError:
        return _body(pruned(fusion), sizes, target)


def emit_script(
    fusion: Fusion,
    target: Target | None = None,
    *,
    inputs: InputStyle = "random",
    preamble: Sequence[str] = (),
    sizes: Sizes | None = None,
) -> str:
    """With `inputs="empty"` their elements are left unset. `preamble` is code to run after the imports.

    A caller that has `sizes` passes the fusion that they came with. Without them, dead code is left out.
    """
    target = target or Target()
    if sizes is None:
        fusion = usable(fusion)
        sizes = solve(fusion)
    guesses = [found.message for found in (*assumptions(fusion), *sizes.diagnostics) if found.severity == "warning"]
    lines = [
        *(f"# {line}" for guess in guesses for line in textwrap.wrap(f"Note: {guess.partition('. ')[0]}.", 108)),
        "import torch",
        f"from {MODULES[target.api]} import DataType, FusionDefinition",
        *(["", *preamble] if preamble else []),
        "",
        "",
        "def nvfuser_fusion(fd: FusionDefinition) -> None:",
        *(f"    {line}" for line in _body_or_live_part(fusion, sizes, target)),
        "",
        "",
        "with FusionDefinition() as fd:",
        "    nvfuser_fusion(fd)",
        "",
        "torch.manual_seed(0)",
        "inputs = [",
        *(f"    {_argument(example, inputs)}," for example in sizes.examples),
        "]",
        "outputs = fd.execute(inputs)",
    ]
    return "\n".join(lines) + "\n"
