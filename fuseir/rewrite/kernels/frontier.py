"""Chooses what a kernel reads from memory, and what it computes again, so that the fewest bytes move."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from fuseir.ir import Op, Tensor
from fuseir.rewrite.kernels.dataflow import Dataflow, Names

_MOST_OPS = 120
"""How many ops back it looks."""
_NEVER = 1 << 100

_Node = tuple[str, str]


class Frontier(NamedTuple):
    read: list[Tensor]
    ops: list[Op]
    """What leads from those to the tensors that are needed, producers first."""
    bytes: int


def cost_of_passing(flow: Dataflow, tensor: Tensor) -> int:
    """The bytes that move because a kernel reads this tensor from memory."""
    is_stored = flow.is_stored_view(tensor) or tensor.name in flow.returned
    return flow.bytes(tensor) * (1 if is_stored else 2)


def _sink_side(capacity: defaultdict[_Node, dict[_Node, int]], source: _Node, sink: _Node) -> Collection[_Node]:
    """The nodes behind the minimum cut that is nearest to the sink, by the method of Edmonds and Karp."""
    for node, edges in list(capacity.items()):
        for other in list(edges):
            capacity[other].setdefault(node, 0)
    while True:
        onward, pending = {sink: sink}, deque([sink])
        while pending and source not in onward:
            node = pending.popleft()
            for other in capacity[node]:
                if other not in onward and capacity[other][node]:
                    onward[other] = node
                    pending.append(other)
        if source not in onward:
            return onward
        path, node = [], source
        while node != sink:
            path.append((node, node := onward[node]))
        most = min(capacity[start][end] for start, end in path)
        for start, end in path:
            capacity[start][end] -= most
            capacity[end][start] += most


def cheapest_frontier(
    flow: Dataflow, needed: Sequence[Tensor], repeats: Callable[[Op], bool], computed: Collection[str] = ()
) -> Frontier | None:
    """The cheapest way to the tensors that are `needed`, through cheap ops that `repeats` allows.

    Those named in `computed` are not to be read. None if that leaves no way.
    """
    source, sink = ("", "source"), ("", "sink")
    capacity: defaultdict[_Node, dict[_Node, int]] = defaultdict(dict)
    seen = {tensor.name: tensor for tensor in needed}
    pending, costs = deque(seen.values()), {}
    for name in seen:
        capacity[name, "used"][sink] = _NEVER**2
    while pending:
        tensor = pending.popleft()
        name, op = tensor.name, flow.made_by.get(tensor.name)
        # What comes from an updated input is left as it is, with no cut.
        can_be_read = flow.is_in_memory(tensor) or flow.can_cross(tensor) or name in flow.unsteady
        costs[name] = cost_of_passing(flow, tensor) if can_be_read and name not in computed else _NEVER
        # Of two ways that move as much, take the one with fewer tensors, and an input before its broadcast.
        is_broadcast_input = op is not None and not flow.moves_elements(op) and flow.is_stored_view(tensor)
        capacity[name, "made"][name, "used"] = costs[name] + 1 + is_broadcast_input
        if op and len(costs) <= _MOST_OPS + len(needed) and flow.is_cheap(op) and repeats(op):
            for operand in op.tensors:
                capacity[operand.name, "used"][name, "made"] = _NEVER**2
                if operand.name not in seen:
                    seen[operand.name] = operand
                    pending.append(operand)
        else:
            capacity[source][name, "made"] = _NEVER**2
    behind = _sink_side(capacity, source, sink)
    read: dict[str, Tensor] = {}
    again: Names = set()
    pending.extend(needed)
    while pending:
        tensor = pending.popleft()
        if (tensor.name, "made") not in behind:
            read[tensor.name] = tensor
        elif tensor.name not in again:
            again.add(tensor.name)
            pending += flow.made_by[tensor.name].tensors
    total = sum(costs[name] for name in read)
    return Frontier(list(read.values()), flow.in_order(again), total) if total < _NEVER else None
