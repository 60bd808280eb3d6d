"""Decides which op of one fusion stands for which of the other, in time linear in their size.

A pairing is only a proposal. Every pair is compared exactly afterwards, so a poor one can make the
report longer, but can never hide a difference.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from fuseir.analysis.diff import arguments
from fuseir.analysis.diff.graph import INPUT, Graph
from fuseir.analysis.diff.terms import Table, Terms

Keys = tuple[Sequence[Hashable], Sequence[Hashable]]
"""A key for each node of each fusion."""
Step = Callable[[int, int], None]
_OUTPUTS = -1
"""The node that stands for the list of outputs, as if it were one more op."""
_REACH = 12
"""How many unpaired ops to look through for the other side of an insertion."""


def _upstream(graph: Graph, own: Sequence[Hashable], by_position: bool) -> list[int]:
    """A hash of everything that each node is computed from."""
    hashes: list[int] = []
    for at, operands in enumerate(graph.operands):
        position = at if by_position and graph.kinds[at] == INPUT else None
        hashes.append(hash((own[at], position, *[hashes[operand] for operand in operands])))
    return hashes


def _downstream(graph: Graph) -> list[int]:
    """A hash of everything that is computed from each node."""
    hashes = [0] * len(graph.ops)
    for position, node in enumerate(graph.results):
        hashes[node] += hash((position, _OUTPUTS))
    for at in reversed(range(len(hashes))):
        hashes[at] = hash((graph.labels[at], hashes[at]))
        for slot, operand in enumerate(graph.operands[at]):
            hashes[operand] += hash((hashes[at], slot))
    return hashes


def _exact_keys(graph: Graph, table: Table, downstream: list[int]) -> list[Hashable]:
    """A key for each node that also tells apart the dead ops, which the walk from the outputs never meets."""
    live = set(graph.results)
    for at in reversed(range(len(graph.ops))):
        if at in live:
            live.update(graph.operands[at])
    keys: list[Hashable] = list(downstream)
    if live.issuperset(range(len(graph.fusion.inputs), len(graph.ops))):
        return keys
    inputs = {value.name: at for at, value in enumerate(graph.fusion.inputs)}
    terms = Terms(table, graph.statements, dict.fromkeys(graph.node) | inputs, as_printed=False)
    for at, op in enumerate(graph.ops):
        if op.kind == INPUT or at not in live:
            terms.at(at if op.kind == INPUT else None)
            args = [terms.argument(arg) for _, arg in sorted(arguments.of(op).items())]
            axes = [terms.axis(axis) for value in op.results for axis in value.axes]
            keys[at] = (downstream[at], op.out.dtype, *args, *axes)
    return keys


class _Matcher:
    def __init__(self, a: Graph, b: Graph) -> None:
        self.graphs = a, b
        self.partner: tuple[dict[int, int], dict[int, int]] = {}, {}
        self.pairs = [(_OUTPUTS, _OUTPUTS)]

    def pair(self, x: int, y: int) -> None:
        a, b = self.graphs
        if x not in self.partner[0] and y not in self.partner[1] and (a.kinds[x] == INPUT) == (b.kinds[y] == INPUT):
            self.partner[0][x], self.partner[1][y] = y, x
            self.pairs.append((x, y))

    def unpaired(self, side: int, nodes: Sequence[int] | None = None) -> list[int]:
        among = range(len(self.graphs[side].ops)) if nodes is None else nodes
        return [node for node in among if node not in self.partner[side]]

    def operands(self, side: int, node: int) -> Sequence[int]:
        return self.graphs[side].results if node == _OUTPUTS else self.graphs[side].operands[node]

    def users(self, side: int, node: int) -> Sequence[int]:
        return () if node == _OUTPUTS else self.graphs[side].users[node]

    def equal_keys(self, xs: Sequence[int], ys: Sequence[int], keys: Keys) -> list[tuple[int, int]]:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for y in dict.fromkeys(self.unpaired(1, ys)):
            waiting[keys[1][y]].append(y)
        return [(x, waiting[keys[0][x]].popleft()) for x in dict.fromkeys(self.unpaired(0, xs)) if waiting[keys[0][x]]]

    def pair_unique(self, keys: Keys) -> None:
        xs, ys = self.unpaired(0), self.unpaired(1)
        counts = Counter(keys[0][x] for x in xs) + Counter(keys[1][y] for y in ys)
        for x, y in self.equal_keys(xs, ys, keys):
            if counts[keys[0][x]] == 2:
                self.pair(x, y)

    def same_slot(self, keys: Keys | None) -> Step:
        def step(x: int, y: int) -> None:
            for p, q in zip(self.operands(0, x), self.operands(1, y), strict=False):
                if keys is None or keys[0][p] == keys[1][q]:
                    self.pair(p, q)

        return step

    def among(self, near: Callable[[int, int], Sequence[int]], *tried: Keys) -> Step:
        def step(x: int, y: int) -> None:
            xs, ys = self.unpaired(0, near(0, x)), self.unpaired(1, near(1, y))
            for keys in tried if xs and ys else ():
                for p, q in self.equal_keys(xs, ys, keys):
                    self.pair(p, q)

        return step

    def beyond(self, near: Callable[[int, int], Sequence[int]], keys: Keys) -> Step:
        """A step that pairs the nearest alike ops, past those that only one fusion has."""

        def reach(side: int, node: int) -> list[int]:
            found = self.unpaired(side, near(side, node))[:_REACH]
            for passed in found:
                if len(found) < _REACH:
                    found += self.unpaired(side, near(side, passed)[:_REACH])
            return found

        def step(x: int, y: int) -> None:
            xs, ys = reach(0, x), reach(1, y)
            if found := self.equal_keys(xs, ys, keys):
                self.pair(*min(found, key=lambda pair: xs.index(pair[0]) + ys.index(pair[1])))

        return step

    def spread(self, steps: Sequence[Step], seeds: Sequence[tuple[int, int]] = ()) -> None:
        """Grow the pairing: apply each step to each pair once, and a later step only when earlier ones are done."""
        done = [0] * len(steps)
        unused = iter(seeds)
        while all(len(self.partner[side]) < len(self.graphs[side].ops) for side in (0, 1)):
            for at, step in enumerate(steps):
                if done[at] < len(self.pairs):
                    done[at] += 1
                    step(*self.pairs[done[at] - 1])
                    break
            else:
                if (seed := next(unused, None)) is None:
                    return
                self.pair(*seed)


def match(a: Graph, b: Graph, keeps_names: bool = False) -> dict[int, int]:
    """Pair the nodes of two graphs, giving the node of `b` for each node of `a` that has one.

    With `keeps_names`, `b` was made from `a`, so an op that kept its name goes before any look-alike.
    """
    matcher = _Matcher(a, b)
    inputs = range(len(a.fusion.inputs)), range(len(b.fusion.inputs))
    by_position = inputs[0] == inputs[1]
    for at in inputs[0] if by_position else ():
        matcher.pair(at, at)
    for x in matcher.unpaired(0) if keeps_names else ():
        if (y := b.node.get(a.ops[x].out.name)) is not None and a.kinds[x] == b.kinds[y]:
            matcher.pair(x, y)
    up = _upstream(a, a.labels, by_position), _upstream(b, b.labels, by_position)
    matcher.spread([matcher.same_slot(up)])
    if not (matcher.unpaired(0) and matcher.unpaired(1)):
        return matcher.partner[0]

    down = _downstream(a), _downstream(b)
    table = Table()
    exact = _exact_keys(a, table, down[0]), _exact_keys(b, table, down[1])
    whole = _upstream(a, exact[0], by_position), _upstream(b, exact[1], by_position)
    labels, kinds = (a.labels, b.labels), (a.kinds, b.kinds)
    twins = matcher.equal_keys(matcher.unpaired(0), matcher.unpaired(1), whole)
    matcher.spread([matcher.same_slot(whole), matcher.among(matcher.users, whole)], twins[::-1])
    matcher.pair_unique(up)
    matcher.pair_unique(down)
    matcher.spread(
        [
            matcher.same_slot(up),
            matcher.same_slot(labels),
            matcher.among(matcher.operands, up, labels),
            matcher.among(matcher.users, down, up, labels),
            matcher.beyond(matcher.operands, labels),
            matcher.beyond(matcher.users, labels),
            matcher.among(matcher.operands, kinds),
            matcher.among(matcher.users, kinds),
            *([] if keeps_names else [matcher.same_slot(None)]),
        ]
    )
    for x, y in matcher.equal_keys(inputs[0], inputs[1], labels):
        matcher.pair(x, y)
    return matcher.partner[0]
