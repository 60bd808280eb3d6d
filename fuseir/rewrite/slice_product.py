"""Slices the operands of a matrix product in place of its result, so that what would be thrown away is not computed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fuseir.analysis.validate import Valid
from fuseir.editor import Editor
from fuseir.ir import ONE, ZERO, Op, ScalarValue, Tensor, integer
from fuseir.ir.arithmetic import constant, product
from fuseir.ir.graph import live_ops, users
from fuseir.rewrite.rule import Candidate, Step

Range = tuple[ScalarValue, ScalarValue, ScalarValue]


class _Way(NamedTuple):
    """The ops from a product to a slice. Each is the only reader of the one before."""

    made: Op
    split: Op | None
    """A reshape of the columns alone, as into heads."""
    permutes: list[Op]
    cut: Op

    @property
    def unpermuted(self) -> Tensor:
        found: Tensor = (self.split or self.made).out
        return found

    @property
    def origins(self) -> list[int]:
        """For each axis of the slice, that of the unpermuted tensor."""
        found = list(range(self.unpermuted.rank))
        for op in self.permutes:
            found = [found[dim] for dim in op.args["dims"]]
        return found


def _is_of_matrices(op: Op) -> bool:
    if op.kind == "linear":
        # A weight of one row may be broadcast against the bias, or the bias against the weight.
        ranks = {"b": 2, "bias": 1}
        return all(x.rank == ranks[name] and x.dims[0].kind == "i" for name, x in op.args.items() if name in ranks)
    return op.kind == "matmul" and min(op.args["a"].rank, op.args["b"].rank) >= 2


def _splits_columns(op: Op) -> bool:
    if op.kind != "reshape":
        return False
    *rows, columns = op.args["x"].shape
    parts = op.out.shape[len(rows) :]
    if list(op.out.shape[: len(rows)]) != rows or not parts or not all(map(constant, parts)):
        return False
    # With no rows, any number of columns would fit the reshape.
    return constant(columns) is not None or all(map(constant, rows))


def _way(made: Op, readers: Mapping[str, list[Op]], outputs: set[str]) -> _Way | None:
    way, last = _Way(made, None, [], made), made
    while last.out.name not in outputs and len(readers[last.out.name]) == 1:
        (op,) = readers[last.out.name]
        if op.kind == "slice":
            return way._replace(cut=op)
        if last is made and _splits_columns(op):
            way = way._replace(split=op)
        elif op.kind == "permute" and not op.assumed:
            way.permutes.append(op)
        else:
            break
        last = op
    return None


def _whole(size: ScalarValue) -> Range:
    return ZERO, size, ONE


def _narrows(span: Range, size: ScalarValue) -> bool:
    start, stop, step = map(constant, span)
    return step == 1 and None not in (start, stop) and start < stop and (start, stop) != (0, constant(size))


def _sliced(editor: Editor, x: Tensor, spans: Mapping[int, Range]) -> Any:
    ranges = tuple(spans.get(dim, _whole(size)) for dim, size in enumerate(x.shape))
    return editor.add("slice", x=x, ranges=ranges) if spans else x


def _fewer_columns(
    editor: Editor, x: Tensor, dim: int, parts: Sequence[ScalarValue], spans: Mapping[int, Range]
) -> Any:
    """Slice the axis `dim` as if it were split into `parts`, by which `spans` are numbered."""
    if not spans:
        return x
    if len(parts) == 1:
        return _sliced(editor, x, {dim: spans[0]})
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    split = editor.add("reshape", x=x, shape=(*before, *parts, *after))
    kept = _sliced(editor, split, {dim + part: span for part, span in spans.items()})
    columns = integer(constant(product(kept.shape[dim : dim + len(parts)])))
    return editor.add("reshape", x=kept, shape=(*before, columns, *after))


def _movable(way: _Way) -> dict[int, Range]:
    """The ranges that an operand can take over, by the axis of the unpermuted tensor."""
    # The batch axes of a matmul belong to both operands, and may be broadcast in either.
    first = way.made.out.rank - 2 if way.made.kind == "matmul" else 0
    spans = zip(way.origins, way.cut.args["ranges"], strict=True)
    return {dim: span for dim, span in spans if dim >= first and _narrows(span, way.unpermuted.shape[dim])}


def _edit(fusion: Valid, way: _Way, spans: Mapping[int, Range]) -> Editor:
    editor, args, last = Editor(fusion, prune=True), dict(way.made.args), way.made.out.rank - 1
    editor.line = way.made.line
    parts = way.unpermuted.shape[last:]
    columns = {dim - last: span for dim, span in spans.items() if dim >= last}
    shift = args["a"].rank - way.made.out.rank
    args["a"] = _sliced(editor, args["a"], {dim + shift: span for dim, span in spans.items() if dim < last})
    for name in ("b", "bias"):
        if name in args:
            dim = 0 if way.made.kind == "linear" else args[name].rank - 1
            args[name] = _fewer_columns(editor, args[name], dim, parts, columns)
    result = editor.add(way.made.kind, **args)
    if way.split:
        sizes = {part: integer(constant(stop) - constant(start)) for part, (start, stop, _) in columns.items()}
        shape = (*result.shape[:last], *(sizes.get(part, size) for part, size in enumerate(parts)))
        result = editor.add("reshape", x=result, shape=shape)
    for op in way.permutes:
        result = editor.add("permute", x=result, dims=op.args["dims"])
    others = enumerate(zip(way.origins, way.cut.args["ranges"], strict=True))
    _sliced(
        editor,
        result,
        {at: span for at, (dim, span) in others if dim not in spans and span != _whole(result.shape[at])},
    )
    editor.replace(way.cut)
    return editor


def slice_product(fusion: Valid) -> Iterator[Candidate | Step]:
    """Move a slice of the rows or the columns of a linear or a matmul to its operands."""
    ops = live_ops(fusion)
    readers, outputs = users(ops), {output.value.name for output in fusion.outputs}
    for op in filter(_is_of_matrices, ops):
        if (way := _way(op, readers, outputs)) and (spans := _movable(way)):
            message = f"{op.summary} now computes only what {way.cut.summary} kept"
            yield Candidate(_edit(fusion, way, spans), [Step("slice-product", message, op.line)], way.cut.out.name)
