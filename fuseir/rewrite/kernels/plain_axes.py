"""Computes a reduction and the pointwise ops around it on one set of axes, with no reshape and no axis of size 1."""

from collections.abc import Iterator, Sequence

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, Tensor, Value
from fuseir.ops import has_trait, spec_of
from fuseir.ops.traits import Trait
from fuseir.rewrite.kernels.dataflow import Dataflow, reduced_dims, stays_in_place
from fuseir.rewrite.kernels.edits import Cutter
from fuseir.rewrite.kernels.factors import Factor, Factors
from fuseir.rewrite.rule import Candidate, Step
from fuseir.unionfind import UnionFind
from fuseir.words import count

NAME = "plain-axes"


def _can_join(flow: Dataflow, op: Op, written: set[str]) -> bool:
    """Whether an op means the same on other axes. A guess, or an axis that may turn out a broadcast, rules it out."""
    tensors = (*op.tensors, *op.results)
    if not op.tensors or op.assumed or any(axis.kind not in "ib" for tensor in tensors for axis in tensor.dims):
        return False
    if any(tensor.name in flow.unsteady or tensor.name in written for tensor in tensors):
        return False
    if has_trait(op, Trait.REDUCES):
        return not any(op.args["x"].dims[dim].is_expanded for dim in op.args["dims"])
    if has_trait(op, Trait.RESHAPES):
        return not op.tensors[0].has_expanded
    return stays_in_place(op) and (has_trait(op, Trait.POINTWISE) or has_trait(op, Trait.VIEW))


def _relate(factors: Factors, op: Op) -> None:
    for result in op.results:
        for x in op.tensors:
            if has_trait(op, Trait.RESHAPES):
                factors.reshape(result, x)
            elif has_trait(op, Trait.REDUCES):
                factors.follow(result, x, [dim for dim in range(x.rank) if dim not in op.args["dims"]])
            elif source_axes := spec_of(op).source_axes:
                factors.follow(result, x, source_axes(op))
            elif x.rank == result.rank:
                factors.follow(result, x, range(x.rank))


def _fits(factors: Factors, op: Op) -> bool:
    """Whether the factors tell all that an op does with its axes."""
    own, operands = factors.of(op.out), [factors.of(x) for x in op.tensors]
    if any(len(set(some)) < len(some) for some in (own, *operands)):
        return False
    if has_trait(op, Trait.REDUCES):
        kept = (axis for dim, axis in enumerate(factors.by_axis(op.args["x"])) if dim not in op.args["dims"])
        return own == [factor for axis in kept for factor in axis]
    if not has_trait(op, Trait.POINTWISE):
        return operands == [own]
    axes = factors.by_axis(op.out)
    theirs = [factors.by_axis(x) for x in op.tensors if x.rank]
    return all(len(some) == len(axes) for some in theirs) and all(
        {tuple(some[dim]) for some in theirs} - {()} == {tuple(axis)} - {()} for dim, axis in enumerate(axes)
    )


def _region(flow: Dataflow, factors: Factors) -> list[Op]:
    """The ops that are joined to a large reduction, where something large would get other axes."""
    written = {value.name for value, into, _ in flow.fusion.outputs if into}
    ops = [op for op in flow.ops if _can_join(flow, op, written)]
    for op in ops:
        _relate(factors, op)
    ops = [op for op in ops if _fits(factors, op)]
    # Views on the way out stay as they are.
    inside: set[str] = set()
    for op in reversed(ops):
        readers = (reader.out.name for reader in flow.readers(op.out))
        if has_trait(op, Trait.ARITHMETIC) or reduced_dims(op) or not inside.isdisjoint(readers):
            inside.add(op.out.name)
    ops = [op for op in ops if op.out.name in inside]
    parts = UnionFind[str]()
    for op in ops:
        parts.join([tensor.name for tensor in (*op.tensors, *op.results)])
    reducing = {parts.root(op.out.name) for op in ops if reduced_dims(op) and flow.is_large(op.args["x"])}
    changing = {
        parts.root(op.out.name)
        for op in ops
        if has_trait(op, Trait.ARITHMETIC)
        and flow.elements(op.out) >= max(map(flow.elements, op.tensors))
        and flow.is_large(op.out)
        and any(len(axis) != 1 for axis in factors.by_axis(op.out))
    }
    return [op for op in ops if parts.root(op.out.name) in reducing & changing]


class _Rebuild:
    def __init__(self, flow: Dataflow, factors: Factors, region: Sequence[Op]) -> None:
        self.flow, self.factors, self.editor = flow, factors, Cutter(flow)
        self.inside = {op.out.name for op in region}
        self.plain: dict[str, Tensor] = {}
        """For each tensor, the one that holds its elements with an axis for each factor."""
        self._broadcasts: dict[tuple[str, tuple[bool, ...]], Tensor] = {}

    def _entered(self, tensor: Tensor) -> Tensor:
        if tensor.name not in self.plain:
            x, axes = tensor, self.factors.by_axis(tensor)
            if not all(axes):
                x = self.editor.add("squeeze", x=x, flags=tuple(not axis for axis in axes))
            if any(len(axis) > 1 for axis in axes):
                x = self.editor.add("reshape", x=x, shape=self._sizes(tensor))
                # A split of what is in memory is free outside the kernel.
                x = self.editor.add("segment_set", x=x) if self.flow.is_stored_view(tensor) else x
            self.plain[tensor.name] = x
        return self.plain[tensor.name]

    def _sizes(self, tensor: Tensor) -> tuple[Value, ...]:
        pairs = zip(tensor.shape, self.factors.by_axis(tensor), strict=True)
        return tuple(size if len(axis) == 1 else factor.size for size, axis in pairs for factor in axis)

    def _spread(self, tensor: Tensor, over: list[Factor]) -> Tensor:
        x, own = self._entered(tensor), self.factors.of(tensor)
        flags = tuple(factor not in own for factor in over)
        if any(flags) and (x.name, flags) not in self._broadcasts:
            self._broadcasts[x.name, flags] = self.editor.add("broadcast", x=x, flags=flags)
        return self._broadcasts.get((x.name, flags), x)

    def _named(self, name: str, at: int = 0) -> Tensor:
        """Give a result of the last op the name of the tensor that it replaces."""
        op = self.editor.ops[-1]
        tensor = op.results[at]._replace(name=name)
        self.editor.ops[-1] = op._replace(outputs=(*op.outputs[:at], tensor, *op.outputs[at + 1 :]))
        return tensor

    def _is_needed_outside(self, tensor: Tensor) -> bool:
        readers = self.flow.readers(tensor)
        return tensor.name in self.flow.returned or any(op.out.name not in self.inside for op in readers)

    def _leave(self, tensor: Tensor) -> None:
        x, axes, add = self.plain[tensor.name], self.factors.by_axis(tensor), self.editor.add
        if any(len(axis) > 1 for axis in axes):
            x = add("reshape", x=x, shape=tuple(size for size, axis in zip(tensor.shape, axes, strict=True) if axis))
        if not all(axes):
            x = add("broadcast", x=x, flags=tuple(not axis for axis in axes))
        if tensor.has_expanded:
            x = add("expand", x=x, shape=tensor.shape)
        if x is self.plain[tensor.name]:
            add("set", x=x)
        self._named(tensor.name)

    def _computed(self, op: Op) -> bool:
        """Add the op on plain axes, unless it has nothing to do there."""
        if has_trait(op, Trait.REDUCES):
            x, kept = self._entered(op.args["x"]), self.factors.of(op.out)
            dims = tuple(dim for dim, factor in enumerate(self.factors.of(op.args["x"])) if factor not in kept)
            if not dims:
                # nvFuser drops both ops. They still apply the initial value, as the 0 that turns -0.0 into 0.0.
                x, dims = self.editor.add("broadcast", x=x, flags=(*[False] * x.rank, True)), (x.rank,)
            self.editor.add(op.kind, **{**op.args, "x": x, "dims": dims})
        elif has_trait(op, Trait.POINTWISE):
            over = self.factors.of(op.out)
            spread = op.map_operands(lambda x: self._spread(x, over) if isinstance(x, Tensor) else x)
            self.editor.add(op.kind, **spread.args)
        return has_trait(op, Trait.REDUCES) or has_trait(op, Trait.POINTWISE)

    def add(self, op: Op) -> None:
        self.editor.erase(op)
        self.editor.line = op.line
        if not self._computed(op):
            self.plain[op.out.name] = self._entered(op.tensors[0])
            leaving = [tensor for tensor in op.results if self._is_needed_outside(tensor)]
        else:
            leaving = []
            for at, tensor in enumerate(op.results):
                if self._is_needed_outside(tensor) and any(len(axis) != 1 for axis in self.factors.by_axis(tensor)):
                    self.plain[tensor.name] = self.editor.ops[-1].results[at]
                    leaving.append(tensor)
                else:
                    self.plain[tensor.name] = self._named(tensor.name, at)
        for tensor in leaving:
            self._leave(tensor)


def plain_axes(fusion: Valid) -> Iterator[Candidate | Step]:
    """Offer to take the reshapes and the axes of size 1 out of the ops around the large reductions."""
    flow, factors = Dataflow(fusion), Factors()
    if not (flow.reductions and (region := _region(flow, factors))):
        return
    if held := flow.unordered_update(NAME):
        yield held
        return
    rebuild = _Rebuild(flow, factors, region)
    for op in region:
        rebuild.add(op)
    first = next(op for op in region if reduced_dims(op) and flow.is_large(op.args["x"]))
    axes = count(len(factors.of(first.args["x"])), "dimension")
    message = f"computed {first.summary} on {axes}, with {count(len(region) - 1, 'op')} around it"
    yield Candidate(rebuild.editor, [Step(NAME, message, first.line)])
