"""Changes the form in which a kernel gets an input: with its views already taken, or in another order."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fuseir.ir import Op, Tensor
from fuseir.ops import has_trait, spec_of
from fuseir.ops.refit import axis_groups
from fuseir.ops.traits import Trait
from fuseir.rewrite.kernels.dataflow import Dataflow, reduced_dims
from fuseir.rewrite.kernels.edits import Cutter, cutting_rule
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import in_prose

CUT_VIEWS, TRANSPOSE = "cut-input-views", "transpose-input"


class _View(NamedTuple):
    """A tensor that views and casts make of one that is in memory."""

    base: Tensor
    ops: tuple[Op, ...]
    strides: list[int]
    """Those of the same view of the base itself."""


def _strides_after(flow: Dataflow, op: Op, strides: list[int]) -> list[int] | None:
    """The strides of a view's result, or None if it takes a copy."""
    if has_trait(op, Trait.RESHAPES):
        before, after = flow.shape(op.tensors[0]), flow.shape(op.out)
        found = [0] * len(after)
        for olds, news in axis_groups(before, after):
            if any(strides[outer] != strides[inner] * before[inner] for outer, inner in pairwise(olds)):
                return None
            step = strides[olds[-1]]
            for dim in reversed(news):
                found[dim], step = step, step * after[dim]
        return found
    if source_axes := spec_of(op).source_axes:
        return [0 if dim is None else strides[dim] for dim in source_axes(op)]
    return strides


def _views(flow: Dataflow) -> dict[str, _View]:
    """The inputs, and all that views and casts make of them with no copy, up to the first expansion."""
    examples = flow.sizes.examples if flow.sizes else ()
    found = {
        tensor.name: _View(tensor, (), list(example.stride))
        for tensor, example in zip(flow.fusion.inputs, examples, strict=False)
        if isinstance(tensor, Tensor) and example.stride and tensor.name not in flow.updated and not tensor.has_expanded
    }
    for op in flow.ops:
        is_view = has_trait(op, Trait.VIEW) and flow.is_cheap(op) and not op.out.has_expanded
        view = found.get(op.tensors[0].name) if is_view or has_trait(op, Trait.CASTS) else None
        if view and (strides := _strides_after(flow, op, view.strides)) is not None:
            found[op.out.name] = _View(view.base, (*view.ops, op), strides)
    return found


def _computing_readers(flow: Dataflow, views: dict[str, _View], tensor: Tensor) -> list[Op]:
    """Its readers that lead to a kernel's own work, with no other rearranging view of the input on the way."""

    def computes(op: Op) -> bool:
        pending = [op]
        while pending:
            op = pending.pop()
            if op.out.name not in views:
                if not (
                    has_trait(op, Trait.ENDS_SEGMENT) or has_trait(op, Trait.OWN_KERNEL) or "stride_order" in op.args
                ):
                    return True
            elif not flow.moves_elements(op):
                pending += flow.readers(op.out)
        return False

    return list(filter(computes, flow.readers(tensor)))


def _before_casts(editor: Cutter, view: _View) -> tuple[Tensor, list[Op]]:
    """The same view of the input itself, and the casts that are then left to do."""
    casts = [op for op in view.ops if has_trait(op, Trait.CASTS)]
    tensor = view.base
    for op in view.ops:
        if op not in casts:
            is_same = tensor.name == op.tensors[0].name
            tensor = op.out if is_same else editor.copy(op, {op.tensors[0].name: tensor}, tensor.dtype)
    return tensor, casts


def _read_through(editor: Cutter, tensor: Tensor, casts: list[Op], old: Tensor, readers: list[Op]) -> None:
    tensor = editor.add("segment_set", x=tensor)
    for op in casts:
        tensor = editor.add(op.kind, **{**op.args, "x": tensor})
    editor.redirect(readers, {old.name: tensor})


@cutting_rule(CUT_VIEWS)
def cut_input_views(flow: Dataflow) -> Iterator[Candidate | Step]:
    """Offer to take the reshapes, permutes and slices of an input outside the kernels, where they cost nothing."""
    views = _views(flow)
    by_input: dict[Tensor, list[tuple[Op, list[Op]]]] = {}
    for op in flow.ops:
        is_view = op.out.name in views and flow.moves_elements(op) and flow.can_cross(op.out)
        if is_view and (readers := _computing_readers(flow, views, op.out)):
            by_input.setdefault(views[op.out.name].base, []).append((op, readers))
    for base in sorted(by_input, key=lambda base: -flow.bytes(base)):
        editor = Cutter(flow)
        for op, readers in by_input[base]:
            editor.line = op.line
            _read_through(editor, *_before_casts(editor, views[op.out.name]), op.out, readers)
        names = in_prose([op.out.name for op, _ in by_input[base]])
        step = Step(CUT_VIEWS, f"took {names} from the input {base.name} before any kernel", by_input[base][0][0].line)
        yield Candidate(editor, [step], base.name)


def _is_transposed(flow: Dataflow, tensor: Tensor, strides: list[int]) -> bool:
    steps = [step for step, size in zip(strides, flow.shape(tensor), strict=True) if size > 1]
    return bool(steps) and min(steps) != steps[-1]


@cutting_rule(TRANSPOSE)
def transpose_input(flow: Dataflow) -> Iterator[Candidate | Step]:
    """Offer to copy an input whose innermost axis is not that of the others, before a reduction reads them all."""
    views = _views(flow)
    tensors = [*flow.fusion.input_tensors, *(op.out for op in flow.ops if flow.moves_elements(op))]
    read = [
        (tensor, readers)
        for tensor in tensors
        if tensor.name in views and flow.is_large(tensor) and (readers := _computing_readers(flow, views, tensor))
    ]
    transposed = [one for one in read if _is_transposed(flow, one[0], views[one[0].name].strides)]
    # Where all agree, the kernel follows their order.
    for tensor, readers in transposed if len(transposed) < len(read) else ():
        if not any(map(reduced_dims, flow.in_order(flow.with_descendants(readers)))):
            continue
        editor = Cutter(flow)
        editor.line = readers[0].line
        narrow, casts = _before_casts(editor, views[tensor.name])
        dense = editor.add("set", x=narrow, stride_order=tuple(reversed(range(tensor.rank))))
        _read_through(editor, dense, casts, tensor, readers)
        message = f"copied {tensor.name} into row-major order, as {dense.name}, in a kernel of its own"
        yield Candidate(editor, [Step(TRANSPOSE, message, editor.line)], tensor.name)
