"""Which axes nvFuser takes to be one and the same when it indexes a kernel. It calls that the exact graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from fuseir.analysis.check.repeats import self_cats
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Axis, Op, ScalarValue, Tensor
from fuseir.ir.arithmetic import size_op
from fuseir.ir.values import ZERO
from fuseir.ops import SPECS, has_trait
from fuseir.ops.resize import width_pairs
from fuseir.ops.traits import Trait
from fuseir.unionfind import UnionFind

Dim = tuple[str, int]
"""A tensor's name, and a position among the axes that its consumers see."""


class Transform(NamedTuple):
    """A resize of one axis, or the part of a reshape that turns some neighbouring axes into others."""

    op: Op
    before: tuple[Dim, ...]
    after: tuple[Dim, ...]
    manner: Hashable
    """Equal for transforms that do the same to their axes."""

    @property
    def is_resize(self) -> bool:
        return has_trait(self.op, Trait.RESIZES)


def margins(op: Op) -> list[tuple[ScalarValue, ScalarValue]]:
    """What a pad or a slice adds before and after each axis. What it cuts off is negative."""
    if "widths" in op.args:
        return width_pairs(op.args)
    bounds = zip(op.args["ranges"], op.tensors[0].shape, strict=True)
    return [(size_op("sub", ZERO, start), size_op("sub", stop, size)) for (start, stop, _), size in bounds]


class MappedAxes:
    """Sorts axes into classes. `ops` are live and well typed, producers first.

    Nothing is mapped across a `segment_set`, or across an op that is not known to keep its axes.
    """

    def __init__(self, ops: Sequence[Op], known: KnownSizes) -> None:
        self._known = known
        self._classes: UnionFind[Dim] = UnionFind()
        self.transforms: list[Transform] = []
        self.sources: defaultdict[Dim, list[Dim]] = defaultdict(list)
        """For each axis, those of its op's operands that it carries on or is stretched from."""
        cats = dict(self_cats(ops))
        replaced = {pad for pads in cats.values() for pad in pads}
        for op in ops:
            if op in cats:
                self._add_repeat(op, cats[op][0].tensors[0])
            elif isinstance(op.out, Tensor) and op.tensors and op not in replaced:
                self._add(op)
        while self._join_across_transforms():
            pass
        self._uses: defaultdict[Dim, list[Transform]] = defaultdict(list)
        for transform in self.transforms:
            for dim in self.classes(transform.before):
                self._uses[dim].append(transform)

    def classes(self, dims: Sequence[Dim]) -> tuple[Dim, ...]:
        return tuple(map(self._classes.root, dims))

    def uses(self, dims: Sequence[Dim]) -> list[Transform]:
        """The transforms that start from one of these axes, or from one that is mapped to it."""
        return [transform for dim in self.classes(dims) for transform in self._uses[dim]]

    def reached_from(self, dims: Sequence[Dim]) -> set[Dim]:
        """The classes of these axes, and all those that transforms lead to from there."""
        pending = list(self.classes(dims))
        reached = set(pending)
        while pending:
            for transform in self._uses[pending.pop()]:
                pending += (new := set(self.classes(transform.after)) - reached)
                reached |= new
        return reached

    def _size(self, size: ScalarValue) -> Hashable:
        return size if (number := self._known.number(size)) is None else number

    def _is_broadcast(self, axis: Axis) -> bool:
        return axis.kind == "b" or self._size(axis.size) == 1

    def _join(self, x: Tensor, source: int, out: Tensor, dim: int) -> None:
        self.sources[out.name, dim].append((x.name, source))
        if self._is_broadcast(x.dims[source]) == self._is_broadcast(out.dims[dim]):
            self._classes.join([(x.name, source), (out.name, dim)])

    def _add(self, op: Op) -> None:
        x, out = op.tensors[0], op.out
        sources: Sequence[int | None] = ()
        if has_trait(op, Trait.POINTWISE) or op.kind == "cat":
            for operand in op.tensors:
                for dim in range(out.rank) if operand.rank == out.rank else ():
                    self._join(operand, dim, out, dim)
        elif has_trait(op, Trait.RESIZES):
            sources = list(self._add_resizes(op))
        elif has_trait(op, Trait.RESHAPES):
            self._add_reshape(op)
        elif has_trait(op, Trait.REDUCES):
            sources = [dim for dim in range(x.rank) if dim not in op.args["dims"]]
        elif op.kind in SPECS and (source_axes := SPECS[op.kind].source_axes):
            sources = source_axes(op)
        for result in op.results:
            for dim, source in enumerate(sources):
                if source is not None:
                    self._join(x, source, result, dim)

    def _add_repeat(self, cat: Op, x: Tensor) -> None:
        """Note the merge that nvFuser makes of a cat of `x` with itself. The copies get an axis past the cat's last."""
        out, along = cat.out, cat.args["dim"]
        manner = (len(cat.tensors), self._size(x.shape[along])), (self._size(out.shape[along]),)
        self.transforms.append(Transform(cat, ((out.name, out.rank), (x.name, along)), ((out.name, along),), manner))
        for dim in range(out.rank):
            if dim != along:
                self._join(x, dim, out, dim)

    def _add_resizes(self, op: Op) -> Iterator[int | None]:
        """Note a transform for each axis that changes, and yield the position of each that does not."""
        for dim, (left, right) in enumerate(margins(op)):
            manner = self._size(left), self._size(right)
            is_kept = manner == (0, 0) or not op.out.dims[dim].rf
            if not is_kept:
                self.transforms.append(Transform(op, ((op.tensors[0].name, dim),), ((op.out.name, dim),), manner))
            yield dim if is_kept else None

    def _add_reshape(self, op: Op) -> None:
        x, out = op.tensors[0], op.out
        old, new = ([(dim, self._size(size)) for dim, size in enumerate(one.shape)] for one in (x, out))
        for before, after in _parts(*([pair for pair in side if pair[1] != 1] for side in (old, new))):
            if len(before) == len(after) == 1:
                self._join(x, before[0][0], out, after[0][0])
            else:
                manner = tuple(tuple(size for _, size in side) for side in (before, after))
                ends = tuple((x.name, dim) for dim, _ in before), tuple((out.name, dim) for dim, _ in after)
                self.transforms.append(Transform(op, *ends, manner))

    def _join_across_transforms(self) -> bool:
        """Where like transforms have one end in common, map their other ends. Says whether that changed anything."""
        first: dict[Hashable, tuple[Dim, ...]] = {}
        changed = False
        for _, before, after, manner in self.transforms:
            for is_forward, shared, other in ((True, before, after), (False, after, before)):
                alike = first.setdefault((is_forward, manner, self.classes(shared)), other)
                changed |= self.classes(alike) != self.classes(other)
                for pair in zip(alike, other, strict=True):
                    self._classes.join(pair)
        return changed


_Side = list[tuple[int, Hashable]]
"""Some axes on one side of a reshape, each with its position and its size."""


def _parts(old: _Side, new: _Side) -> Iterator[tuple[_Side, _Side]]:
    """Cut a reshape into its independent parts, from both ends, for as far as the sizes tell."""
    for _ in range(2):
        while old and new and (lengths := _first_part([size for _, size in old], [size for _, size in new])):
            yield sorted(old[: lengths[0]]), sorted(new[: lengths[1]])
            old, new = old[lengths[0] :], new[lengths[1] :]
        old, new = old[::-1], new[::-1]
    if old and new:
        yield old, new


def _first_part(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int] | None:
    """The fewest leading axes of each side that are known to hold the same elements."""
    if old[0] == new[0]:
        return 1, 1
    ends = {elements: length for length, elements in enumerate(_running_products(new), 1)}
    shared = ((length, ends[elements]) for length, elements in enumerate(_running_products(old), 1) if elements in ends)
    return next(shared, None)


def _running_products(sizes: Sequence[Hashable]) -> Iterator[int]:
    elements = 1
    for size in sizes:
        if not isinstance(size, int):
            return
        yield (elements := elements * size)
