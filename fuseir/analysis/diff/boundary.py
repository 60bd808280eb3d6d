"""Compares what surrounds the ops: input layouts, outputs, stray scalars and segments."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from fuseir.analysis.diff.compare import Comparison, Side, op_change
from fuseir.changes import Change, Detail, Place
from fuseir.ir import Fusion, Output, Scalar, Segment, Tensor
from fuseir.ir.graph import is_printed
from fuseir.ops.brief import brief
from fuseir.words import count, listing


def compare_layouts(found: Comparison) -> None:
    a, b = found.a.graph, found.b.graph
    for x in range(len(a.fusion.inputs)):
        if x not in found.partner:
            continue
        p, q = a.ops[x], b.ops[found.partner[x]]
        ours, theirs = a.fusion.layouts.get(p.out.name), b.fusion.layouts.get(q.out.name)
        if ours is None or theirs is None:
            if ours or theirs:
                found.unseen["the layouts of inputs"] = None
            continue
        details = [
            Detail(what, brief(u), brief(v))
            for what, u, v in (
                ("contiguity", ours.contiguity, theirs.contiguity),
                ("stride order", _unless_default(ours.stride_order), _unless_default(theirs.stride_order)),
                ("is_cpu", ours.is_cpu, theirs.is_cpu),
            )
            if u != v and not (what == "is_cpu" and None in (u, v))
        ]
        if details:
            found.changes.append(op_change(p, q, details))


def _unless_default(order: tuple[int, ...] | None) -> tuple[int, ...] | None:
    return None if order is None or list(order) == sorted(order, reverse=True) else order


def _output_place(at: int, output: Output) -> Place:
    return Place(output.value.name, f"output {at}: {output.value.name}{f' into {output.into}' if output.into else ''}")


def compare_outputs(found: Comparison) -> None:
    a, b = found.a.graph.fusion, found.b.graph.fusion
    ours, theirs = [], []
    for at in range(max(len(a.outputs), len(b.outputs))):
        found.move_to(("output", at))
        ours += [found.a.terms.of(output.value) for output in a.outputs[at : at + 1]]
        theirs += [found.b.terms.of(output.value) for output in b.outputs[at : at + 1]]
    pairs = _pair_outputs(ours, theirs)
    order = {x: rank for rank, x in enumerate(sorted(pairs, key=lambda x: pairs[x]))}
    rank = 0
    for x, p in enumerate(a.outputs):
        if x not in pairs:
            found.changes.append(Change("output", _output_place(x, p), None))
            continue
        y, q = pairs[x], b.outputs[pairs[x]]
        details = [Detail("position", str(x), str(y))] if order[x] != rank else []
        rank += 1
        places = _output_place(x, p), _output_place(y, q)
        if ours[x] != theirs[y]:
            value = Detail("value", p.value.name, q.value.name)
            if found.explains(ours[x], theirs[y], resized=False):
                found.inherited.append(Change("output", *places, (value,)))
            else:
                details.append(value)
        if details := details + _storage(found, p, q):
            found.changes.append(Change("output", *places, tuple(details)))
    added = sorted(set(range(len(theirs))) - set(pairs.values()))
    found.changes += [Change("output", None, _output_place(y, b.outputs[y])) for y in added]


def _pair_outputs(ours: list[int], theirs: list[int]) -> dict[int, int]:
    """Pair outputs: the same value in the same position, then the same value anywhere, then the rest in order."""
    pairs = {at: at for at, (u, v) in enumerate(zip(ours, theirs, strict=False)) if u == v}
    free = defaultdict(list)
    for y in reversed(range(len(theirs))):
        if y not in pairs:
            free[theirs[y]].append(y)
    for x, term in enumerate(ours):
        if x not in pairs and free[term]:
            pairs[x] = free[term].pop()
    rest = [x for x in range(len(ours)) if x not in pairs]
    return pairs | dict(zip(rest, sorted(y for ys in free.values() for y in ys), strict=False))


def _storage(found: Comparison, p: Output, q: Output) -> list[Detail]:
    details = []
    sides = (found.a, p), (found.b, q)
    targets = [output.into and side.terms.of(Scalar(output.into, "")) for side, output in sides]
    if targets[0] != targets[1]:
        assumed = any(output.into is None and not side.graph.fusion.knows_aliases for side, output in sides)
        details.append(Detail("in-place update of", p.into or "none", q.into or "none", assumed))
    if _unless_default(p.stride_order) != _unless_default(q.stride_order):
        if any(output.stride_order is None and is_printed(side.graph.fusion) for side, output in sides):
            found.unseen["stride orders"] = None
        else:
            details.append(Detail("stride order", brief(p.stride_order), brief(q.stride_order)))
    return details


def compare_stray_scalars(found: Comparison) -> None:
    """Compare the scalar statements that nothing seems to use, which may be operands that a dump leaves out."""
    strays = []
    for side in (found.a, found.b):
        side.terms.at("stray")
        used = {name for op in side.graph.fusion.ops for name in op.uses}
        needed = found.table.below(side.terms.used())
        terms = {side.terms.of(op.out): op for name, op in side.graph.statements.items() if name not in used}
        strays.append(({term: op for term, op in terms.items() if term not in needed}, side.terms.used()))
    (ours, all_ours), (theirs, all_theirs) = strays
    changes = [op_change(op, None) for term, op in ours.items() if term not in all_theirs]
    changes += [op_change(None, op) for term, op in theirs.items() if term not in all_ours]
    # Most of them are sizes, which change along with the ops.
    (found.inherited if found.changes else found.changes).extend(changes)


def _scheduler(segment: Segment) -> str:
    return (segment.scheduler or "no scheduler").replace("-", "_")


def _segment_place(fusion: Fusion, at: int, members: dict[Any, str]) -> Place:
    segment = fusion.segments[at]
    text = f"segment {at}: {_scheduler(segment)}, {count(len(members), 'op')} ({listing(list(members.values()))})"
    return Place(f"segment {at}", text, segment.line)


def _members(side: Side, names: Iterable[str]) -> dict[int, str]:
    return {side.terms.of(Scalar(name, "")): name for name in names if name in side.graph.node}


def _tensors(side: Side, values: Iterable[Tensor | Scalar]) -> dict[int, str]:
    return _members(side, [value.name for value in values if isinstance(value, Tensor)])


def compare_segments(found: Comparison) -> None:
    a, b = found.a.graph.fusion, found.b.graph.fusion
    if not (a.segments and b.segments):
        if a.segments or b.segments:
            found.unseen["segments"] = None
        return
    ours = [_members(found.a, segment.ops) for segment in a.segments]
    theirs = [_members(found.b, segment.ops) for segment in b.segments]
    pairs = _pair_segments(found, ours, theirs)
    shared = {term for own in ours for term in own} & {term for own in theirs for term in own}
    for x, segment in enumerate(a.segments):
        if x not in pairs:
            found.changes.append(Change("segment", _segment_place(a, x, ours[x]), None))
            continue
        y, other = pairs[x], b.segments[pairs[x]]
        details: list[Detail] = []
        follows: list[Detail] = []
        if _scheduler(segment) != _scheduler(other):
            details.append(Detail("scheduler", _scheduler(segment), _scheduler(other)))
        for what, left, right in (
            ("ops", ours[x], theirs[y]),
            ("inputs", _tensors(found.a, segment.inputs), _tensors(found.b, other.inputs)),
            ("outputs", _tensors(found.a, segment.outputs), _tensors(found.b, other.outputs)),
        ):
            if odd := left.keys() ^ right.keys():
                before, after = (listing([own[t] for t in own if t in odd]) or "none" for own in (left, right))
                moved = what == "ops" and not shared.isdisjoint(odd)
                detail = Detail(f"{what} not in both", before, after)
                (details if moved or not found.changes else follows).append(detail)
        if details or follows:
            places = _segment_place(a, x, ours[x]), _segment_place(b, y, theirs[y])
            (found.changes if details else found.inherited).append(Change("segment", *places, (*details, *follows)))
    added = sorted(set(range(len(theirs))) - set(pairs.values()))
    found.changes += [Change("segment", None, _segment_place(b, y, theirs[y])) for y in added]


def _pair_segments(found: Comparison, ours: list[dict[int, str]], theirs: list[dict[int, str]]) -> dict[int, int]:
    """Pair the segments that have the same ops and scheduler, then those with the most ops in common."""
    a, b = found.a.graph.fusion.segments, found.b.graph.fusion.segments

    def key(side: Side, segment: Segment, members: dict[int, str]) -> tuple[Any, ...]:
        return frozenset(members), _scheduler(segment), frozenset(_tensors(side, segment.outputs))

    twins = defaultdict(list)
    for y, members in enumerate(theirs):
        twins[key(found.b, b[y], members)].append(y)
    pairs = {x: same.pop() for x, members in enumerate(ours) if (same := twins[key(found.a, a[x], members)])}
    taken = set(pairs.values())
    home = {term: y for y, members in enumerate(theirs) if y not in taken for term in members}
    overlaps = Counter((x, home[t]) for x, members in enumerate(ours) if x not in pairs for t in members if t in home)
    for (x, y), _ in overlaps.most_common():
        if x not in pairs and y not in taken:
            pairs[x] = y
            taken.add(y)
    return pairs
