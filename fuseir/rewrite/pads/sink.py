"""f(pad(x)) becomes pad(f(x)), with the fill that f would have made, so that f runs on fewer elements."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fuseir.analysis.validate import Valid
from fuseir.ir import Const, Fusion, Op, Tensor
from fuseir.ir.graph import pruned, users
from fuseir.ops import SPECS, has_trait
from fuseir.ops.exact import held
from fuseir.ops.traits import Trait
from fuseir.rewrite.pads import pass_axes, pass_pointwise
from fuseir.rewrite.pads.fills import Want
from fuseir.rewrite.pads.moves import Context, Margins, Request, Stop
from fuseir.rewrite.rule import Candidate, Step


class _Padding(NamedTuple):
    """What is known of a tensor's outer elements."""

    margins: Margins
    fill: Const


def _of_pad(op: Op | None, context: Context) -> _Padding | Stop:
    if op is None or op.kind != "pad":
        return "it is not padded"
    if op.assumed:
        return f"its fill is not known; give it with --fill {op.out.name}=VALUE"
    margins, fill = context.margins(op), context.want(op).fill
    if not any(margins) or not all(map(context.never_negative, op.args["widths"])):
        return "it may cut, and then the ops would run on more elements"
    if not isinstance(fill, Const) or held(fill.value, op.out.dtype) is None:
        return "its fill is not an exact number"
    return _Padding(margins, fill)


def _widths(margins: Margins) -> list[object]:
    return [margin and (margin.left, margin.right) for margin in margins]


def _is_whole(x: Tensor, result: Tensor, margins: Margins, context: Context) -> bool:
    """Whether a padded operand is sure not to be broadcast along a padded axis."""
    return all(
        (context.known(margin.left) or 0) + (context.known(margin.right) or 0) > 1 or context.spans(own, whole)
        for margin, own, whole in zip(margins, x.dims, result.dims, strict=True)
        if margin
    )


def _after_axes(op: Op, padding: _Padding) -> _Padding | Stop:
    source_axes = SPECS[op.kind].source_axes
    assert source_axes is not None
    margins = tuple(None if source is None else padding.margins[source] for source in source_axes(op))
    if has_trait(op, Trait.EXPANDS) or sum(map(bool, margins)) != sum(map(bool, padding.margins)):
        return f"a pad cannot pass {op.summary}"
    return padding._replace(margins=margins)


def _after_pointwise(op: Op, known: Mapping[str, _Padding], context: Context) -> _Padding | Stop:
    operands = pass_pointwise.distinct_tensors(op)
    margins = next(known[x.name].margins for x in operands if x.name in known)
    dims = [dim for dim, margin in enumerate(margins) if margin]
    padded, fills = [], []
    for x in operands:
        own = known.get(x.name) or _of_pad(context.made_by.get(x.name), context)
        is_alike = isinstance(own, _Padding) and _widths(own.margins) == _widths(margins)
        if isinstance(own, _Padding) and is_alike and (len(operands) == 1 or _is_whole(x, op.out, margins, context)):
            padded.append(x)
            fills.append(own.fill.value)
        elif x.name in known or not all(x.dims[dim].is_unit for dim in dims):
            return f"{x.name} is not padded alike in {op.summary}"
    possible = pass_pointwise.problem_of(op, padded, context).results(fills)
    if len(set(map(repr, possible))) != 1:
        return f"what {op.summary} makes of the fill is not certain to the bit"
    return _Padding(margins, Const(possible[0], op.out.dtype))


def _after(op: Op, known: Mapping[str, _Padding], context: Context) -> _Padding | Stop:
    if op.assumed:
        return f"the {op.assumed[0]} of {op.summary} is not known"
    if "stride_order" not in op.args:
        if pass_axes.applies(op):
            return _after_axes(op, known[op.args["x"].name])
        if pass_pointwise.applies(op):
            return _after_pointwise(op, known, context)
    return f"a pad cannot pass {op.summary}"


def _path(fusion: Fusion, pad: Op, uses: Counter[str], context: Context) -> list[tuple[Op, _Padding]] | Stop:
    """The ops that a pad can pass. Only the last of them has other users, so that one pad remains."""
    first = _of_pad(pad, context)
    if isinstance(first, str):
        return first
    known, open_uses = {pad.out.name: first}, uses[pad.out.name]
    path: list[tuple[Op, _Padding]] = []
    length, stop = 0, "no op follows that would have less to do, and is its only user"
    for op in fusion.ops:
        if reads := len(known.keys() & {x.name for x in op.tensors}):
            padding = _after(op, known, context)
            if isinstance(padding, str):
                stop = padding
                break
            known[op.out.name] = padding
            path.append((op, padding))
            if open_uses == reads and (has_trait(op, Trait.ARITHMETIC) or has_trait(op, Trait.CASTS)):
                length = len(path)
            open_uses += uses[op.out.name] - reads
    return path[:length] or stop


def _sunk(pad: Op, path: list[tuple[Op, _Padding]], context: Context) -> Candidate:
    inner: dict[str, Tensor] = {pad.out.name: pad.args["x"]}
    for op, padding in path:
        dim = next(dim for dim, margin in enumerate(padding.margins) if margin)
        for x in op.tensors:
            if x.name not in inner and x.dims[dim].kind != "b":
                inner[x.name] = context.made_by[x.name].args["x"]
        unpadded = op.map_operands(lambda value: inner.get(value.name, value) if isinstance(value, Tensor) else value)
        inner[op.out.name] = context.replay(unpadded)
    last, (margins, fill) = path[-1]
    context.pad(Request(inner[last.out.name], margins, Want(fill)), pad.line)
    context.editor.replace(last)
    context.forget_axes()
    message = f"moved {pad.summary} after {last.summary}, with the fill {Want(fill)}"
    return Candidate(context.editor, [Step("sink-pad", message, pad.line)], pad.out.name)


def sink_pads(valid: Valid) -> Iterator[Candidate | Step]:
    """Move a pad towards the outputs. The pad that passes the most ops comes first."""
    fusion = pruned(valid)
    read_by, context = users(fusion.ops), Context(fusion)
    uses = Counter({name: len({id(op) for op in ops}) for name, ops in read_by.items()})
    uses.update(output.value.name for output in fusion.outputs)
    found = []
    for op in fusion.ops:
        if op.kind == "pad" and all(user.kind != "cat" for user in read_by[op.out.name]):
            path = _path(fusion, op, uses, context)
            if isinstance(path, str):
                yield Step("sink-pad", f"{op.summary} stays: {path}", op.line, fired=False)
            else:
                found.append((op, path))
    ends = set()
    for op, path in sorted(found, key=lambda pair: -len(pair[1])):
        # Pads that meet are sunk together, so one offer stands for all of them.
        if (end := path[-1][0].out.name) not in ends:
            ends.add(end)
            yield _sunk(op, path, Context(fusion))
