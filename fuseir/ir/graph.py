"""Walks over a fusion's dataflow. None of them recurses."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from fuseir.diagnostics import FuseirError
from fuseir.ir import Expr
from fuseir.ir.fusion import Fusion, Op, Output
from fuseir.ir.values import Scalar, Tensor, Value
from fuseir.words import count


def producers(ops: Iterable[Op]) -> dict[str, Op]:
    return {value.name: op for op in ops for value in op.outputs}


def users(ops: Iterable[Op]) -> defaultdict[str, list[Op]]:
    """The ops that read each name, once for each use."""
    found = defaultdict(list)
    for op in ops:
        for name in op.uses:
            found[name].append(op)
    return found


def defined(fusion: Fusion) -> Iterator[Tensor | Scalar]:
    yield from fusion.inputs
    for op in fusion.ops:
        yield from op.outputs


def tensors(fusion: Fusion) -> Iterator[Tensor]:
    return (value for value in defined(fusion) if isinstance(value, Tensor))


def extent_names(tensor: Tensor) -> set[str]:
    names: set[str] = set()
    for axis in tensor.domain:
        if isinstance(size := axis.size, Scalar):
            names.add(size.name)
        elif isinstance(size, Expr):
            names |= size.names
    return names


def size_names(value: Tensor | Scalar) -> set[str]:
    """The names that stand alone as sizes in a value's shape."""
    return {size.name for size in value.shape if isinstance(size, Scalar)} if isinstance(value, Tensor) else set()


def number(name: str) -> int:
    """The 12 of `T12` or `i12`, and -1 for a name such as `blockDim.x`."""
    digits = name[len(name.rstrip("0123456789")) :]
    return int(digits) if 0 < len(digits) < 19 else -1


def live_ops(fusion: Fusion) -> list[Op]:
    """The ops that an output depends on, through an operand or an extent, in their order."""
    made_by = producers(fusion.ops)
    pending = [output.value.name for output in fusion.outputs]
    live: set[int] = set()
    while pending:
        op = made_by.get(pending.pop())
        if op is not None and id(op) not in live:
            live.add(id(op))
            pending += op.uses
            for tensor in op.results:
                pending += extent_names(tensor)
    return [op for op in fusion.ops if id(op) in live]


def pruned(fusion: Fusion) -> Fusion:
    return fusion._replace(ops=tuple(live_ops(fusion)))


def in_order(ops: Sequence[Op], key: Callable[[Op], int] | None = None) -> tuple[list[Op], list[Op]]:
    """Sort producers first, and otherwise by `key` or as given. Also returns the ops that a cycle holds up."""
    position = {value.name: index for index, op in enumerate(ops) for value in op.outputs}
    if key is None and all(position.get(name, -1) < index for index, op in enumerate(ops) for name in op.uses):
        return list(ops), []
    waiting = [0] * len(ops)
    followers: list[list[int]] = [[] for _ in ops]
    for index, op in enumerate(ops):
        for before in {position[name] for name in op.uses if name in position}:
            followers[before].append(index)
            waiting[index] += 1
    rank = [key(op) for op in ops] if key else range(len(ops))
    ready = sorted((rank[index], index) for index, count in enumerate(waiting) if not count)
    ordered = []
    while ready:
        _, index = heapq.heappop(ready)
        ordered.append(ops[index])
        for follower in followers[index]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, (rank[follower], follower))
    return ordered, [op for op, count in zip(ops, waiting, strict=True) if count]


def map_values(fusion: Fusion, change: Callable[[Value], Value]) -> Fusion:
    """Apply `change` wherever a value is listed, defined or used. Segments are dropped."""

    def named(value: Tensor | Scalar) -> Tensor | Scalar:
        changed = change(value)
        return changed if isinstance(changed, Tensor | Scalar) else value

    return fusion._replace(
        inputs=tuple(map(named, fusion.inputs)),
        outputs=tuple(output._replace(value=named(output.value)) for output in fusion.outputs),
        ops=tuple(op.map_operands(change)._replace(outputs=tuple(map(named, op.outputs))) for op in fusion.ops),
        segments=(),
        edges=(),
    )


def normalized(fusion: Fusion) -> Fusion:
    """Make each use of a tensor agree with its definition, and put inputs and outputs in global memory."""
    boundary = {value.name for value in fusion.inputs} | {output.value.name for output in fusion.outputs}
    current: dict[str, Value] = {
        tensor.name: tensor._replace(memory="g" if tensor.name in boundary else "l") for tensor in tensors(fusion)
    }
    return map_values(fusion, lambda value: current.get(value.name, value) if isinstance(value, Tensor) else value)


def require_count(fusion: Fusion, given: int) -> None:
    if given != len(fusion.inputs):
        takes, were = count(len(fusion.inputs), "input"), "was" if given == 1 else "were"
        raise FuseirError("input-mismatch", f"the fusion takes {takes}, but {given} {were} given")


def dead_ends(fusion: Fusion) -> list[Tensor]:
    """The first result of each op that makes tensors which nothing reads or returns."""
    read = {name for op in fusion.ops for name in op.uses} | {output.value.name for output in fusion.outputs}
    return [op.out for op in fusion.ops if isinstance(op.out, Tensor) and read.isdisjoint(x.name for x in op.outputs)]


def with_dead_ends_returned(fusion: Fusion) -> Fusion:
    return fusion._replace(outputs=(*fusion.outputs, *map(Output, dead_ends(fusion))))


def is_printed(fusion: Fusion) -> bool:
    """Whether its axes are nvFuser's own, and not inferred from a definition."""
    return fusion.stage not in ("script", "capture")


def is_repeat(a: Fusion, b: Fusion) -> bool:
    """Whether two stages of a log differ only in their place. Repeats share their ops."""
    return a.ops is b.ops and a._replace(stage=b.stage, line=b.line) == b


def is_one_segment(fusion: Fusion) -> bool:
    """Whether it is a single segment, whose sizes may come from other segments and whose outputs go to them."""
    codes = {found.code for found in fusion.diagnostics}
    is_lone_group = "from-segments" in codes and len(fusion.segments) <= 1
    return fusion.stage == "segment" or "one-segment" in codes or is_lone_group


def without_lines(fusion: Fusion) -> Fusion:
    """Drop the line numbers, for a fusion whose text the user never sees."""
    segments = tuple(segment._replace(line=None) for segment in fusion.segments)
    ops = tuple(op._replace(line=None) for op in fusion.ops)
    return fusion._replace(line=None, ops=ops, segments=segments, input_lines={})
