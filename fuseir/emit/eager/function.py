"""A fusion as one function of eager PyTorch, with a statement for each tensor under the tensor's own name."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuseir.analysis.sizes import Sized
from fuseir.analysis.updates import views_of
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.emit.eager import factories, helpers, indexing, pointwise, products, reductions, shapes
from fuseir.emit.eager.body import Body, Spelling, tidy
from fuseir.emit.script import as_written
from fuseir.emit.writer import has_call, tensors_read
from fuseir.ir import Fusion, Op, Output, Tensor, dtypes
from fuseir.ir.graph import pruned
from fuseir.ir.layout import packed_axis, packed_inputs
from fuseir.ops import SPECS, has_trait, refusal
from fuseir.ops.spec import Unsupported
from fuseir.ops.traits import Trait

SPELLINGS: dict[str, Spelling] = {
    kind: spelling
    for family in (pointwise, shapes, indexing, factories, reductions, products)
    for kind, spelling in family.SPELLINGS.items()
}
"""One for each op that has a reference."""
ANY_DEVICE = '"cuda" if torch.cuda.is_available() else "cpu"'


class Function(NamedTuple):
    definitions: list[str]
    """The source of each helper that it needs, and last its own."""
    caveats: list[Diagnostic]
    """Where it cannot mean the same as nvFuser."""


def eager_function(given: Sized, name: str, device: str = ANY_DEVICE) -> Function:
    """Write a function that takes the fusion's inputs, updates those that it updates, and returns a list.

    `device` is where it computes if no input says.
    Raises FuseirError if an output depends on an op that has no reference.
    """
    fusion = pruned(given.fusion)
    given = Sized(given.fusion._replace(ops=fusion.ops), given.sizes)
    body = Body(given, pointwise.spell_scalar)
    _take_inputs(given, body)
    shared = {output.into for output in fusion.outputs if output.into}
    for op in as_written(fusion):
        if has_call(op, body.scope):
            is_same = _define(op, body)
            if (is_same or _may_share_storage(op)) and _reads_any(op, shared, body):
                shared.add(op.out.name)
    _update_inputs(fusion, shared, body)
    results = ", ".join(_returned(output, given, body) for output in fusion.outputs if output.into is None)
    lines = [
        *([f"device = {_device_of(given, device)}"] if body.needs_device else []),
        *body.lines,
        f"return [{results}]",
    ]
    parameters = ", ".join(body.scalars.parameters.get(value.name, value.name) for value in fusion.inputs)
    source = "\n    ".join([f"def {name}({parameters}):", *lines])
    return Function([*_sources(body.helpers), source], body.caveats)


def _on_gpu(given: Sized) -> list[str]:
    pairs = zip(given.fusion.inputs, given.sizes.examples, strict=True)
    return [value.name for value, example in pairs if isinstance(value, Tensor) and example.device != "cpu"]


def _device_of(given: Sized, otherwise: str) -> str:
    return next((f"{name}.device" for name in _on_gpu(given)), otherwise)


def _take_inputs(given: Sized, body: Body) -> None:
    packing, on_gpu = packed_inputs(given.fusion), _on_gpu(given)
    updated = {output.into for output in given.fusion.outputs}
    for tensor in given.fusion.input_tensors:
        name = tensor.name
        is_moved = name not in on_gpu and name in body.scope.needed
        if name in updated and (is_moved or name in packing):
            body.assign(f"{name}_given", name)
            body.targets[name] = f"{name}_given"
        if name in packing:
            body.assign(name, f"{body.helper(helpers.unpack_fp4)}({name}, {packing[name]})")
        elif is_moved:
            # torch lets a tensor on the CPU meet those on a GPU only while it has no axes.
            body.assign(name, f"{name}.to({body.device()})")
        body.scalars.offer_sizes(tensor)


def _define(op: Op, body: Body) -> bool:
    """Write the statements for an op. Returns whether its result is just another name for a tensor."""
    if isinstance(why := SPECS[op.kind].reference, Unsupported):
        raise refusal(op, "write eager PyTorch for", why)
    needed = [value.name in body.scope.needed for value in op.outputs]
    try:
        spelled = SPELLINGS[op.kind](op, body)
    except FuseirError as failure:
        raise failure.at(op.line) from None
    if isinstance(spelled, str):
        names = (value.name if is_needed else "_" for value, is_needed in zip(op.outputs, needed, strict=True))
        body.assign(", ".join(names), spelled)
    else:
        for value, text, is_needed in zip(op.outputs, spelled, needed, strict=True):
            if is_needed:
                body.assign(value.name, text)
    for tensor in op.results:
        if tensor.name in body.scope.needed:
            body.scalars.offer_sizes(tensor)
    return isinstance(spelled, str) and tidy(spelled).isidentifier()


def _may_share_storage(op: Op) -> bool:
    """Whether torch may give a view for it."""
    takes_part = any(x.dtype in dtypes.REAL_PART for x in op.tensors) and op.kind in ("cast", "imag")
    return has_trait(op, Trait.VIEW) or SPECS[op.kind].family == "shape" or op.kind in _VIEWS or takes_part


_VIEWS = ("select", "bit_cast", "real")


def _reads_any(op: Op, names: set[str], body: Body) -> bool:
    return any(tensor.name in names for tensor in tensors_read(op, body.scope))


def _update_inputs(fusion: Fusion, shared: set[str], body: Body) -> None:
    """Write the in-place updates, as if all at once. `shared` are the tensors that may lie in an updated input."""
    inputs = {tensor.name: tensor for tensor in fusion.input_tensors}
    updates = {into: value for value, into, _ in fusion.outputs if into is not None}
    returned = dict.fromkeys(value.name for value, into, _ in fusion.outputs if into is None)
    # nvFuser returns these as views, so they show what is written. Any other output holds the earlier values.
    views = views_of(fusion.ops, updates)
    for name in returned:
        if name in shared and name not in updates and all(op.out.name != name for op in views):
            body.assign(name, f"{name}.clone()")
    written = {
        into: body.temporary(f"{value.name}.clone()", "T") if value.name in shared else value.name
        for into, value in updates.items()
    }
    packing = packed_inputs(fusion)
    for into, name in written.items():
        text, target = name, body.targets.get(into, into)
        if dtypes.torch_name(updates[into].dtype) != dtypes.torch_name(inputs[into].dtype):
            text = pointwise.cast(name, updates[into].dtype, inputs[into].dtype, body)
        if into in packing:
            packed = f"{body.helper(helpers.pack_fp4)}({text}, {packing[into]})"
            body.lines.append(tidy(f"{target}.view(torch.uint8).copy_({packed}.view(torch.uint8))"))
        else:
            body.lines.append(tidy(f"{target}.copy_({text})"))
        if target != into:
            body.assign(into, text)
    for op in pruned(fusion._replace(ops=tuple(views), outputs=_returned_outputs(fusion))).ops:
        if has_call(op, body.scope):
            _define(op, body)


def _returned_outputs(fusion: Fusion) -> tuple[Output, ...]:
    return tuple(output for output in fusion.outputs if output.into is None)


def _returned(output: Output, given: Sized, body: Body) -> str:
    value, _, order = output
    text = body.text(value)
    if isinstance(value, Tensor) and dtypes.is_packed(value.dtype):
        dim = packed_inputs(given.fusion).get(value.name, packed_axis(value.rank, order))
        return f"{body.helper(helpers.pack_fp4)}({text}, {dim})"
    return tidy(shapes.in_stride_order(text, order) if order else text)


def _sources(called: Sequence[Callable[..., Any]]) -> list[str]:
    """The source of these helpers and of those that they call, which are always defined above them."""
    words, sources = {function.__name__ for function in called}, []
    for name, function in reversed(vars(helpers).items()):
        if name in words and inspect.isfunction(function):
            sources.append(inspect.getsource(function).rstrip())
            words.update(re.findall(r"(\w+)\(", sources[-1]))
    return sources[::-1]
