"""Forms on which nvFuser often raises an error, as found by trying rewritten fusions in 0.2.36.

Whether one strikes depends on where nvFuser cuts the fusion, so one that works today may fail after any edit near it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from fuseir.analysis.check.mapped_axes import Dim, MappedAxes, Transform
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.check.suspects import NEWEST_TRIED
from fuseir.analysis.check.versions import version_hazards
from fuseir.analysis.known import KnownSizes
from fuseir.diagnostics import Diagnostic, warning
from fuseir.ir import Fusion, Op
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.words import in_prose


class _Axes(MappedAxes):
    """Also knows the broadcast axes. nvFuser keeps one through a reshape that leaves it alone, and the IR may not."""

    def __init__(self, storage: Storage) -> None:
        known = KnownSizes(storage.fusion)
        super().__init__(storage.ops, known)
        self.broadcast: set[Dim] = set()
        self.expanded: set[Dim] = set()
        for tensor in (*storage.inputs.values(), *(tensor for op in storage.ops for tensor in op.results)):
            for at, axis in enumerate(tensor.dims):
                dim, is_one = (tensor.name, at), known.number(axis.size) == 1
                if axis.kind == "b" or is_one or self.broadcast.issuperset(self.sources.get(dim) or [dim]):
                    self.broadcast.add(dim)
                    self.expanded.update(() if is_one else [dim])
        self.resizes = [transform for transform in self.transforms if transform.is_resize]

    def stretches(self) -> Iterator[tuple[Dim, Dim]]:
        """Each broadcast axis that an op stretches over a real one, with that one."""
        for dim, sources in self.sources.items():
            yield from ((source, dim) for source in sources if source in self.broadcast and dim not in self.broadcast)


def _is_real_reduction(op: Op, axes: _Axes) -> bool:
    """Of one along broadcast axes alone, nvFuser makes a squeeze."""
    return any((op.tensors[0].name, dim) not in axes.broadcast for dim in op.args["dims"])


def _expanded_reductions(ops: Sequence[Op], axes: _Axes) -> Iterator[list[Op]]:
    """A schedule's rFactor builds the axes of a reduction's result anew, without their expansions."""
    for op in ops:
        if has_trait(op, Trait.REDUCES) and op.results:
            result = op.results[0]
            if _is_real_reduction(op, axes) and any((result.name, dim) in axes.expanded for dim in range(result.rank)):
                yield [op]


def _expanded_beside_real(ops: Sequence[Op], axes: _Axes) -> Iterator[list[Op]]:
    """Like resizes whose results meet have their operands mapped too, and an expanded axis has the extent 1."""
    alike: defaultdict[Hashable, list[Transform]] = defaultdict(list)
    for resize in axes.resizes:
        alike[resize.manner, axes.classes(resize.after)].append(resize)
    for group in alike.values():
        expanded = [resize.op for resize in group if resize.before[0] in axes.expanded]
        real = [resize.op for resize in group if resize.before[0] not in axes.broadcast]
        if expanded and real:
            yield expanded + real


def _padded_and_stretched(ops: Sequence[Op], axes: _Axes) -> Iterator[list[Op]]:
    """A broadcast axis that gets into one loop both by a pad and by a stretch leaves it with no concrete axis."""
    stretched: defaultdict[Dim, list[Dim]] = defaultdict(list)
    for source, over in map(axes.classes, axes.stretches()):
        stretched[source].append(over)
    for resize in axes.resizes:
        over_which = stretched.get(axes.classes(resize.before)[0])
        if over_which and axes.reached_from(over_which) & axes.reached_from(resize.after):
            yield [resize.op]


def _corners_in_broadcasts(ops: Sequence[Op], axes: _Axes) -> Iterator[list[Op]]:
    """The resize scheduler refuses a padded broadcast axis, and the others can't index two resizes in a wider loop."""
    widened = {source[0] for source, _ in axes.stretches()}
    widened |= {dim[0] for transform in axes.transforms for dim in transform.before if dim in axes.expanded}
    before_widening: set[str] = set()
    for op in reversed(ops):
        if any(x.name in widened or x.name in before_widening for x in op.results):
            before_widening.update(x.name for x in op.tensors)
    padded: defaultdict[str, list[Transform]] = defaultdict(list)
    for resize in axes.resizes:
        if resize.op.kind == "pad":
            padded[resize.op.out.name].append(resize)
    for name, resizes in padded.items():
        is_widened = name in widened or name in before_widening
        if len(resizes) > 1 and is_widened and any(resize.before[0] in axes.broadcast for resize in resizes):
            yield [resizes[0].op]


def _twin_reductions(ops: Sequence[Op], axes: _Axes) -> Iterator[list[Op]]:
    """The segmenter joins like reductions of one tensor, and then finds that neither is a reference for the other."""
    reads: dict[str, dict[str, Op | None]] = {}
    """For each tensor, those of which it is a pointwise function, each with the resize that it is read through."""
    alike: defaultdict[Hashable, list[Op]] = defaultdict(list)
    for op in ops:
        if not op.results or not op.tensors:
            continue
        if has_trait(op, Trait.POINTWISE) or op.kind == "cat":
            found = [reads.get(x.name) or {x.name: None} for x in op.tensors]
            reads[op.out.name] = {name: way for one in found for name, way in one.items()}
        elif has_trait(op, Trait.RESIZES):
            reads[op.out.name] = {op.tensors[0].name: op}
        elif has_trait(op, Trait.REDUCES) and _is_real_reduction(op, axes):
            alike[op.tensors[0].rank, tuple(op.args["dims"])].append(op)
    for pair in (pair for group in alike.values() for pair in combinations(group, 2)):
        first, second = (op.tensors[0] for op in pair)
        dims = [[(x.name, dim) for dim in range(x.rank)] for x in (first, second)]
        if axes.classes(dims[0]) != axes.classes(dims[1]):
            own, other = (reads.get(x.name) or {x.name: None} for x in (first, second))
            if resizes := [way for name in own if name in other for way in (own[name], other[name]) if way]:
                yield [*resizes, *pair]


_FORMS = {
    "a reduction keeps an expanded axis, which is lost if a kernel ends there": _expanded_reductions,
    "an expanded axis and a real one are padded alike and then meet": _expanded_beside_real,
    "a broadcast axis is padded, and is also broadcast over the result or over what leads to it": _padded_and_stretched,
    "one pad widens a broadcast axis and another, and is then broadcast": _corners_in_broadcasts,
    "two like reductions read one tensor, one of them through a pad or a slice": _twin_reductions,
}


class Risk(NamedTuple):
    kind: str
    """Equal for risks with one cause."""
    found: Diagnostic
    """A warning, whose `values` are the tensors at fault."""


def risks(fusion: Fusion, release: str = NEWEST_TRIED) -> Iterator[Risk]:
    """All that a release may get wrong in a valid fusion, and the forms that may make it fail."""
    storage = Storage(fusion)
    yield from (Risk(found.code, found) for found in version_hazards(storage, release))
    axes = _Axes(storage)
    for kind, find in _FORMS.items():
        for ops in find(storage.ops, axes):
            names = list(dict.fromkeys(op.out.name for op in ops))
            message = f"nvFuser 0.2.36 often fails where {kind}, as at {in_prose(names)}"
            yield Risk(kind, warning("likely-failure", message, ops[0].line, *names))
