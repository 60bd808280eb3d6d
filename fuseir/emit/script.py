"""A script that defines a fusion and runs it, with nothing but torch and nvFuser."""

import textwrap
from collections.abc import Sequence

from fuseir.analysis.caveats import prepare
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.check.versions import affected_releases, version_hazards
from fuseir.analysis.reference.inputs import input_code
from fuseir.analysis.sizes import Sized, Sizes
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import FuseirError, note
from fuseir.emit.formats import Request
from fuseir.emit.guards import script_preamble
from fuseir.emit.targets import targets_for
from fuseir.emit.writer import Writer
from fuseir.ir import Example, Fusion, Layout, Op, Scalar, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import in_order, is_printed, number, pruned
from fuseir.ir.layout import layout_of, memory_order
from fuseir.ops.calls import DataType, Defined, ops_call
from fuseir.ops.target import Target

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


def _body(fusion: Fusion, sizes: Sizes, target: Target) -> list[str]:
    writer = Writer(fusion, sizes, target)
    for value, example in zip(fusion.inputs, sizes.examples, strict=True):
        writer.define_input(value, _definition(fusion, value, example, writer))
    # A dump is in dependency order. Tensor numbers give back the order in which it was written.
    ops: Sequence[Op] = fusion.ops
    if is_printed(fusion):
        ops, _ = in_order(ops, lambda op: number(op.out.name) if isinstance(op.out, Tensor) else -1)
    for op in ops:
        writer.define(op)
    for value, into, order in fusion.outputs:
        if into is not None:
            arguments = f"{writer.text(Defined(value))}, {into}"
        elif order is None:
            arguments = writer.text(Defined(value))
        elif target.api == "direct":
            arguments = writer.text(ops_call("stride_order", Defined(value), stride_order=list(order)))
        else:
            arguments = f"{writer.text(Defined(value))}, stride_order={writer.text(list(order))}"
        writer.lines.append(f"fd.add_output({arguments})")
    return writer.lines


def _body_or_live_part(fusion: Fusion, sizes: Sizes, target: Target) -> list[str]:
    try:
        return _body(fusion, sizes, target)
    except FuseirError:
        return _body(pruned(fusion), sizes, target)


def emit_script(
    given: Sized, target: Target | None = None, *, empty: bool = False, preamble: Sequence[str] = ()
) -> str:
    """Write the script. With `empty`, its inputs' elements are left unset. `preamble` runs after the imports."""
    fusion, sizes = given
    target = target or Target()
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
        *(f"    {input_code(example, empty)}," for example in sizes.examples),
        "]",
        "outputs = fd.execute(inputs)",
    ]
    return "\n".join(lines) + "\n"


def write(fusion: Fusion, request: Request) -> str:
    """The script for a user, with a guard against the releases that are known to get it wrong."""
    given = prepare(fusion, request.say)
    target = targets_for(fusion, request.api, request.release)[0]
    storage = Storage(given.fusion)
    if request.release is not None:
        request.say(list(version_hazards(storage, request.release)))
    elif request.api is None and target.api == "direct" and (not fusion.style.typed or fusion.style.spaced):
        message = "this dump is from a release with only the legacy API; --api legacy writes for that"
        request.say([note("old-release", message)])
    return emit_script(given, target, preamble=script_preamble(affected_releases(storage), MODULES[target.api]))
