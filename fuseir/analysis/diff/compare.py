"""Compares paired ops exactly, and tells a change from what merely follows from one upstream."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from fuseir.analysis.diff import arguments
from fuseir.analysis.diff.domains import domain_parts
from fuseir.analysis.diff.graph import INPUT, Graph
from fuseir.analysis.diff.terms import Table, Terms
from fuseir.changes import Change, Detail, Place
from fuseir.ir import Const, Domains, Expr, Op, Scalar, Tensor, dtypes
from fuseir.ir.graph import is_printed
from fuseir.ops.brief import brief, brief_op, brief_type, op_name

_ABSENT = "none"
_AXIS_ASPECTS = {"kind": "kind", "size": "size", "flags": "mark", "parallel type": "mark"}
_Differences = Iterator[tuple[str, Detail]]


class Side(NamedTuple):
    graph: Graph
    terms: Terms
    boundary: frozenset[str]
    """The names of the fusion's inputs and outputs."""

    def implies_memory(self, tensor: Tensor) -> bool:
        """Whether a tensor's memory type is just what its role as input, output or intermediate implies."""
        if self.graph.fusion.stage == "segmented":
            # The segmenter leaves in global memory whatever it has tried as a boundary.
            return tensor.memory in ("g", "l")
        return tensor.memory == ("g" if tensor.name in self.boundary else "l")


def _place(op: Op) -> Place:
    text = f"{op.out.name}: {brief_type(op.out)}" if op.kind == INPUT else brief_op(op)
    return Place(op.out.name, text, op.line)


def op_change(before: Op | None, after: Op | None, details: Iterable[Detail] = ()) -> Change:
    """The change of an op or an input. None stands for the side that lacks it."""
    is_input = any(op and op.kind == INPUT for op in (before, after))
    places = [_place(op) if op else None for op in (before, after)]
    return Change("input" if is_input else "op", places[0], places[1], tuple(details))


def _side(graph: Graph, table: Table, identities: list[Hashable], mixed: bool) -> Side:
    fusion = graph.fusion
    values = {
        value.name: (identities[node], at) for node, op in enumerate(graph.ops) for at, value in enumerate(op.outputs)
    }
    boundary = [*fusion.inputs, *(output.value for output in fusion.outputs)]
    return Side(graph, Terms(table, graph.statements, values, mixed), frozenset(value.name for value in boundary))


class Comparison:
    """Collects the changes between two paired graphs. `mixed` means that only one is a dump, with nvFuser's axes."""

    def __init__(self, a: Graph, b: Graph, partner: dict[int, int], mixed: bool, one_compilation: bool) -> None:
        self.table, self.partner, self.mixed, self.one_compilation = Table(), partner, mixed, one_compilation
        back = {y: x for x, y in partner.items()}
        self.a = _side(a, self.table, list(range(len(a.ops))), mixed)
        self.b = _side(b, self.table, [back.get(y, ~y) for y in range(len(b.ops))], mixed)
        self.changes: list[Change] = []
        self.inherited: list[Change] = []
        self.unseen: dict[str, None] = {}
        """What one fusion shows and the other does not."""
        self.respelled: list[str] = []
        self.rounded: list[str] = []
        self._resized: set[tuple[int, int]] = set()
        self._traced: set[tuple[int, int]] = set()
        self._reported: set[tuple[str, str]] = set()
        self._differs: dict[int, set[str]] = {}

    def compare_ops(self) -> None:
        """Compare all ops, in the first fusion's order, with each added op just before its first paired user."""
        a, b = self.a.graph, self.b.graph
        listed = set(self.partner.values())

        def add(nodes: list[int]) -> None:
            found = []
            while nodes:
                if (node := nodes.pop()) not in listed:
                    listed.add(node)
                    found.append(node)
                    nodes += b.operands[node]
            self.changes += [op_change(None, b.ops[y]) for y in sorted(found)]

        add(list(range(len(b.fusion.inputs))))
        for x, op in enumerate(a.ops):
            if x in self.partner:
                add(list(b.operands[self.partner[x]]))
                self._compare_pair(x, self.partner[x])
            else:
                self.changes.append(op_change(op, None))
        add(list(range(len(b.ops))))

    def move_to(self, place: Hashable) -> None:
        self.a.terms.at(place)
        self.b.terms.at(place)

    def _compare_pair(self, x: int, y: int) -> None:
        p, q = self.a.graph.ops[x], self.b.graph.ops[y]
        upstream: set[str] = set()
        for operand in self.a.graph.operands[x] if self._differs else ():
            upstream.update(self._differs.get(operand, ()))
        own: list[Detail] = []
        follows: list[Detail] = []
        if p.kind != q.kind:
            own.append(Detail("op", op_name(p), op_name(q)))
        else:
            for detail, explained in self._arguments(x, p, q, "size" in upstream):
                (follows if explained else own).append(detail)
        if len(p.outputs) != len(q.outputs):
            own.append(Detail("number of results", str(len(p.outputs)), str(len(q.outputs))))
        changed = bool(own or follows)
        for at, (u, v) in enumerate(zip(p.outputs, q.outputs, strict=False)):
            for aspect, detail in self._types((x, at), u, v, p.kind == INPUT):
                self._differs.setdefault(x, set()).update(("size", "kind") if aspect == "rank" else (), (aspect,))
                named = detail._replace(what=f"{detail.what} of {u.name}") if len(p.outputs) > 1 else detail
                explained = aspect != "mark" and (changed or aspect in upstream)
                (follows if explained else own).append(named)
        if own:
            self.changes.append(op_change(p, q, dict.fromkeys(own + follows)))
        elif follows:
            self.inherited.append(op_change(p, q, follows))

    def _arguments(self, node: int, p: Op, q: Op, resized: bool) -> Iterator[tuple[Detail, bool]]:
        ours, theirs = arguments.of(p), arguments.of(q)
        if arguments.is_respelled(p, q) and self.one_compilation:
            yield Detail("op", arguments.operator_of(p), arguments.operator_of(q)), False
        elif arguments.is_respelled(p, q):
            self.respelled.append(p.out.name)
        for name in sorted(ours.keys() | theirs.keys()):
            u, v = ours.get(name), theirs.get(name)
            if name in arguments.SOMETIMES_SHOWN and (u is None or v is None) and not self._both_show(name):
                if name == "stride_order":
                    self.unseen["stride orders"] = None
                continue
            if u is not None and v is not None and arguments.is_immaterial(name, p, q, self.mixed):
                continue
            self.move_to((node, name))
            left, right = self.a.terms.argument(u, name == "shape"), self.b.terms.argument(v, name == "shape")
            if left != right:
                before, after = (
                    _ABSENT if arg is None else brief(arguments.written_out(arg, side.graph.statements, depth=3))
                    for side, arg in ((self.a, u), (self.b, v))
                )
                if before == after and isinstance(u, Const) and isinstance(v, Const):
                    before, after = f"{before} ({u.dtype})", f"{after} ({v.dtype})"
                if arguments.is_rounded(u, v):
                    self.rounded.append(p.out.name)
                what = f"operand {name}" if isinstance(u or v, Tensor | Scalar | Const | Expr) else name
                assumed = name in p.assumed or name in q.assumed
                detail = Detail("fill" if name == "fill" else what, before, after, assumed)
                yield detail, not assumed and self.explains(left, right, resized)

    def _both_show(self, name: str) -> bool:
        fusions = self.a.graph.fusion, self.b.graph.fusion
        return name == "stride_order" and all(fusion.domains or not is_printed(fusion) for fusion in fusions)

    def explains(self, left: Any, right: Any, resized: bool) -> bool:
        """Whether two arguments differ only by sizes that differ upstream, or by scalar statements.

        Those statements are reported here, once each.
        """
        if type(left) is tuple and type(right) is tuple and len(left) == len(right):
            # A list, so that every part is traced.
            parts_explained = [self.explains(u, v, resized) for u, v in zip(left, right, strict=True) if u != v]
            return all(parts_explained)
        if type(left) is not int or type(right) is not int:
            return False
        explained = True
        pending: list[tuple[int, int, tuple[Op, Op] | None]] = [(left, right, None)]
        walked: set[tuple[int, int]] = set()
        while pending:
            u, v, within = pending.pop()
            if u == v or (u, v) in walked or (u, v) in self._traced:
                continue
            if (u, v) in self._resized and (resized or u not in self.table.constants):
                continue
            walked.add((u, v))
            (head, parts), (other_head, other_parts) = self.table.terms[u], self.table.terms[v]
            if u in self.a.terms.written and v in self.b.terms.written:
                within = self.a.terms.written[u], self.b.terms.written[v]
            alike = head == other_head and len(parts) == len(other_parts) and sorted(parts) != sorted(other_parts)
            # Two graphs of scalars that are out of step have quadratically many pairs.
            if alike and len(walked) + len(self._traced) < 4 * len(self.table.terms):
                pending += [(s, t, within) for s, t in zip(parts, other_parts, strict=True)]
            elif within is None:
                explained = False
            elif (names := (within[0].out.name, within[1].out.name)) not in self._reported:
                self._reported.add(names)
                self.changes.append(op_change(*within))
        if explained:
            self._traced |= walked
        return explained

    def _types(self, place: Hashable, u: Tensor | Scalar, v: Tensor | Scalar, is_input: bool) -> _Differences:
        """Yield each difference of two types, with its aspect. A `mark` never follows from a change upstream."""
        if u.dtype != v.dtype:
            if dtypes.UNKNOWN in (u.dtype, v.dtype):
                self.unseen["some dtypes"] = None
            elif not (isinstance(u, Scalar) and {u.dtype, v.dtype} == {"int64", "index"}):
                yield "dtype", Detail("dtype", u.dtype, v.dtype)
        if not isinstance(u, Tensor) or not isinstance(v, Tensor):
            if type(u) is not type(v):
                yield "rank", Detail("type", brief_type(u), brief_type(v))
            return
        if self.mixed and not is_input:
            return
        yield from self._axes(place, u, v)
        if u.memory != v.memory and not self.mixed and not (self.a.implies_memory(u) and self.b.implies_memory(v)):
            yield "mark", Detail("memory", u.memory, v.memory)
        if u.suffix != v.suffix and u.suffix.replace(" ", "") != v.suffix.replace(" ", ""):
            yield "mark", Detail("placement", u.suffix.strip() or _ABSENT, v.suffix.strip() or _ABSENT)
        ours, theirs = self.a.graph.fusion.domains.get(u.name), self.b.graph.fusion.domains.get(v.name)
        if ours is not None and theirs is not None:
            yield from self._domains(place, u, v, ours, theirs)
        elif (ours or theirs) and not self.mixed:
            self.unseen["domains and transforms"] = None

    def _axes(self, place: Hashable, u: Tensor, v: Tensor) -> _Differences:
        if len(u.axes) != len(v.axes):
            yield "rank", Detail("axes", brief(u.axes), brief(v.axes))
            return
        for at, (s, t) in enumerate(zip(u.axes, v.axes, strict=True)):
            self.move_to((place, at))
            left, right = self.a.terms.axis(s), self.b.terms.axis(t)
            if left != right:
                if left[1] != right[1]:
                    self._resized.add((left[1][0], right[1][0]))
                for (what, aspect), ours, theirs in zip(_AXIS_ASPECTS.items(), left, right, strict=True):
                    if ours != theirs:
                        yield aspect, Detail(f"{what} of axis {at}", brief(s), brief(t))
            elif self.one_compilation and isinstance(s.size, Const) != isinstance(t.size, Const):
                yield "size", Detail(f"size of axis {at}", brief(s), brief(t))

    def _domains(self, place: Hashable, u: Tensor, v: Tensor, ours: Domains, theirs: Domains) -> _Differences:
        self.move_to((place, "domains"))
        left, right = domain_parts(self.a.terms, u, ours), domain_parts(self.b.terms, v, theirs)
        for (what, s), t in zip(left.items(), right.values(), strict=True):
            # Until a tensor is transformed, its other domains only repeat its axes.
            repeats = s.source in (u.axes, ()) and t.source in (v.axes, ())
            if s[:2] != t[:2] and not repeats:
                yield "size" if s.structure == t.structure else "mark", Detail(what, s.text, t.text)
            elif what == "allocation domain" and bool(s.source) != bool(t.source):
                # Even in the usual order, it binds the scheduler to that order.
                yield "mark", Detail(what, s.text, t.text)
