"""The edits that the rules on kernels are made of."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from fuseir.analysis.validate import Valid
from fuseir.editor import Editor
from fuseir.ir import Op, Tensor, Value
from fuseir.rewrite.kernels.dataflow import Dataflow
from fuseir.rewrite.rule import Candidate, Step

Renaming = Mapping[str, Tensor]
Offers = Iterator[Candidate | Step]


def cutting_rule(name: str) -> Callable[[Callable[[Dataflow], Offers]], Callable[[Valid], Offers]]:
    """Make a rule of a function of the dataflow. It leaves a fusion in which other kernels could race an update."""

    def rule_of(offers: Callable[[Dataflow], Offers]) -> Callable[[Valid], Offers]:
        def rule(fusion: Valid) -> Offers:
            flow = Dataflow(fusion)
            held = flow.unordered_update(name)
            yield from [held] if held else offers(flow)

        return rule

    return rule_of


def _renamed(op: Op, renaming: Renaming) -> Op:
    def change(value: Value) -> Value:
        return renaming.get(value.name, value) if isinstance(value, Tensor) else value

    return op.map_operands(change)


class Cutter(Editor):
    """An editor that cuts, copies ops and gives single ops other operands."""

    def __init__(self, flow: Dataflow) -> None:
        super().__init__(flow.fusion, prune=True)
        self.flow = flow
        self._redirected: dict[str, Op] = {}

    def cut(self, tensor: Tensor) -> Tensor:
        """Add a `segment_set`. If the tensor is returned, the result takes its place, so that it is stored once."""
        made = self.flow.made_by.get(tensor.name)
        self.line = made.line if made else self.line
        after: Tensor = self.add("segment_set", x=tensor)
        listed = [at for at, output in enumerate(self.outputs) if output.value.name == tensor.name]
        if made and len(listed) == 1 and "stride_order" not in made.args:
            output = self.outputs[listed[0]]
            if output.into is None and output.stride_order is None and tensor.name not in self.domains:
                self.outputs[listed[0]] = output._replace(value=after)
        return after

    def copy(self, op: Op, renaming: Renaming, dtype: str | None = None) -> Tensor:
        """Add an op of one result again, with other operands. It keeps what was recovered or assumed about it."""
        result = self.new_tensor(dtype or op.out.dtype, op.out.domain)
        self.ops.append(_renamed(op, renaming)._replace(outputs=(result,)))
        return result

    def repeat(self, ops: Iterable[Op], renaming: Renaming) -> Renaming:
        """Copy ops, producers first, onto the operands in `renaming`. Gives that, with the copies added."""
        copies = dict(renaming)
        for op in ops:
            copies[op.out.name] = self.copy(op, copies)
        return copies

    def redirect(self, ops: Iterable[Op], renaming: Renaming) -> None:
        for op in ops:
            if any(tensor.name in renaming for tensor in op.tensors):
                changed = _renamed(self._redirected.get(op.out.name, op), renaming)
                self._redirected[op.out.name] = changed
                added = self.ops
                self.replace(op, [changed])
                self.ops = added
