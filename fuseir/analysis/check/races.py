"""Finds in-place writes that can happen before another part of the fusion has read the old values.

nvFuser orders nothing but dataflow. Inside a kernel, a write is safe if the thread that writes an element is the
only one to read it. Between kernels, those that need no other kernel's result run first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fuseir.analysis.check.storage import Storage
from fuseir.ir import Op, Tensor
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.unionfind import UnionFind


class Race(NamedTuple):
    output: int
    """The position of the write among the outputs."""
    cause: str
    """`repeated`: several threads read an element. `moved`: another thread does. `unordered`: nothing waits."""
    op: Op | None
    """The op that reads, or None if another output takes the input's values as they are."""
    reads_late: bool
    """A reader may run in a later kernel, so putting the write in a kernel of its own is not enough."""

    @property
    def is_broadcast(self) -> bool:
        op = self.op
        return self.cause == "repeated" and op is not None and any(_broadcasts(op, x) for x in op.tensors)


def _broadcasts(op: Op, operand: Tensor) -> bool:
    """Whether an op gives a size to a broadcast axis of this operand."""
    if not has_trait(op, Trait.EXPANDS) and not has_trait(op, Trait.POINTWISE):
        return False
    axes = zip(operand.dims, op.out.dims, strict=False)
    return any(old.kind == "b" and (new.kind != "b" or new.size != old.size) for old, new in axes)


def _repeats(op: Op, operand: Tensor) -> bool:
    """Whether several threads may each compute the same element of `operand`."""
    if has_trait(op, Trait.EXPANDS) or has_trait(op, Trait.POINTWISE):
        return _broadcasts(op, operand)
    return not has_trait(op, Trait.KEEPS_ORDER) and not has_trait(op, Trait.READS_ONCE)


def _groups(ops: Iterable[Op], joined: Callable[[Op], bool]) -> Callable[[str], str]:
    """Name the connected components of the tensors. An op connects its outputs only if it is `joined`."""
    groups = UnionFind[str]()
    for op in ops:
        groups.join(value.name for value in (*op.tensors, *(op.outputs if joined(op) else ())))
    return groups.root


class _Flow:
    """Works out which writes depend on each tensor, and where nvFuser may cut. Sets of writes are bit masks."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.ops = [op for op in storage.ops if isinstance(op.out, Tensor)]
        self.bits: dict[int, int] = {}
        self.feeds: defaultdict[str, int] = defaultdict(int)
        """The writes that depend on each tensor."""
        self.fused: defaultdict[str, int] = defaultdict(int)
        """Those of them that may share a kernel with it."""
        self.moved: defaultdict[str, int] = defaultdict(int)
        """Those of them that take its elements in another order."""
        self.repeated_by: dict[str, Op] = {}
        self.connected = _groups(self.ops, lambda op: True)
        counts: Counter[str] = Counter()
        for at, value, _ in storage.writes():
            group = self.connected(value.name)
            self.bits[at] = 1 << counts[group]
            counts[group] += 1
            self.feeds[value.name] |= self.bits[at]
            self.fused[value.name] |= self.bits[at]
        for op in reversed(self.ops):
            self._pass_back(op)
        self.piece = _groups(self.ops, lambda op: not self.is_barrier(op))
        self.divisible = self._divisible_pieces()
        self.is_one_kernel = self._is_one_kernel()
        self.readers = self._readers()

    def is_barrier(self, op: Op) -> bool:
        """Whether an op's result is in memory of its own before any user starts."""
        is_cut = has_trait(op, Trait.ENDS_SEGMENT) and self.storage.base(op.out.name) not in self.storage.inputs
        return is_cut or has_trait(op, Trait.OWN_KERNEL)

    def _pass_back(self, op: Op) -> None:
        feeds = fused = moved = 0
        repeated = None
        in_order = has_trait(op, Trait.POINTWISE) or has_trait(op, Trait.KEEPS_ORDER)
        for value in op.outputs:
            feeds, fused = feeds | self.feeds[value.name], fused | self.fused[value.name]
            moved, repeated = moved | self.moved[value.name], repeated or self.repeated_by.get(value.name)
        for operand in op.tensors:
            self.feeds[operand.name] |= feeds
            if not self.is_barrier(op):
                self.fused[operand.name] |= fused
                self.moved[operand.name] |= moved if in_order else fused
                if by := op if _repeats(op, operand) else repeated:
                    self.repeated_by[operand.name] = by

    def _divisible_pieces(self) -> set[str]:
        """The pieces between barriers that may become several kernels, or must wait for one."""
        divisible: set[str] = set()
        reduced: set[str] = set()
        late: set[str] = set()
        for op in self.ops:
            piece = self.piece((op.tensors or op.outputs)[0].name)
            waits = any(operand.name in late for operand in op.tensors)
            if self.is_barrier(op):
                divisible.update(self.piece(value.name) for value in op.outputs)
                is_fused = has_trait(op, Trait.ENDS_SEGMENT)
            elif has_trait(op, Trait.REDUCES):
                is_fused = piece not in reduced
                reduced.add(piece)
            elif has_trait(op, Trait.ENDS_SEGMENT):
                is_fused = False
            else:
                is_fused = has_trait(op, Trait.POINTWISE) or (has_trait(op, Trait.ALWAYS_FUSED) and not waits)
            if waits or has_trait(op, Trait.REDUCES):
                late.update(value.name for value in op.outputs)
            if not is_fused:
                divisible.add(piece)
        return divisible

    def _is_one_kernel(self) -> bool:
        """Whether nvFuser cuts the fusion nowhere. After any cut, ops that share only an input may be parted."""
        storage = self.storage
        if self.divisible or len({self.connected(name) for name in storage.outputs}) > 1:
            return False
        # nvFuser itself cuts before an output that is a view, and before a write that follows a broadcast.
        if any(value.name in storage.viewed for _, value in storage.returns()):
            return False
        after_broadcast: set[str] = set()
        for op in self.ops:
            if has_trait(op, Trait.ADDS_AXES) or any(operand.name in after_broadcast for operand in op.tensors):
                after_broadcast.update(value.name for value in op.outputs)
        written = {value.name for _, value, _ in storage.writes()}
        return not (written & after_broadcast or any(storage.viewed.get(name) in storage.outputs for name in written))

    def _readers(self) -> defaultdict[str, list[Op]]:
        """The ops that may load each input. Views and unary ops are redone in every kernel that uses them."""
        storage = self.storage
        sources = {name: name for name in storage.inputs}
        readers = defaultdict(list)
        for op in self.ops:
            name = op.out.name
            for source in dict.fromkeys(sources[x.name] for x in op.tensors if x.name in sources):
                readers[source].append(op)
                if name in storage.viewed or (has_trait(op, Trait.RECOMPUTED) and name not in storage.outputs):
                    sources[name] = source
        return readers

    def is_isolated(self, value: Tensor) -> bool:
        """Whether it is written by a kernel that only copies, after the kernel that computes it."""
        op = self.storage.made_by.get(value.name)
        while op is not None and has_trait(op, Trait.COPIES):
            op = self.storage.made_by.get(op.args["x"].name)
            if op is not None and has_trait(op, Trait.ENDS_SEGMENT):
                return self.is_barrier(op)
        return False

    def precedes(self, op: Op, write: int, value: Tensor) -> bool:
        if self.connected(op.out.name) != self.connected(value.name):
            return False
        return any(self.feeds[made.name] & self.bits[write] for made in op.outputs)


def find_races(storage: Storage) -> Iterator[Race]:
    """Find the in-place writes that race with a read, with at most one race for each."""
    writes = storage.writes()
    if not writes:
        return
    flow = _Flow(storage)
    copied = Counter(value.name for _, value, _ in writes if value.name in storage.inputs)
    for at, value, target in writes:
        bit = flow.bits[at] if flow.connected(target) == flow.connected(value.name) else 0
        unordered_reads = [op for op in flow.readers[target] if not flow.precedes(op, at, value)]
        is_early = flow.piece(target) not in flow.divisible
        has_others = bool(unordered_reads or copied[target])
        reads_late = has_others and not is_early
        in_kernel = bool(flow.fused[target] & bit)
        if in_kernel and target in flow.repeated_by:
            yield Race(at, "repeated", flow.repeated_by[target], reads_late)
        elif flow.moved[target] & bit:
            yield Race(at, "moved", next(iter(flow.readers[target]), None), reads_late)
        elif has_others and not (flow.is_one_kernel if in_kernel else is_early and flow.is_isolated(value)):
            yield Race(at, "unordered", next(iter(unordered_reads), None), reads_late)
